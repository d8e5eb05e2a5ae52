"""Transforms that hide a box of each image. Its boxes, masks and keypoints stay as they are."""

from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.engine.options import PAIR, Share
from synth.errors import SynthError
from synth.loading.examples import Examples
from synth.loading.transform import Plan, rows_of

from .arguments import ORDERED, Pixels, Range, listed
from .crops import box_at, draw_sides, place
from .transfer import on_device
from .transform import ImageTransform

NOISES = 1 << 16
Value = Annotated[
    Literal["random"] | tuple[float] | tuple[float, float, float],
    BeforeValidator(lambda value: "random" if listed(value) == ("random",) else listed(value)),
]


@lru_cache(2)
def _noise(length: int, floating: bool) -> Array:
    """One long run of noise. A plan says where in it each image's own begins."""
    draws = Draws(np.arange(-(-length // NOISES) + 1))
    values = draws.normal("noise", NOISES) if floating else draws.integers("noise", 256, NOISES)
    return values.ravel().astype(np.float32 if floating else np.uint8)


@lru_cache(2)
def _noise_tensor(length: int, floating: bool, device: Any) -> Any:
    import torch

    return torch.from_numpy(_noise(length, floating)).to(device)


def _strided(values: Any, like: Any, count: int, strides: tuple[int, ...]) -> Any:
    """So many overlapping images, of the shape and type of those in `like`."""
    shape = (count, *like.shape[1:])
    if isinstance(like, np.ndarray):
        return np.lib.stride_tricks.as_strided(values.astype(np.uint8, copy=False), shape, strides)
    return values.to(like.dtype).as_strided(shape, strides)


class Eraser(ImageTransform):
    keeps_positions = True

    def hide(self, draws: Draws, boxes: Array) -> Plan:
        p, value = vars(self)["p"], vars(self)["value"]
        plan = {"box": (boxes * draws.chance("applied", p)[:, None]).astype(np.uint16)}
        return plan | (
            {"noise": draws.integers("noise", NOISES).astype(np.uint16)} if value == "random" else {}
        )

    def render(self, examples: Examples, plan: Plan) -> Examples:
        if not examples.is_ragged:
            return replace(examples, media=self._erase(examples.media, plan))
        each = [self._erase(x[None], rows_of(plan, slice(i, i + 1)))[0] for i, x in enumerate(examples.media)]
        return replace(examples, media=each)

    def _erase(self, images: Any, plan: Plan) -> Any:
        from .pasting import paste

        value, (count, channels, height, width) = vars(self)["value"], images.shape
        is_array = isinstance(images, np.ndarray)
        floating = not is_array and images.is_floating_point()
        if value == "random":
            length = channels * height * width
            noise = _noise(length, floating) if is_array else _noise_tensor(length, floating, images.device)
            sources = _strided(noise, images, NOISES, (1, height * width, width, 1))
            return paste(images, sources, plan["noise"], plan["box"])
        if not floating and not 0 <= min(value) <= max(value) <= 255:
            raise SynthError(f"{type(self).__name__}: for uint8 images, value must be from 0 to 255.")
        colour = on_device(np.resize(np.array(value, np.float32), channels), images)
        return paste(
            images, _strided(colour, images, 1, (0, 1, 0, 0)), np.zeros(count, np.int64), plan["box"]
        )


class RandomErasing(Eraser):
    """Erase a rectangle of random area and aspect ratio in each image."""

    key = "erase"
    plans_by_size = True

    p: Share = 0.5
    """The probability that an image is transformed."""
    scale: Annotated[tuple[Share, Share], PAIR, ORDERED] = (0.02, 0.33)
    """The range of the rectangle's area, as a share of the image's area."""
    ratio: Range = (0.3, 3.3)
    """The range of the rectangle's aspect ratio (height / width)."""
    value: Value = (0,)
    """The fill value: one number, three for RGB, or `random` for noise."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        sides = draw_sides(draws, sizes, self.scale, self.ratio)[..., ::-1]
        fits: Any = (sides < sizes[:, None]).all(2)
        chosen = sides[np.arange(len(sizes)), fits.argmax(1)] * fits.any(1)[:, None]
        return self.hide(draws, place(draws, sizes, chosen))


class Cutout(Eraser):
    """Erase a square at a random position in each image. The square may extend past the image's edge."""

    key = "cutout"
    plans_by_size = True

    length: Pixels | None = None
    """The square's side, in pixels. By default, half of the image's shorter side."""
    p: Share = 1
    """The probability that an image is transformed."""
    value: Value = (0,)
    """The fill value: one number, three for RGB, or `random` for noise."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        side = np.full_like(sizes, self.length or sizes.min(1, keepdims=True) // 2)
        return self.hide(draws, anywhere(draws, sizes, side))


def anywhere(draws: Draws, sizes: Array, sides: Array) -> Array:
    """Boxes around a random pixel, cut at the image's edges."""
    boxes = box_at(draws.integers("middle", sizes, 2) - sides // 2, sides)
    return np.asarray(boxes.clip(0, sizes[:, [1, 0, 1, 0]]))
