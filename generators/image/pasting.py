"""Pixels of one batch put into another: a box, or a share of every pixel. Any type of pixel will do."""

from typing import Any

import cv2
import numpy as np

from synth.data.columns import Array

from .transfer import is_on_cpu, is_uint8, on_device


def paste(images: Any, sources: Any, which: Array, boxes: Array) -> Any:
    """Each image with its box taken from `sources[which[i]]`, which need not be contiguous."""
    if not is_on_cpu(images):
        from . import gpu

        return gpu.paste(images, sources, which, boxes)
    plain = is_uint8(images)  # NumPy slices sooner, and has neither bfloat16 nor gradients
    out, pixels = (np.asarray(images).copy(), np.asarray(sources)) if plain else (images.clone(), sources)
    for i, (source, (left, top, right, bottom)) in enumerate(
        zip(which.tolist(), boxes.tolist(), strict=True)
    ):
        out[i, :, top:bottom, left:right] = pixels[source, :, top:bottom, left:right]
    return on_device(out, images) if plain else out


def blend(images: Any, sources: Any, which: Array, shares: Array) -> Any:
    """`shares[i]` of each image and the rest of `sources[which[i]]`."""
    if not is_on_cpu(images) or not is_uint8(images):
        own = on_device(shares.astype(np.float32), images).view(-1, *[1] * (images.ndim - 1))
        mixed = images * own + sources[on_device(which, images)] * (1 - own)
        return (mixed if images.is_floating_point() else mixed.round_()).to(images.dtype)
    first, second = (np.ascontiguousarray(x).reshape(len(x), -1, x.shape[-1]) for x in (images, sources))
    out = np.empty_like(first)
    for i, share in enumerate(shares.tolist()):
        cv2.addWeighted(first[i], share, second[which[i]], 1 - share, 0, out[i])
    return on_device(out.reshape(images.shape), images)
