"""Flips, and affine warps."""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import AfterValidator, NonNegativeInt

from synth.data.columns import Array
from synth.data.objects import Objects
from synth.engine.draws import Draws
from synth.engine.options import PAIR, Share
from synth.errors import SynthError
from synth.loading.transform import Plan

from . import steps
from .arguments import LISTED, ORDERED, Colour, MinVisible, Range, Sampling, around
from .transform import Pixelwise


class RandomHorizontalFlip(Pixelwise):
    """Mirror images left to right."""

    key = "flip"
    vertical: ClassVar[bool] = False

    p: Share = 0.5
    """The probability that an image is transformed."""
    keypoint_order: Annotated[tuple[NonNegativeInt, ...], LISTED] | None = None
    """The order of the keypoints after a flip, as YOLO's `flip_idx`. By default, the dataset's own."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        return {"applied": draws.chance("applied", self.p)}

    def lower(self, plan: Plan, height: int, width: int) -> Array:
        matrix = (1, 0, 0, 0, -1, height - 1) if self.vertical else (-1, 0, width - 1, 0, 1, 0)
        return steps.only(plan["applied"][:, None], steps.warp(matrix))

    def mirrored(self, objects: Objects) -> Objects:
        if not self.keypoint_order or objects.keypoints is None or not (count := objects.keypoints.shape[1]):
            return objects.mirrored()
        if sorted(self.keypoint_order) != list(range(count)):
            raise SynthError(f"keypoint_order must hold each number from 0 to {count - 1} once.")
        return replace(objects, keypoints=objects.keypoints[:, self.keypoint_order])


class RandomVerticalFlip(RandomHorizontalFlip):
    """Mirror images top to bottom."""

    key = "vertical_flip"
    vertical = True


def _shear_ranges(degrees: tuple[float, ...]) -> tuple[float, ...]:
    if len(degrees) not in (2, 4) or max(map(abs, degrees)) >= 90:
        raise SynthError("give one, two or four angles, each under 90 degrees")
    return (*degrees, 0, 0)[:4]


class RandomAffine(Pixelwise):
    """Rotate, shift, scale and shear each image."""

    key = "affine"
    plans_by_size = True

    degrees: Annotated[tuple[float, float], around(0), ORDERED]
    """The range of clockwise rotation, in degrees. One number x means -x to x."""
    translate: Annotated[tuple[Share, Share], PAIR] | None = None
    """The maximum horizontal and vertical shift, as shares of the width and the height."""
    scale: Range | None = None
    """The range of the scale factor."""
    shear: Annotated[tuple[float, ...], around(0), AfterValidator(_shear_ranges)] | None = None
    """Shear in degrees: one number x for -x to x horizontally, two for a horizontal range, or four for
    horizontal and vertical ranges."""
    interpolation: Sampling = "nearest"
    """The interpolation method."""
    fill: Colour | None = (0, 0, 0)
    """The colour of areas outside the original image: one value from 0 to 255, or three for RGB."""
    center: Annotated[tuple[float, float], LISTED] | None = None
    """The centre of rotation, as x and y in pixels. By default, the image's centre."""
    min_visible: MinVisible = 0
    """An object is dropped if less than this share of its box remains visible."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        reach, shear = sizes[:, ::-1] * (self.translate or 0), self.shear or (0, 0, 0, 0)
        return {
            "angle": draws.uniform("angle", *self.degrees).astype(np.float32),
            "shift": np.rint(draws.uniform("shift", -reach, reach, 2)).astype(np.int16),
            "scale": draws.uniform("scale", *(self.scale or (1, 1))).astype(np.float32),
            "shear": draws.uniform("shear", shear[::2], shear[1::2], 2).astype(np.float32),
        }

    def lower(self, plan: Plan, height: int, width: int) -> Array:
        (right, down), (lean_x, lean_y) = plan["shift"].T, plan["shear"].T
        matrix = steps.affine(
            (height, width), plan["angle"], (right, down), plan["scale"], (lean_x, lean_y), self.center
        )
        return steps.warp(matrix, self.interpolation, self.fill)[:, None]
