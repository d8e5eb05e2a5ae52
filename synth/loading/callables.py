"""Callables that are not Synth's own, as members of a chain. Each sample gets a call and a seed."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.engine.functions import SampleFunction
from synth.engine.global_random import borrowed_generators
from synth.engine.sample_values import described
from synth.errors import SynthError
from synth.loading.examples import Examples
from synth.loading.transform import Fusable, Plan

FROM_PIL = ("ToTensor", "PILToTensor", "MaybeToTensor", "MaybePILToTensor", "ToNumpy")
"""The steps of torchvision and timm at which a PIL image stops being one."""
MOVES_PIXELS = re.compile("Flip|Crop|Resize|Rotat|Affine|Perspective|Elastic|Pad|Zoom|ScaleJitter|Size|Aug")
FOR_BATCHES = "Synth calls it with one sample at a time. If it takes a batch, wrap it in synth.per_batch()."


@dataclass(frozen=True)
class PerBatch:
    """Marks a callable that takes a whole batch."""

    function: Callable[..., Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


class Call(Fusable):
    """A plain callable in a chain. It gets the media alone, with the global random generators seeded."""

    key = "call"

    function: Callable[..., Any]

    @property
    def per_batch(self) -> bool:
        return isinstance(self.function, PerBatch)

    @property
    def needs_cpu(self) -> bool:  # type: ignore[override]
        return not self.per_batch

    @property
    def title(self) -> str:
        return getattr(self._inner, "__name__", type(self._inner).__name__)

    @property
    def leaves_objects_behind(self) -> bool:
        """Whether it is known to move pixels. It moves no boxes or masks with them."""
        if isinstance(self.function, SampleFunction):
            return not self.function.keeps_positions
        return any(
            _library(step) in ("torchvision", "timm", "albumentations", "kornia")
            and MOVES_PIXELS.search(type(step).__name__)
            for step in _steps(self._inner)
        )

    @property
    def _inner(self) -> Any:
        return self.function.function if isinstance(self.function, PerBatch) else self.function

    @cached_property
    def _takes_rate(self) -> bool:
        called = getattr(self._inner, "forward", self._inner)
        is_builtin = inspect.isbuiltin(called) or inspect.ismethoddescriptor(called)
        return not is_builtin and "sample_rate" in inspect.signature(called).parameters

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        return {"seed": draws.seeds}

    def plan_for(self, examples: Examples, draws: Draws) -> Plan:
        """The callable before this one may have returned something that has no size."""
        return self.plan(draws, np.zeros(0))

    @staticmethod
    def render_fused(planned: Sequence[tuple["Call", Plan]], examples: Examples) -> Examples:
        sizes = examples.sizes if any(examples.objects or ()) else None
        with borrowed_generators() as seed:
            for per_batch, run in groupby(planned, lambda step: step[0].per_batch):
                calls = [(call, Draws(plan["seed"]).keys.tolist()) for call, plan in run]
                examples = (_on_batch if per_batch else _on_each_sample)(calls, examples, seed)
        if sizes is not None:
            moving = [call for call, _ in planned if call.leaves_objects_behind]
            if moving or (examples.sizes != sizes).any():
                raise SynthError(
                    f"{(moving or [planned[-1][0]])[0].title} moves pixels, but not the boxes and "
                    "masks on them. Use Synth's transforms, or Albumentations(NAME), which move both."
                )
        return examples

    def called(self, media: Any, sample_rate: int | None, key: int) -> Any:
        if isinstance(self.function, SampleFunction):
            is_image = self.function.media == "image"
            sample = _as_array(media) if is_image else media if isinstance(media, str) else np.asarray(media)
            return _as_tensor(self.function.transformed(sample, sample_rate, key), is_image)
        library = "" if self.per_batch else _library(self.function)
        if library == "albumentations":
            self._inner.set_random_seed(key % 2**32)
            return _as_tensor(self.function(image=_as_array(media))["image"], channels_last=True)
        if library == "audiomentations":
            return _as_tensor(self.function(np.asarray(media), sample_rate))
        rate = {"sample_rate": sample_rate} if sample_rate and self._takes_rate else {}
        return self.function(media, **rate)


Calls = Sequence[tuple[Call, list[int]]]
"""Neighbours in a chain, each with a seed for every sample."""


def _on_batch(calls: Calls, examples: Examples, seed: Callable[[int], None]) -> Examples:
    media = examples.media
    for call, keys in calls:
        seed(keys[0])
        media = call.called(media, examples.sample_rate, keys[0])
    if not hasattr(media, "__len__") or len(media) != len(examples) or isinstance(media, tuple):
        raise SynthError(f"{calls[-1][0].title} must take a batch and return a batch of the same length.")
    return examples.with_media(media)


def _on_each_sample(calls: Calls, examples: Examples, seed: Callable[[int], None]) -> Examples:
    import torch

    is_text, takes_pil = isinstance(examples.media[0], str), _takes_pil(call.function for call, _ in calls)
    results = []
    for place, sample in enumerate(examples.media):
        # Views and echoes share a sample, and a callable may change it in place.
        sample = sample if is_text else _as_pil(sample) if takes_pil else sample.clone()
        for call, keys in calls:
            seed(keys[place])
            try:
                sample = call.called(sample, examples.sample_rate, keys[place])
            except SynthError:
                raise
            except Exception as error:
                error.add_note(f"{call.title} was given: {described(sample)}. {FOR_BATCHES}")
                raise
        results.append(sample := _as_tensor(sample))
        if not isinstance(sample, torch.Tensor) and not (is_text and isinstance(sample, str)):
            raise SynthError(
                f"{call.title} must return a sample, and returned: {described(sample)}. {FOR_BATCHES}"
            )
        if call.kind == "image" and sample.ndim == 4 and len(sample) == 1:  # type: ignore[union-attr]
            results[-1] = sample[0]  # kornia makes a batch of each image
    examples = examples.with_media(results)
    if examples.sample_rate and examples.is_ragged:
        raise SynthError(f"{call.title} returned clips of different lengths. Cut or pad them to one.")
    return examples


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _steps(transform: Any) -> Iterator[Any]:
    """The transform and those that it is composed of, in order."""
    yield transform
    members = getattr(transform, "transforms", None)
    if not isinstance(members, Iterable):
        members = transform.children() if hasattr(transform, "children") else ()
    for member in members:
        yield from _steps(member)


def _takes_pil(functions: Iterable[Any]) -> bool:
    """Whether the pipeline was written for PIL images: it has a step for them before it makes one."""
    for step in (step for function in functions for step in _steps(function)):
        kind = type(step)
        if kind.__name__ == "ToPILImage":
            return False
        if kind.__name__ in FROM_PIL or kind.__module__ == "timm.data.auto_augment":
            return True
    return False


def _as_array(image: Any) -> Array:
    """`[H, W, 3]`, or `[H, W]` if grey."""
    return np.array(image.permute(1, 2, 0).squeeze(2).cpu().numpy() if hasattr(image, "permute") else image)


def _as_pil(image: Any) -> Any:
    from PIL import Image

    if str(image.dtype) != "torch.uint8":
        raise SynthError("A pipeline for PIL images takes uint8. Put it before Normalize.")
    return Image.fromarray(_as_array(image))


def _as_tensor(sample: Any, channels_last: bool = False) -> Any:
    import torch
    from PIL import Image

    if isinstance(sample, Image.Image) or (channels_last and isinstance(sample, np.ndarray)):
        sample = np.atleast_3d(np.asarray(sample)).transpose(2, 0, 1)
    if isinstance(sample, np.ndarray):
        return torch.from_numpy(sample.copy())
    return sample.as_subclass(torch.Tensor) if isinstance(sample, torch.Tensor) else sample
