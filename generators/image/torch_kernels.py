"""The primitives in plain torch, for a GPU on which Triton cannot run. Images are grouped by kind of step."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from synth.data.columns import Array

from . import steps
from .transfer import on_device

VALUES_AT_ONCE = 1 << 25
"""Each takes some tens of bytes in floats and indices."""


def run(images: Tensor, program: Array) -> Tensor:
    result, most = images.clone(), max(1, VALUES_AT_ONCE // images[0].numel())
    for step in program.swapaxes(0, 1):
        for kind, primitive in PRIMITIVES.items():
            if images.shape[1] == 1 and kind in (steps.COLOUR, steps.HUE):
                continue
            chosen = np.flatnonzero(step[:, 0] == kind)
            for start in range(0, len(chosen), most):
                some = chosen[start : start + most]
                rows, values = on_device(some, images), on_device(step[some, 1:], images)
                result[rows] = _to_bytes(primitive(result[rows], values.T[..., None, None, None]))
    return result


def paste(images: Tensor, sources: Tensor, which: Array, boxes: Array) -> Tensor:
    left, top, right, bottom = on_device(boxes.astype(np.int64), images).T[..., None, None, None]
    y, x = _coordinates(images)
    inside = ((x >= left) & (x < right)) & ((y >= top) & (y < bottom))
    return torch.where(inside, sources[on_device(which.astype(np.int64), images)], images)


def _coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = (torch.arange(side, device=images.device) for side in images.shape[2:])
    return rows[:, None], columns


def _to_bytes(values: Tensor) -> Tensor:
    return values if values.dtype == torch.uint8 else values.clamp(0, 255).to(torch.uint8)


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images.float()
    red, green, blue = (plane * weight for plane, weight in zip(images.split(1, 1), steps.LUMA, strict=True))
    return torch.floor(red + green + blue)


def _warp(images: Tensor, values: Tensor) -> Tensor:
    """A further channel of ones measures how much of each new pixel the image covers."""
    (a, b, c, d, e, f, mode), (y, x) = values[:7], _coordinates(images)
    channels, height, width = images.shape[1:]
    grid = [
        (torch.where(mode == steps.NEAREST, places.round(), places) * 2 + 1) / side - 1
        for places, side in ((a * x + (b * y + c), width), (d * x + (e * y + f), height))
    ]
    planes = torch.cat([images, torch.ones_like(images[:, :1])], 1).float()
    moved, cover = grid_sample(planes, torch.stack(grid, -1)[:, 0], align_corners=False).split(channels, 1)
    fill = torch.cat([*values[7 : 7 + channels]], 1)
    return torch.where(mode == steps.BILINEAR, moved, (moved - fill) * cover + fill).round_()


def _colour(images: Tensor, values: Tensor) -> Tensor:
    return images * values[0] + _grey(images) * values[1]


def _hue(images: Tensor, values: Tensor) -> Tensor:
    """Hue is counted in sixths of the colour circle."""
    pixels = images.float()
    (r, g, b), high = pixels.split(1, 1), pixels.amax(1, keepdim=True)
    chroma = high - pixels.amin(1, keepdim=True)
    part = torch.where(high == r, g - b, torch.where(high == g, b - r + 2 * chroma, r - g + 4 * chroma))
    hue = part / chroma.clamp_min(1) + values[0] * 6
    k = torch.cat([hue + 5, hue + 3, hue + 1], 1) % 6
    return (high - chroma * torch.minimum(k, 4 - k).clamp_(0, 1)) * (255.999 / 255)


def _sharpen(images: Tensor, values: Tensor) -> Tensor:
    pixels = images.float()
    if min(images.shape[2:]) > 2:
        centre = pixels[..., 1:-1, 1:-1]
        blurred = ((avg_pool2d(pixels, 3, 1) * 9 + centre * 4) / 13).round_()
        centre += (blurred - centre) * values[1]
    return pixels


def _levels(images: Tensor) -> Tensor:
    return torch.arange(256, dtype=torch.float32, device=images.device)


def _looked_up(images: Tensor, tables: Tensor) -> Tensor:
    """`tables` is `[N, 1 or C, 1, 256]`."""
    tables = _to_bytes(tables)[:, :, 0].expand(-1, images.shape[1], -1)
    return tables.gather(2, images.flatten(2).long()).view(images.shape)


def _table(images: Tensor, values: Tensor) -> Tensor:
    kept = _to_bytes(_levels(images) * values[0]) & values[1].to(torch.uint8)
    return _looked_up(images, torch.where(kept >= values[2], 255 - kept, kept))


def _contrast(images: Tensor, values: Tensor) -> Tensor:
    return images * values[0] + _grey(images).mean((2, 3), keepdim=True) * values[1]


def _stretch(images: Tensor, values: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True).float(), images.amax((2, 3), keepdim=True).float()
    return torch.where(high > low, (images - low) / ((high - low).clamp_min(1) * (1 / 255)), images)


def _equalize(images: Tensor, values: Tensor) -> Tensor:
    pixels, levels = images.flatten(2).long(), _levels(images).int()
    counts = levels.new_zeros(*pixels.shape[:2], 256)
    counts.scatter_add_(2, pixels, levels.new_ones(()).expand(pixels.shape))
    stride = (pixels.shape[2] - counts.gather(2, pixels.amax(2, keepdim=True))) // 255
    spread = (counts.cumsum(2) - counts + stride // 2) // stride.clamp_min(1)
    return _looked_up(images, torch.where(stride > 0, spread, levels)[:, :, None])


PRIMITIVES: dict[int, Callable[[Tensor, Tensor], Tensor]] = {
    steps.WARP: _warp,
    steps.COLOUR: _colour,
    steps.HUE: _hue,
    steps.FILTER: _sharpen,
    steps.TABLE: _table,
    steps.CONTRAST: _contrast,
    steps.STRETCH: _stretch,
    steps.EQUALIZE: _equalize,
}
"""Each takes uint8 images and the step's values, `[values, N, 1, 1, 1]`."""
