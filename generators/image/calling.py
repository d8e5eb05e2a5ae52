"""Calling an image transform with tensors, labels and annotations, as torchvision's are called."""

from dataclasses import replace
from typing import Any

import torch

from synth.engine.draws import Draws
from synth.errors import SynthError
from synth.loading.examples import Examples
from synth.loading.targets import from_dict, to_dict
from synth.loading.transform import Transform


def call(transform: Transform, images: Any, labels: Any, objects: Any) -> Any:
    one = isinstance(images, torch.Tensor) and images.ndim == 3
    if isinstance(labels, dict) or (
        isinstance(labels, list | tuple) and labels and isinstance(labels[0], dict)
    ):
        labels, objects = None, labels
    examples = Examples(_checked(images[None] if one else images))
    if objects is not None:
        listed = [objects] if one else objects
        if len(listed) != len(examples):
            raise SynthError(f"There are {len(examples)} images and annotations for {len(listed)}.")
        examples = replace(examples, objects=list(map(from_dict, listed, examples.sizes.tolist())))
    if labels is not None and transform.mixes:
        examples = replace(examples, targets=_as_targets(transform, labels, examples))
    if len(examples):
        examples = transform.apply(examples, Draws.from_torch(len(examples)))
    results = [examples.media[0] if one else examples.media]
    if labels is not None:
        results.append(examples.targets if transform.mixes else labels)
    if objects is not None:
        moved = [
            _without_orders(given) | to_dict(found, examples.media[0].device)
            for given, found in zip(listed, examples.objects or (), strict=True)
        ]
        results.append(moved[0] if one else moved)
    return results[0] if len(results) == 1 else tuple(results)


def _without_orders(target: Any) -> Any:
    """A `flip_idx` for each object does not outlast a transform that may drop objects."""
    return {key: value for key, value in target.items() if key != "flip_idx"}


def _checked(images: Any) -> Any:
    several = isinstance(images, list | tuple)
    for item in images if several else [images]:
        if not isinstance(item, torch.Tensor):
            raise SynthError(f"Expected images as torch tensors, not {type(item).__name__}.")
        if item.ndim != 4 - several or item.shape[-3] not in (1, 3) or 0 in item.shape[-2:]:
            raise SynthError(
                f"Expected grey or RGB images, [N, C, H, W] or [C, H, W], not {list(item.shape)}."
            )
    return (
        [item.as_subclass(torch.Tensor) for item in images] if several else images.as_subclass(torch.Tensor)
    )


def _as_targets(transform: Transform, labels: Any, examples: Examples) -> Any:
    labels, classes = torch.as_tensor(labels), getattr(transform, "num_classes", None)
    if labels.ndim not in (1, 2) or len(labels) != len(examples):
        raise SynthError(f"Expected a label for each of {len(examples)} images, not {list(labels.shape)}.")
    if labels.ndim == 2 and classes in (None, labels.shape[1]):
        return labels.to(labels.dtype if labels.is_floating_point() else torch.float32)
    if labels.ndim == 2 or classes is None:
        raise SynthError("Give num_classes: the number of classes that the labels are drawn from.")
    # On a GPU, looking at the labels would make the processor wait for it.
    if labels.is_cpu and len(labels) and not 0 <= labels.min() <= labels.max() < classes:
        raise SynthError(f"Labels must be from 0 to {classes - 1}, as num_classes is {classes}.")
    return torch.zeros(len(labels), classes, device=labels.device).scatter_(1, labels.long()[:, None], 1.0)
