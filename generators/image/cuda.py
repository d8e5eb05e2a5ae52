"""The primitives on a GPU, in Triton. A launch takes every image through one step, whatever its kind."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from synth.data.columns import Array

from . import steps
from .transfer import on_device

TILE, SWEEP = 512, 2048
WARP, COLOUR, HUE, FILTER, TABLE, CONTRAST, STRETCH, EQUALIZE = map(
    tl.constexpr, range(1, steps.EQUALIZE + 1)
)
NEAREST, FADING, WIDTH = map(tl.constexpr, (steps.NEAREST, steps.FADING, steps.WIDTH))
RED, GREEN, BLUE = map(tl.constexpr, steps.LUMA)


def run(images: Tensor, program: Array) -> Tensor:
    count, channels, height, width = images.shape
    by_step = np.ascontiguousarray(program.swapaxes(0, 1))
    tables = images.new_empty((count, channels, 256))
    result, tiles = images, triton.cdiv(height * width, TILE)
    with torch.cuda.device_of(images):
        for step, highest in zip(on_device(by_step, images), by_step[..., 0].max(1), strict=True):
            if highest >= steps.TABLE:
                _make_table[count, channels](
                    result, step, tables, height * width, channels, SWEEP, num_warps=8
                )
            if highest != steps.NOTHING:
                source, result = result, torch.empty_like(images)
                _take_step[count * tiles,](source, result, step, tables, height, width, tiles, channels, TILE)
    return images.clone() if result is images else result


def paste(images: Tensor, sources: Tensor, which: Array, boxes: Array) -> Tensor:
    count, channels, height, width = images.shape
    out, tiles = torch.empty_like(images), triton.cdiv(height * width, TILE)
    places = on_device(np.ascontiguousarray(np.column_stack([boxes, which]), np.int32), images)
    with torch.cuda.device_of(images):
        _paste[count * tiles,](
            images, sources, out, places, height, width, tiles, *sources.stride(), channels, TILE
        )
    return out


@triton.jit
def _paste(
    images: tl.tensor,
    sources: tl.tensor,
    out: tl.tensor,
    places: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    tiles: tl.tensor,
    by_image: tl.tensor,
    by_channel: tl.tensor,
    by_row: tl.tensor,
    by_column: tl.tensor,
    channels: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    image = (tl.program_id(0) // tiles).to(tl.int64)
    p = tl.program_id(0) % tiles * tile + tl.arange(0, tile)
    x, y, live, place = p % width, p // width, p < height * width, places + image * 5
    inside = (
        (x >= tl.load(place))
        & (y >= tl.load(place + 1))
        & (x < tl.load(place + 2))
        & (y < tl.load(place + 3))
    )
    source = sources + tl.load(place + 4).to(tl.int64) * by_image + y * by_row + x * by_column
    for c in tl.static_range(channels):
        at = (image * channels + c) * height * width + p
        pasted = tl.load(source + c * by_channel, live & inside)
        tl.store(out + at, tl.where(inside, pasted, tl.load(images + at, live)), live)


@triton.jit
def _read(pixels: tl.tensor, where: tl.tensor) -> tl.tensor:
    return tl.load(pixels, where, 0).to(tl.float32)


@triton.jit
def _to_byte(value: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, 0.0), 255.0).to(tl.int32)


@triton.jit
def _round(value: tl.tensor) -> tl.tensor:
    """To the nearest whole number, and halves to the even one."""
    up = tl.floor(value + 0.5)
    return tl.where(up - value == 0.5, 2 * tl.floor(up * 0.5), up)


@triton.jit
def _grey(pixels: tl.tensor, live: tl.tensor, area: tl.tensor) -> tl.tensor:
    red, green, blue = _read(pixels, live), _read(pixels + area, live), _read(pixels + 2 * area, live)
    return tl.floor(red * RED + green * GREEN + blue * BLUE)


@triton.jit
def _make_table(
    images: tl.tensor,
    program: tl.tensor,
    tables: tl.tensor,
    area: tl.tensor,
    channels: tl.constexpr,
    sweep: tl.constexpr,
) -> None:
    image, c = tl.program_id(0).to(tl.int64), tl.program_id(1)
    step, first = program + image * WIDTH, images + image * channels * area
    kind, plane, lanes = tl.load(step), first + c * area, tl.arange(0, sweep)
    table = tl.arange(0, 256)
    levels = table.to(tl.float32)
    if kind == TABLE:
        table = _to_byte(levels * tl.load(step + 1)) & tl.load(step + 2).to(tl.int32)
        table = tl.where(table.to(tl.float32) >= tl.load(step + 3), 255 - table, table)
    elif kind == CONTRAST:
        sums = tl.zeros([sweep], tl.float32)
        for start in range(0, area, sweep):
            if channels == 3:
                sums += _grey(first + start + lanes, start + lanes < area, area)
            else:
                sums += _read(first + start + lanes, start + lanes < area)
        table = _to_byte(levels * tl.load(step + 1) + tl.sum(sums) / area * tl.load(step + 2))
    elif kind == STRETCH:
        lows, highs = tl.full([sweep], 255, tl.float32), tl.zeros([sweep], tl.float32)
        for start in range(0, area, sweep):
            seen = tl.load(plane + tl.minimum(start + lanes, area - 1)).to(tl.float32)
            lows, highs = tl.minimum(lows, seen), tl.maximum(highs, seen)
        low, high = tl.min(lows), tl.max(highs)
        stretched = _to_byte(tl.div_rn(levels - low, tl.maximum(high - low, 1.0) * (1 / 255)))
        table = tl.where(high > low, stretched, table)
    elif kind == EQUALIZE:
        counts = tl.zeros([256], tl.int32)
        for start in range(0, area, sweep):
            counts += tl.histogram(tl.load(plane + start + lanes, start + lanes < area, 0).to(tl.int32), 256)
        counts -= tl.where(table == 0, tl.sum(counts) - area, 0)  # the zeros read past the end
        brightest = tl.sum(tl.where(table == tl.max(tl.where(counts > 0, table, 0)), counts, 0))
        stride = (area - brightest) // 255
        spread = (tl.cumsum(counts, 0) - counts + stride // 2) // tl.maximum(stride, 1)
        table = tl.where(stride > 0, tl.minimum(spread, 255), table)
    tl.store(tables + (image * channels + c) * 256 + tl.arange(0, 256), table.to(tl.uint8))


@triton.jit
def _take_step(
    images: tl.tensor,
    out: tl.tensor,
    program: tl.tensor,
    tables: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    tiles: tl.tensor,
    channels: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    image, area = (tl.program_id(0) // tiles).to(tl.int64), height * width
    p = tl.program_id(0) % tiles * tile + tl.arange(0, tile)
    step, source, live = program + image * WIDTH, images + image * channels * area, p < area
    kind, target = tl.load(step), out + image * channels * area + p
    if kind == WARP:
        _warp(step, source, target, p, height, width, channels)
    elif kind == FILTER:
        _sharpen(tl.load(step + 2), source + p, target, p, height, width, channels)
    elif (kind == COLOUR) & (channels == 3):
        grey = _grey(source + p, live, area) * tl.load(step + 2)
        for c in tl.static_range(3):
            tl.store(
                target + c * area,
                _to_byte(_read(source + c * area + p, live) * tl.load(step + 1) + grey),
                live,
            )
    elif (kind == HUE) & (channels == 3):
        _hue(tl.load(step + 1), source + p, target, live, area)
    elif kind >= TABLE:
        for c in tl.static_range(channels):
            table = tables + (image * channels + c) * 256
            tl.store(
                target + c * area, tl.load(table + tl.load(source + c * area + p, live, 0).to(tl.int32)), live
            )
    else:
        for c in tl.static_range(channels):
            tl.store(target + c * area, tl.load(source + c * area + p, live), live)


@triton.jit
def _warp(
    step: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    p: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
) -> None:
    area, mode = height * width, tl.load(step + 7)
    x, y = (p % width).to(tl.float32), (p // width).to(tl.float32)
    from_x = tl.load(step + 1) * x + (tl.load(step + 2) * y + tl.load(step + 3))
    from_y = tl.load(step + 4) * x + (tl.load(step + 5) * y + tl.load(step + 6))
    from_x = tl.where(mode == NEAREST, _round(from_x), from_x)
    from_y = tl.where(mode == NEAREST, _round(from_y), from_y)
    across, down = from_x - tl.floor(from_x), from_y - tl.floor(from_y)
    left, top = tl.floor(from_x).to(tl.int32), tl.floor(from_y).to(tl.int32)
    has_left, has_right = (left >= 0) & (left < width), (left >= -1) & (left < width - 1) & (across > 0)
    has_top, has_bottom = (top >= 0) & (top < height), (top >= -1) & (top < height - 1) & (down > 0)
    cover = (tl.where(has_left, 1 - across, 0.0) + tl.where(has_right, across, 0.0)) * (
        tl.where(has_top, 1 - down, 0.0) + tl.where(has_bottom, down, 0.0)
    )
    for c in tl.static_range(channels):
        corner, fill = source + c * area + top * width + left, tl.load(step + 8 + c)
        a, b = _read(corner, has_top & has_left), _read(corner + 1, has_top & has_right)
        d, e = _read(corner + width, has_bottom & has_left), _read(corner + width + 1, has_bottom & has_right)
        upper, lower = a + (b - a) * across, d + (e - d) * across
        value = upper + (lower - upper) * down
        value = tl.where((mode == NEAREST) | (mode == FADING), (value - fill) * cover + fill, value)
        tl.store(target + c * area, _to_byte(_round(value)), p < area)


@triton.jit
def _sharpen(
    rest: tl.tensor,
    pixels: tl.tensor,
    target: tl.tensor,
    p: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
) -> None:
    x, y, area = p % width, p // width, height * width
    inner = (x > 0) & (x < width - 1) & (y > 0) & (y < height - 1)
    for c in tl.static_range(channels):
        centre = _read(pixels + c * area, p < area)
        total = 4 * centre
        for k in tl.static_range(9):
            total += _read(pixels + c * area + (k // 3 - 1) * width + (k % 3 - 1), inner)
        sharpened = centre + (tl.floor(total * (1 / 13) + 0.5) - centre) * rest
        tl.store(target + c * area, _to_byte(tl.where(inner, sharpened, centre)), p < area)


@triton.jit
def _hue(turn: tl.tensor, pixels: tl.tensor, target: tl.tensor, live: tl.tensor, area: tl.tensor) -> None:
    r, g, b = _read(pixels, live), _read(pixels + area, live), _read(pixels + 2 * area, live)
    high = tl.maximum(tl.maximum(r, g), b)
    chroma = high - tl.minimum(tl.minimum(r, g), b)
    part = tl.where(high == r, g - b, tl.where(high == g, b - r + 2 * chroma, r - g + 4 * chroma))
    hue = part / tl.maximum(chroma, 1.0) + turn * 6
    for c in tl.static_range(3):
        k = hue + (5 - 2 * c)
        k -= tl.floor(k * (1 / 6)) * 6
        fall = tl.maximum(tl.minimum(tl.minimum(k, 4 - k), 1.0), 0.0)
        tl.store(target + c * area, _to_byte((high - chroma * fall) * (255.999 / 255)), live)
