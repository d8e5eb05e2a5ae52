"""Mosaic: four images in the quarters around a random point."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt

from synth.data.columns import Array
from synth.data.objects import Objects
from synth.engine.draws import Draws
from synth.engine.options import PAIR, Share
from synth.loading.examples import Examples
from synth.loading.transform import Plan

from . import geometry
from .arguments import ORDERED, MinVisible, Resampling, Size
from .crops import box_at, sides_of
from .mixing import MixTransform
from .transfer import on_device
from .transform import check_bytes

TILES = 4
Zoom = Annotated[float, Field(ge=1, le=100)]


class Mosaic(MixTransform):
    """Tile each image with three others around a random point, and mix their labels by the tiles' areas."""

    key = "mosaic"
    partner_count = TILES - 1
    sets_size = needs_cpu = True

    size: Size
    """The output size: WIDTHxHEIGHT, one number for a square, or two numbers with the height first."""
    center: Annotated[tuple[Share, Share], PAIR, ORDERED] = (0.3, 0.7)
    """The range of the point where the tiles meet, as a share of each side."""
    zoom: Annotated[tuple[Zoom, Zoom], PAIR, ORDERED] = (1, 1.5)
    """The range of each image's zoom. At 1, the image just covers its tile."""
    min_visible: MinVisible = 0.1
    """An object is dropped if less than this share of its box remains visible."""
    interpolation: Resampling = "bilinear"
    """The interpolation used for resizing."""
    num_classes: PositiveInt | None = None
    """The number of classes. It is needed when labels are given as class indices."""
    p: Share = 1
    """The probability that an image is tiled. Otherwise it fills the output alone."""

    def sizes_after(self, sizes: Array) -> Array:
        return np.repeat([self.size], len(sizes), 0)

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        center = np.where(draws.chance("applied", self.p, 1), draws.uniform("center", *self.center, 2), 1)
        return {
            "center": np.rint(center * self.size[::-1]).astype(np.uint16),
            "zoom": draws.uniform("zoom", *self.zoom, TILES).astype(np.float32),
            "offset": draws.uniform("offset", shape=2 * TILES).astype(np.float32),
        }

    def _tiles(self, plan: Plan) -> Array:
        """`[N, 4, 4]`: each tile's left, top, right and bottom."""
        (x, y), (height, width) = plan["center"].astype(np.int64).T, self.size
        tiles = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        return np.stack([np.stack(np.broadcast_arrays(*tile), 1) for tile in tiles], 1)

    def shares(self, plan: Plan, sizes: Array) -> Array:
        tiles = self._tiles(plan)
        return np.asarray((tiles[..., 2:] - tiles[..., :2]).prod(2) / np.prod(self.size))

    def render(self, examples: Examples, plan: Plan, *partners: Examples) -> Examples:
        """Without `partners`, each image is tiled with the three before it."""
        check_bytes(self, examples.media[0])
        own = np.arange(len(examples))
        sources = [examples, *(partners or [examples] * self.partner_count)]
        which = [own if partners else (own - tile) % len(own) for tile in range(TILES)]
        images, objects = [], []
        for i, tiles in enumerate(self._tiles(plan)):
            chosen = [(source, places[i]) for source, places in zip(sources, which, strict=True)]
            pixels = [source.media[place] for source, place in chosen]
            annotations = [source.objects[place] if source.objects else None for source, place in chosen]
            windows = _windows(
                np.array([p.shape[1:] for p in pixels]), tiles, plan["zoom"][i], plan["offset"][i]
            )
            shown = np.flatnonzero(sides_of(tiles).all(1))
            images.append(self._tiled_pixels([pixels[t] for t in shown], windows[shown], tiles[shown]))
            objects.append(self._tiled_objects([annotations[t] for t in shown], windows[shown], tiles[shown]))
        shares, labels = self.shares(plan, examples.sizes).astype(np.float32), dict[str, Any]()
        for name in ("targets", "weights"):
            if (values := getattr(examples, name)) is not None:
                each = zip(sources, which, on_device(shares, values).T, strict=True)
                labels[name] = sum(
                    getattr(source, name)[places] * share.view(-1, *[1] * (values.ndim - 1))
                    for source, places, share in each
                )
        is_annotated = any(source.objects for source in sources)
        return replace(examples, objects=objects if is_annotated else None, **labels).with_media(images)

    def _tiled_pixels(self, images: list[Any], windows: Array, tiles: Array) -> Any:
        from .resample import Resampler

        canvas = on_device(np.empty((max(map(len, images)), *self.size), np.uint8), images[0])
        for image, window, size, (left, top, right, bottom) in zip(
            images, windows, sides_of(tiles), tiles.tolist(), strict=True
        ):
            [canvas[:, top:bottom, left:right]] = Resampler(self.interpolation).cut(
                image[None], window[None], size[None]
            )
        return canvas

    def _tiled_objects(
        self, annotations: list[Objects | None], windows: Array, tiles: Array
    ) -> Objects | None:
        tiled = None
        for found, window, size, tile in zip(
            annotations, windows, sides_of(tiles).tolist(), tiles, strict=True
        ):
            if found:
                cut = geometry.warp_by_crop(found, window, tuple(size), self.min_visible)
                moved = geometry.warp_whole(cut, np.column_stack([np.eye(2), -tile[:2]]), self.size)
                tiled = geometry.paste(tiled, moved, tile, self.size)
        return tiled


def _windows(sizes: Array, tiles: Array, zoom: Array, offset: Array) -> Array:
    """The box of each image that fills its tile."""
    wanted = np.maximum(sides_of(tiles), 1)
    scale = (wanted / sizes).max(1, keepdims=True) * zoom[:, None]
    sides = np.rint(wanted / scale).clip(1, sizes).astype(np.int64)
    return box_at(np.rint((sizes - sides) * offset.reshape(TILES, 2)).astype(np.int64), sides)
