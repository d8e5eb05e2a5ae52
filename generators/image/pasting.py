"""Pixels of one batch put into another: a box, or a share of every pixel. Any type of pixel will do."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array

from . import gpu
from .transfer import on_device


def paste(images: Tensor, sources: Tensor, which: Array, boxes: Array) -> Tensor:
    """Each image with its box taken from `sources[which[i]]`, which need not be contiguous."""
    if not images.is_cpu:
        return gpu.paste(images, sources, which, boxes)
    plain = images.dtype == torch.uint8  # NumPy slices sooner, and has neither bfloat16 nor gradients
    out: Any
    out, pixels = (images.numpy().copy(), sources.numpy()) if plain else (images.clone(), sources)
    for i, (source, (left, top, right, bottom)) in enumerate(
        zip(which.tolist(), boxes.tolist(), strict=True)
    ):
        out[i, :, top:bottom, left:right] = pixels[source, :, top:bottom, left:right]
    return torch.as_tensor(out)


def blend(images: Tensor, sources: Tensor, which: Array, shares: Array) -> Tensor:
    """`shares[i]` of each image and the rest of `sources[which[i]]`."""
    if not images.is_cpu or images.dtype != torch.uint8:
        own = on_device(shares.astype(np.float32), images).view(-1, *[1] * (images.ndim - 1))
        mixed = images * own + sources[on_device(which, images)] * (1 - own)
        return (mixed if images.is_floating_point() else mixed.round_()).to(images.dtype)
    first, second = (x.contiguous().flatten(1, 2).numpy() for x in (images, sources))
    out = np.empty_like(first)
    for i, share in enumerate(shares.tolist()):
        cv2.addWeighted(first[i], share, second[which[i]], 1 - share, 0, out[i])
    return torch.from_numpy(out).view(images.shape)
