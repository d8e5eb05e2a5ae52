"""Transforms that cut a box out of each image and bring it to a size."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from synth.data.columns import Array
from synth.data.objects import Objects
from synth.engine.draws import Draws
from synth.engine.options import HEIGHT_FIRST
from synth.errors import SynthError
from synth.loading.examples import Examples
from synth.loading.transform import Plan

from . import geometry
from .arguments import LISTED, Colour, MinVisible, Pixels, Range, Resampling, Size
from .remapping import Remap, pixel_places
from .transform import ImageTransform, check_bytes

TRIES = 10
REDUCING_GAP = 2
"""A box is decoded at no less than so many times its new size, as in Pillow's thumbnails."""


class CropTransform(ImageTransform):
    sets_size = True

    @abstractmethod
    def boxes(self, plan: Plan, sizes: Array) -> Array:
        """`[N, 4]`: left, top, right and bottom, which may lie outside the image."""

    def sizes_after(self, sizes: Array) -> Array:
        return np.repeat([vars(self)["size"]], len(sizes), 0)

    def reductions(self, sizes: Array) -> Array:
        options = vars(self)
        if options.get("interpolation", "nearest") == "nearest" or not options.get("antialias", True):
            return super().reductions(sizes)
        return np.asarray((self.spare_sides(sizes) / self.sizes_after(sizes)).min(1))

    def spare_sides(self, sizes: Array) -> Array:
        """`[N, 2]`: the height and width, in the whole image's pixels, that must keep the result's detail."""
        return sides_of(self.boxes({}, sizes)) / REDUCING_GAP

    def warp_objects(
        self, objects: Objects, box: Array, old_size: tuple[int, int], size: tuple[int, int]
    ) -> Objects:
        return geometry.warp_by_crop(objects, box, size, vars(self).get("min_visible", 0))

    def render(self, examples: Examples, plan: Plan) -> Examples:
        from .resample import Resampler

        check_bytes(self, examples.media[0])
        sizes = examples.sizes
        boxes, new_sizes = self.boxes(plan, sizes).astype(np.int64), self.sizes_after(sizes)
        objects = examples.objects and [
            found and self.warp_objects(found, box, tuple(old), tuple(new))
            for found, box, old, new in zip(
                examples.objects, boxes, sizes.tolist(), new_sizes.tolist(), strict=True
            )
        ]
        settings: dict[str, Any] = {name: value for name, value in self if name in Resampler._fields}
        if examples.full_sizes is not None:
            boxes = np.rint(boxes * (examples.decoded_sizes / sizes)[:, [1, 0, 1, 0]]).astype(np.int64)
        media = Resampler(**settings).cut(examples.media, boxes, new_sizes)
        return replace(examples, objects=objects, full_sizes=None).with_media(media)


def sides_of(boxes: Array) -> Array:
    return np.asarray(boxes[:, 2:] - boxes[:, :2])[:, ::-1]


def draw_sides(draws: Draws, sizes: Array, scale: tuple[float, float], ratio: tuple[float, float]) -> Array:
    """`[N, TRIES, 2]`: pairs of sides with a drawn share of the area, the second `ratio` times the first."""
    area = sizes.prod(1)[:, None] * draws.uniform("area", *scale, TRIES)
    shape = draws.log_uniform("ratio", *ratio, TRIES)
    return np.asarray(np.rint(np.sqrt(np.stack([area / shape, area * shape], 2))).astype(np.int64))


def place(draws: Draws, sizes: Array, sides: Array) -> Array:
    """Boxes of these heights and widths, anywhere inside their images."""
    return box_at(draws.integers("corner", sizes - sides + 1, 2), sides)


def box_at(corners: Array, sides: Array | tuple[int, int]) -> Array:
    """From rows and columns first to x and y first."""
    return np.concatenate([corners[:, ::-1], (corners + sides)[:, ::-1]], 1)


