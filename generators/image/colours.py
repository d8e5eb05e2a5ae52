"""Transforms of colour alone."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from synth.data.columns import Array
from synth.devices import to_device
from synth.engine.draws import Draws
from synth.engine.options import Share
from synth.errors import SynthError
from synth.loading.examples import Examples
from synth.loading.transform import Plan

from . import steps
from .arguments import LISTED, ORDERED, Positive, around
from .transform import ImageTransform, Pixelwise

Factors = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], around(1, lowest=0), ORDERED]
Turn = Annotated[float, Field(ge=-0.5, le=0.5)]


class ColorJitter(Pixelwise):
    """Change each image's brightness, contrast, saturation and hue, in a random order."""

    key = "jitter"
    keeps_positions = True

    brightness: Factors = (1, 1)
    """The range of the brightness factor. One number x means 1 - x to 1 + x."""
    contrast: Factors = (1, 1)
    """The range of the contrast factor. One number x means 1 - x to 1 + x."""
    saturation: Factors = (1, 1)
    """The range of the saturation factor. One number x means 1 - x to 1 + x."""
    hue: Annotated[tuple[Turn, Turn], around(0), ORDERED] = (0, 0)
    """The range of the hue shift, from -0.5 to 0.5 of the colour wheel. One number x means -x to x."""
    p: Share = 1
    """The probability that an image is transformed."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        applied = draws.chance("applied", self.p)
        drawn = {
            name: np.where(applied, draws.uniform(name, *getattr(self, name)), name != "hue").astype(
                np.float32
            )
            for name in ("brightness", "contrast", "saturation", "hue")
        }
        return drawn | {"order": draws.uniform("order", shape=4).argsort(1).astype(np.uint8)}

    def lower(self, plan: Plan, height: int, width: int) -> Array:
        each = [
            steps.only(plan["brightness"] != 1, steps.table(gain=plan["brightness"])),
            steps.only(plan["contrast"] != 1, steps.blend(steps.CONTRAST, plan["contrast"])),
            steps.only(plan["saturation"] != 1, steps.blend(steps.COLOUR, plan["saturation"])),
            steps.only(plan["hue"] != 0, steps.step(steps.HUE, plan["hue"])),
        ]
        return np.take_along_axis(np.stack(each, 1), plan["order"][..., None].astype(np.int64), 1)


class RandomGrayscale(Pixelwise):
    """Convert images to greyscale, keeping the number of channels."""

    key = "grey"
    keeps_positions = True

    p: Share = 0.1
    """The probability that an image is transformed."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        return {"applied": draws.chance("applied", self.p)}

    def lower(self, plan: Plan, height: int, width: int) -> Array:
        return steps.only(plan["applied"][:, None], steps.blend(steps.COLOUR, 0))


class Normalize(ImageTransform):
    """Convert images to floats and compute `(x - mean) / std`. uint8 images are first divided by 255."""

    key = "normalize"
    keeps_positions = True

    mean: Annotated[tuple[float, ...], LISTED] = (0,)
    """One value, or one for each channel."""
    std: Annotated[tuple[Positive, ...], LISTED] = (1,)
    """One value, or one for each channel."""

    def render(self, examples: Examples, plan: Plan) -> Examples:
        media = examples.media
        return replace(
            examples, media=list(map(self._scale, media)) if examples.is_ragged else self._scale(media)
        )

    def _scale(self, images: Any) -> Any:
        import torch

        if {len(self.mean), len(self.std)} - {1, images.shape[-3]}:
            raise SynthError(
                f"Normalize needs one mean and std, or one for each of {images.shape[-3]} channels."
            )
        white = 1 if images.is_floating_point() else 255
        mean, std = (
            to_device(torch.tensor(values, dtype=torch.float32)[:, None, None] * white, images.device)
            for values in (self.mean, self.std)
        )
        return (images - mean).div_(std)
