"""The bases of image transforms."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import ConfigDict

from synth.data.columns import Array
from synth.data.objects import Objects
from synth.errors import SynthError
from synth.loading.examples import Examples
from synth.loading.transform import Fusable, Plan, Transform, rows_of

from . import geometry
from .transfer import is_on_cpu, is_uint8


class ImageTransform(Transform):
    """Its arguments are in torchvision's order, and its plan is in narrow types."""

    model_config = ConfigDict(frozen=True)

    kind = "image"
    plans_by_size: ClassVar[bool] = False
    """Whether its plan depends on the image's size."""
    keeps_positions: ClassVar[bool] = False
    """Whether every pixel stays in its place."""

    @property
    def moves(self) -> bool:
        return not self.keeps_positions

    @property
    def hides_size(self) -> str | None:
        """Its name, if the size that it gives is not known until it is rendered."""
        return None

    def describe(self, plan: Plan) -> list[str] | None:
        """Each image's plan in words, where the numbers are hard to read."""
        return None

    def __call__(
        self, images: Any, labels: Any = None, objects: Sequence[Mapping[str, Any]] | None = None
    ) -> Any:
        """Transform each image with its own random parameters, seeded from torch's global generator.

        Args:
            images: A uint8 tensor `[N, C, H, W]`, one `[C, H, W]`, or a list of those.
            labels: Class numbers `[N]` or distributions `[N, classes]`, which MixUp and CutMix mix.
            objects: For each image, a dict of `boxes`, `labels`, `masks` and so on. Without
                `labels`, it can be the second argument.

        Returns:
            The images, followed by the labels and the objects if they were given.
        """
        from .calling import call

        return call(self, images, labels, objects)


class Pixelwise(Fusable, ImageTransform):
    """A transform that keeps an image's size, and is a few of the primitives in `steps`."""

    @abstractmethod
    def lower(self, plan: Plan, height: int, width: int) -> Array:
        """The plan as primitives: `[N, steps, steps.WIDTH]`."""

    def mirrored(self, objects: Objects) -> Objects:
        """With the keypoints in the order that a mirror image needs."""
        return objects.mirrored()

    @staticmethod
    def render_fused(planned: Sequence[tuple["Pixelwise", Plan]], examples: Examples) -> Examples:
        return _run_as_one_program(planned, examples)


def _run_as_one_program(planned: Sequence[tuple[Pixelwise, Plan]], examples: Examples) -> Examples:
    """An image stays in the processor's cache from the first step to the last."""
    if examples.is_ragged:
        singles = [
            _run_as_one_program(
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
            found
            and geometry.warp_by_steps(
                found, steps, (height, width), transform.mirrored, vars(transform).get("min_visible", 0)
            )
            for found, steps in zip(objects or (), program, strict=True)
        ]
    if is_on_cpu(images):
        from .cpu import run
    else:
        from .gpu import run
    return replace(examples, media=run(images, np.concatenate(programs, 1)), objects=objects)


def check_bytes(transform: Transform, images: Any) -> None:
    if not is_uint8(images):
        raise SynthError(
            f"{type(transform).__name__} takes uint8 images, not {images.dtype}. "
            "Put it before Normalize or any other conversion."
        )
    if images.shape[-3] not in (1, 3):
        raise SynthError(f"Expected grey or RGB images with channels first, not {list(images.shape)}.")
