"""What every image transform is: options, a plan drawn for each image, and a pure rendering of that plan."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import ConfigDict, ValidationError

from synth.data.columns import Array
from synth.data.objects import Objects
from synth.engine.draws import Draws
from synth.engine.options import Options
from synth.errors import SynthError
from synth.loading.examples import Examples

from . import geometry

Plan = dict[str, Array]
"""Drawn values by name: arrays of a narrow type, with one row an image."""


class Transform(Options):
    model_config = ConfigDict(frozen=True)

    key: ClassVar[str]
    """What its columns start with in a chain."""
    sets_size: ClassVar[bool] = False
    """Whether images of any size come out at one size."""
    plans_by_size: ClassVar[bool] = False
    needs_cpu: ClassVar[bool] = False
    keeps_positions: ClassVar[bool] = False

    def __init__(self, /, *values: Any, **options: Any) -> None:
        """Arguments by position, in torchvision's order, or by name."""
        kind = type(self)
        if len(values) > len(kind.model_fields):
            raise SynthError(f"{kind.__name__} takes at most {len(kind.model_fields)} arguments.")
        try:
            super().__init__(**dict(zip(kind.model_fields, values, strict=False)), **options)
        except ValidationError as error:
            raise SynthError(f"{kind.__name__}: {self._explain(error)}") from None

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        """Every random choice, for images of these heights and widths."""
        return {}

    @abstractmethod
    def render(self, examples: Examples, plan: Plan) -> Examples:
        """The planned views. An image's neighbours in the batch make no difference to it."""

    def sizes_after(self, sizes: Array) -> Array:
        return sizes

    def describe(self, plan: Plan) -> list[str] | None:
        """Each image's plan in words, where its numbers do not speak for themselves."""
        return None

    @property
    def hides_size(self) -> str | None:
        """Its name, if only rendering shows what size it gives."""
        return None

    @property
    def moves(self) -> bool:
        """Whether a position in the image may hold something else afterwards."""
        return not self.keeps_positions

    @property
    def mixes(self) -> bool:
        return False

    def apply(self, examples: Examples, draws: Draws) -> Examples:
        return self.render(examples, self.plan(draws, examples.sizes))

    def __call__(
        self, images: Any, labels: Any = None, objects: Sequence[Mapping[str, Any]] | None = None
    ) -> Any:
        """Transform `[N, C, H, W]`, one `[C, H, W]` or a list of those, and return as much as is given."""
        from .calling import call

        return call(self, images, labels, objects)


class Pixelwise(Transform):
    """A transform that keeps an image's size, and is a few of the primitives in `steps`."""

    @abstractmethod
    def lower(self, plan: Plan, height: int, width: int) -> Array:
        """`[N, steps, steps.WIDTH]`."""

    def mirrored(self, objects: Objects) -> Objects:
        """With the keypoints in the order that a mirror image needs."""
        return objects.mirrored()

    def render(self, examples: Examples, plan: Plan) -> Examples:
        return render_together([(self, plan)], examples)


def render_together(planned: Sequence[tuple[Pixelwise, Plan]], examples: Examples) -> Examples:
    """Neighbours in a chain become one program, so an image stays in the cache from first step to last."""
    if examples.is_ragged:
        singles = [
            render_together(
                [(transform, rows_of(plan, slice(i, i + 1))) for transform, plan in planned],
                Examples(image[None], objects=examples.objects and examples.objects[i : i + 1]),
            )
            for i, image in enumerate(examples.media)
        ]
        moved = examples.objects and [found for single in singles for found in single.objects or ()]
        return replace(examples, media=[single.media[0] for single in singles], objects=moved)
    images, objects = examples.media, examples.objects
    check_bytes(planned[0][0], images)
    height, width = images.shape[-2:]
    programs = [transform.lower(plan, height, width) for transform, plan in planned]
    for (transform, _), program in zip(planned, programs, strict=True) if objects else ():
        objects = [
            found and geometry.follow_steps(found, steps, (height, width), transform.mirrored)
            for found, steps in zip(objects or (), program, strict=True)
        ]
    if images.is_cuda:
        from .cuda import run
    else:
        from .cpu import run
    return replace(examples, media=run(images.contiguous(), np.concatenate(programs, 1)), objects=objects)


def check_bytes(transform: Transform, images: Any) -> None:
    if str(images.dtype) != "torch.uint8":
        raise SynthError(
            f"{type(transform).__name__} takes uint8 images, not {images.dtype}. "
            "Put it before Normalize or any other conversion."
        )
    if images.shape[-3] not in (1, 3):
        raise SynthError(f"Expected grey or RGB images with channels first, not {list(images.shape)}.")


def rows_of(plan: Plan, rows: int | slice | Array) -> Plan:
    return {name: values[rows] for name, values in plan.items()}