def central(sizes: Array, ratio: tuple[float, float]) -> Array:
    """The largest box in the middle whose width over its height is in this range."""
    height, width = sizes.T
    sides = np.rint(np.stack([width / ratio[0], height * ratio[1]], 1)).clip(1, sizes).astype(np.int64)
    return box_at((sizes - sides) // 2, sides)


class RandomResizedCrop(CropTransform):
    """Crop a region of random area and aspect ratio from each image, and resize it."""

    key = "crop"
    plans_by_size = True

    size: Size
    """The output size: WIDTHxHEIGHT, one number for a square, or two numbers with the height first."""
    scale: Range = (0.08, 1.0)
    """The range of the crop's area, as a share of the image's area."""
    ratio: Range = (3 / 4, 4 / 3)
    """The range of the crop's aspect ratio (width / height)."""
    interpolation: Resampling = "bilinear"
    """The interpolation used for resizing."""
    antialias: bool = True
    """Apply an anti-aliasing filter when downscaling."""
    min_visible: MinVisible = 0
    """An object is dropped if less than this share of its box remains visible."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        sides = draw_sides(draws, sizes, self.scale, self.ratio)
        fits: Any = ((sides > 0) & (sides <= sizes[:, None])).all(2)
        drawn = place(draws, sizes, sides[np.arange(len(sizes)), fits.argmax(1)])
        return {"box": np.where(fits.any(1)[:, None], drawn, central(sizes, self.ratio)).astype(np.uint16)}

    def boxes(self, plan: Plan, sizes: Array) -> Array:
        return plan["box"]

    def spare_sides(self, sizes: Array) -> Array:
        """Those of the smallest box that can be drawn, so that one decoding serves all views."""
        area = sizes.prod(1, keepdims=True) * self.scale[0]
        least = np.sqrt(area * np.array([1 / self.ratio[1], self.ratio[0]]))
        return np.asarray(np.minimum(least, sides_of(central(sizes, self.ratio)) / REDUCING_GAP))


class RandomCrop(CropTransform):
    """Crop each image to a fixed size at a random position, after optional padding."""

    key = "window"
    plans_by_size = True

    size: Size
    """The crop size: WIDTHxHEIGHT, one number for a square, or two numbers with the height first."""
    padding: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, max_length=4), LISTED] | None = None
    """Padding in pixels: one number for all sides, two for left/right and top/bottom, or four for left, top,
    right and bottom."""
    pad_if_needed: bool = False
    """Pad images that are smaller than the crop."""
    fill: Colour = (0, 0, 0)
    """The colour of constant padding."""
    padding_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant"
    """How the padding is filled: with `fill`, by repeating the edge, or by mirroring the image."""
    min_visible: MinVisible = 0
    """An object is dropped if less than this share of its box remains visible."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        before, after = np.resize(self.padding or 0, (2, 2))[:, ::-1]
        spare = sizes + before + after - self.size
        if not self.pad_if_needed and (spare < 0).any():
            height, width = sizes[spare.min(1).argmin()]
            raise SynthError(f"RandomCrop: an image of {height} by {width} is too small. Set pad_if_needed.")
        corners = draws.integers("corner", abs(spare) + 1, 2) + np.minimum(spare, 0) - before
        return {"corner": corners.astype(np.int16)}

    def boxes(self, plan: Plan, sizes: Array) -> Array:
        return box_at(plan["corner"].astype(np.int64), self.size)

    def warp_objects(
        self, objects: Objects, box: Array, old_size: tuple[int, int], size: tuple[int, int]
    ) -> Objects:
        """Mirrored padding shows objects again."""
        margin = int(max(-box.min(), *(box[2:] - old_size[::-1])))
        if margin <= 0 or self.padding_mode in ("constant", "edge"):
            return super().warp_objects(objects, box, old_size, size)
        left, top, right, bottom = box + margin
        places = np.pad(pixel_places(old_size), [(margin, margin)] * 2 + [(0, 0)], self.padding_mode)
        return Remap(places[top:bottom, left:right], old_size, self.min_visible).warp_objects(objects)


class CenterCrop(CropTransform):
    """Crop the centre of each image to a fixed size. Smaller images are padded with black."""

    key = "centre"

    size: Size
    """The crop size: WIDTHxHEIGHT, one number for a square, or two numbers with the height first."""
    min_visible: MinVisible = 0
    """An object is dropped if less than this share of its box remains visible."""

    def boxes(self, plan: Plan, sizes: Array) -> Array:
        half = (sizes - self.size) / 2
        return box_at(np.where(half < 0, np.trunc(half), np.rint(half)), self.size)


class Fit(CropTransform):
    """Resize each image to cover the given size, keeping its aspect ratio, and crop the centre."""

    key = "fit"

    size: Size
    """The output size: WIDTHxHEIGHT, one number for a square, or two numbers with the height first."""
    interpolation: Resampling = "bilinear"
    """The interpolation used for resizing."""
    min_visible: MinVisible = 0
    """An object is dropped if less than this share of its box remains visible."""

    def boxes(self, plan: Plan, sizes: Array) -> Array:
        ratio = self.size[1] / self.size[0]
        return central(sizes, (ratio, ratio))


class Letterbox(CropTransform):
    """Resize each image to fit within the given size, keeping its aspect ratio, and pad the rest."""

    key = "letterbox"

    size: Size
    """The output size: WIDTHxHEIGHT, one number for a square, or two numbers with the height first."""
    fill: Colour = (114, 114, 114)
    """The colour of the padding: one level from 0 to 255, or three."""
    interpolation: Resampling = "bilinear"
    """The interpolation used for resizing."""

    def boxes(self, plan: Plan, sizes: Array) -> Array:
        sides = np.rint((sizes / self.size).max(1, keepdims=True) * self.size).astype(np.int64)
        return box_at((sizes - sides) // 2, sides)

    def warp_objects(
        self, objects: Objects, box: Array, old_size: tuple[int, int], size: tuple[int, int]
    ) -> Objects:
        """An object stays even if its mask shrinks to nothing."""
        return geometry.warp_whole(objects, geometry.crop_matrix(box, size), size)


class Resize(CropTransform):
    """Resize each image."""

    key = "resize"

    size: Annotated[tuple[Pixels, ...], Field(min_length=1, max_length=2), LISTED, HEIGHT_FIRST]
    """The output size: WIDTHxHEIGHT, one number for the shorter side, or two numbers with the height
    first."""
    interpolation: Resampling = "bilinear"
    """The interpolation used for resizing."""
    max_size: Pixels | None = None
    """The maximum length of the longer side, when `size` gives only the shorter side."""
    antialias: bool = True
    """Apply an anti-aliasing filter when downscaling."""

    @property
    def sets_size(self) -> bool:  # type: ignore[override]
        return len(self.size) == 2

    def sizes_after(self, sizes: Array) -> Array:
        if self.sets_size:
            return super().sizes_after(sizes)
        scaled = sizes * self.size[0] // sizes.min(1, keepdims=True)
        longer = scaled.max(1, keepdims=True)
        return np.asarray(np.maximum(scaled * np.minimum(longer, self.max_size or longer) // longer, 1))

    def boxes(self, plan: Plan, sizes: Array) -> Array:
        return box_at(np.zeros_like(sizes), sizes)
