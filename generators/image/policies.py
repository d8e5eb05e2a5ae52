"""RandAugment, TrivialAugment, AutoAugment and a learned policy: ways to draw from one set of operations."""

from abc import abstractmethod
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from synth.data.cache import disk_cache
from synth.data.columns import Array
from synth.data.digest import digest
from synth.engine.draws import Draws
from synth.engine.options import Share
from synth.errors import SynthError, unknown
from synth.loading.transform import Plan

from . import steps
from .arguments import Colour, Sampling
from .transform import Pixelwise

OPERATIONS = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness", "Color"),
    *("Contrast", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize", "Invert"),
)
"""Plans hold positions in this list, so it may only grow at its end."""
SIGNED = np.array([1 <= code <= OPERATIONS.index("Sharpness") for code in range(len(OPERATIONS))])
WITHOUT_LEVEL = ("Identity", "AutoContrast", "Equalize", "Invert")
DRAWN = OPERATIONS.index("Invert")
"""RandAugment and TrivialAugment draw from the operations before this one."""
Bins = Annotated[int, Field(ge=2, le=128)]


def _spaced(first: float, last: float, count: int) -> Array:
    """Rounded as `torch.linspace` rounds, which decides thresholds and whole-pixel shifts."""
    first, last, i = float(np.float32(first)), float(np.float32(last)), np.arange(count)
    gap = float(np.float32((last - first) / (count - 1)))
    return (
        np.where(i < count // 2, first + gap * i, last - gap * i[::-1]).astype(np.float32).astype(np.float64)
    )


@lru_cache(64)
def _step_table(size: tuple[int, int], bins: int, wide: bool, interpolation: str, fill: steps.Fill) -> Array:
    """The step for every operation at every signed level, so that lowering a batch is one look-up."""
    levels = np.r_[:bins, 1 - bins : 0]

    def up_to(usual: float, widest: float) -> Array:
        return np.asarray(np.sign(levels) * _spaced(0, widest if wide else usual, bins)[abs(levels)])

    def warp(**motion: Any) -> Array:
        return steps.warp(steps.affine(size, **motion), interpolation, fill)

    lean, factor = np.degrees(np.arctan(up_to(0.3, 0.99))), 1 + up_to(0.9, 0.99)
    down, across = (np.trunc(up_to(150 / 331 * side, 32)) for side in size)
    lowered = {
        "Identity": steps.step(steps.NOTHING),
        "ShearX": warp(shear=(lean, 0), centre=(0, 0)),
        "ShearY": warp(shear=(0, lean), centre=(0, 0)),
        "TranslateX": warp(shift=(across, 0)),
        "TranslateY": warp(shift=(0, down)),
        "Rotate": warp(angle=-up_to(30, 135)),
        "Brightness": steps.table(gain=factor),
        "Color": steps.blend(steps.COLOUR, factor),
        "Contrast": steps.blend(steps.CONTRAST, factor),
        "Sharpness": steps.blend(steps.FILTER, factor),
        "Posterize": steps.table(bits=np.rint(8 - abs(up_to(4, 6)))),
        "Solarize": steps.table(invert_from=255 * _spaced(1, 0, bins)[abs(levels)]),
        "AutoContrast": steps.step(steps.STRETCH),
        "Equalize": steps.step(steps.EQUALIZE),
        "Invert": steps.table(invert_from=0),
    }
    return np.stack([np.broadcast_to(lowered[name], (len(levels), steps.WIDTH)) for name in OPERATIONS])


@cache
def _in_words(op: int, level: int) -> str:
    return OPERATIONS[op] if OPERATIONS[op] in WITHOUT_LEVEL else f"{OPERATIONS[op]} {level}"


class Policy(Pixelwise):
    """Its plan is `ops`, positions in OPERATIONS, and `levels`, signed magnitude bins: a byte each."""

    wide: ClassVar[bool] = False

    @abstractmethod
    def choose(self, draws: Draws) -> tuple[Array, Array | int]:
        """Each image's operations and their levels, before signs are drawn."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        ops, levels = self.choose(draws)
        negative = draws.chance("negative", 0.5, ops.shape[1]) & SIGNED[ops]
        return {"ops": ops.astype(np.uint8), "levels": np.where(negative, -levels, levels).astype(np.int8)}

    def lower(self, plan: Plan, height: int, width: int) -> Array:
        own: Any = self  # subclasses declare these options, each in torchvision's order
        table = _step_table((height, width), own.num_magnitude_bins, self.wide, own.interpolation, own.fill)
        return np.asarray(table[plan["ops"], plan["levels"]])

    def describe(self, plan: Plan) -> list[str]:
        rows = zip(plan["ops"].tolist(), plan["levels"].tolist(), strict=True)
        return [", ".join(map(_in_words, *row)) for row in rows]


class RandAugment(Policy):
    """Apply a few of fourteen operations to each image, all at one magnitude."""

    key = "randaugment"

    num_ops: int = Field(2, ge=0, le=64)
    """The number of operations applied to each image."""
    magnitude: int = Field(9, ge=0)
    """The strength of the operations, from 0 to `num_magnitude_bins` - 1."""
    num_magnitude_bins: Bins = 31
    """The number of magnitude levels, from no effect to the strongest."""
    interpolation: Sampling = "nearest"
    """The interpolation used for rotation and shear."""
    fill: Colour | None = None
    """The colour of areas outside the original image: one value from 0 to 255, or three for RGB. By default,
    black."""

    @model_validator(mode="after")
    def _within_bins(self) -> Self:
        if self.magnitude >= self.num_magnitude_bins:
            raise SynthError(f"magnitude must be from 0 to {self.num_magnitude_bins - 1}.")
        return self

    def choose(self, draws: Draws) -> tuple[Array, int]:
        return draws.integers("ops", DRAWN, self.num_ops), self.magnitude


class TrivialAugmentWide(Policy):
    """Apply one of fourteen operations to each image, at a random magnitude from a wide range."""

    key = "trivialaugment"
    wide = True

    num_magnitude_bins: Bins = 31
    """The number of magnitude levels, from no effect to the strongest."""
    interpolation: Sampling = "nearest"
    """The interpolation used for rotation and shear."""
    fill: Colour | None = None
    """The colour of areas outside the original image: one value from 0 to 255, or three for RGB. By default,
    black."""

    def choose(self, draws: Draws) -> tuple[Array, Array]:
        return draws.integers("ops", DRAWN, 1), draws.integers("levels", self.num_magnitude_bins, 1)


class LearnedAugment(Policy):
    """Apply each operation with its own probability and maximum magnitude, as learned by `synth tune`."""

    key = "learned"
    num_magnitude_bins: ClassVar[int] = 31

    operations: dict[str, tuple[Share, Annotated[int, Field(ge=0, le=30)]]] = Field(min_length=1)
    """The operations in order, as `{name: [probability, maximum magnitude]}`. The names are RandAugment's."""
    interpolation: Sampling = "nearest"
    """The interpolation used for rotation and shear."""
    fill: Colour | None = None
    """The colour of areas outside the original image: one value from 0 to 255, or three for RGB. By default,
    black."""

    @model_validator(mode="after")
    def _are_known(self) -> Self:
        for name in self.operations.keys() - {*OPERATIONS}:
            raise unknown("operation", name, OPERATIONS)
        return self

    def choose(self, draws: Draws) -> tuple[Array, Array]:
        chances, greatest = np.array([*self.operations.values()]).T
        ops = np.array([*map(OPERATIONS.index, self.operations)])
        return ops * draws.chance("applied", chances, len(ops)), draws.integers(
            "levels", greatest + 1, len(ops)
        )


@cache
def _learned(policy: str) -> Array:
    """torchvision's table, `[3, pairs, 2]`: operations, their chances and their levels.

    It is kept in the cache, since importing torchvision takes seconds.
    """

    def read() -> list[Array]:
        from torchvision.transforms import AutoAugment, AutoAugmentPolicy

        pairs = AutoAugment(AutoAugmentPolicy(policy)).policies
        rows = [[(OPERATIONS.index(op), chance, level or 0) for op, chance, level in pair] for pair in pairs]
        return [np.array(rows).transpose(2, 0, 1)]

    return disk_cache("generated", digest("autoaugment", policy, version("torchvision")), read)[0].copy()


class AutoAugment(Policy):
    """Apply one of AutoAugment's 25 learned sub-policies, each a pair of operations, to each image."""

    key = "autoaugment"
    num_magnitude_bins: ClassVar[int] = 10

    policy: Annotated[
        Literal["imagenet", "cifar10", "svhn"], BeforeValidator(lambda p: str(getattr(p, "value", p)).lower())
    ] = "imagenet"
    """The dataset that the policy was learned on."""
    interpolation: Sampling = "nearest"
    """The interpolation used for rotation and shear."""
    fill: Colour | None = None
    """The colour of areas outside the original image: one value from 0 to 255, or three for RGB. By default,
    black."""

    def choose(self, draws: Draws) -> tuple[Array, Array]:
        table = _learned(self.policy)
        ops, chances, levels = table[:, draws.integers("pair", table.shape[1])]
        return ops.astype(np.int64) * draws.chance("applied", chances, 2), levels
