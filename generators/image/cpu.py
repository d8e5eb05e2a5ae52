"""The primitives on a CPU. One compiled call takes each image through all its steps while it is in cache.

An image is a flat array of planes. Indices are cast to unsigned so that the loops can be vectorised.
"""

from typing import Any

import numpy as np
from numba import float32, int32, uint8, uint16, uint64

from synth.data.columns import Array

from .compiled import kernel, look_up, to_byte
from .cpu_warp import warp
from .steps import COLOUR, CONTRAST, EQUALIZE, FILTER, HUE, LUMA, NOTHING, STRETCH, TABLE, WARP
from .transfer import on_device

RED, GREEN, BLUE = map(np.float32, LUMA)


def run(images: Any, program: Array) -> Any:
    count, channels, height, width = images.shape
    out = np.empty(images.shape, np.uint8)  # NumPy asks for huge pages, which saves a fault every 4 KiB
    scratch = (
        np.empty((2, channels * height * width), np.uint8),
        np.empty((channels, 256), np.uint8),
        np.empty((4, 256), np.uint32),
        np.zeros((height + 3) * (width + 3), np.uint32),
        np.empty((2, width), np.float32),
        np.empty(width, np.uint32),
        np.empty((2, width), np.uint64),
    )
    pixels = np.asarray(images)
    pixels = np.ascontiguousarray(pixels if pixels.strides[0] else pixels[:1])  # one image, repeated
    _run(pixels.reshape(len(pixels), -1), out.reshape(count, -1), program, height, width, scratch)
    return on_device(out, images)


@kernel
def _run(images: Array, out: Array, program: Array, height: int, width: int, scratch: Any) -> None:
    between, tables, counts = scratch[:3]
    channels, area = len(tables), height * width
    for i in range(len(out)):
        steps, source, spare = program[i], images[i % len(images)], 0
        at = _next_step(steps, 0, channels)
        if at == len(steps):
            _copy(source, out[i])
        while at < len(steps):
            step, at = steps[at], _next_step(steps, at + 1, channels)
            if step[0] >= TABLE:
                _make_tables(step, source, area, tables, counts)
                while at < len(steps) and steps[at, 0] == TABLE:  # a fixed table merges into the one before
                    _pass_through(steps[at], tables)
                    at = _next_step(steps, at + 1, channels)
            target, spare = out[i] if at == len(steps) else between[spare], 1 - spare
            if step[0] == WARP:
                warp(step, source, target, channels, height, width, *scratch[3:])
            elif step[0] == COLOUR:
                _colour(step[1], step[2], source, target, area)
            elif step[0] == HUE:
                _hue(step[1], source, target, area)
            elif step[0] == FILTER:
                _sharpen(step[2], source, target, channels, height, width)
            else:
                for c in range(channels):
                    look_up(tables[c], source[c * area : (c + 1) * area], target[c * area : (c + 1) * area])
            source = target


@kernel
def _next_step(steps: Array, at: int, channels: int) -> int:
    while at < len(steps) and (steps[at, 0] == NOTHING or (channels == 1 and COLOUR <= steps[at, 0] <= HUE)):
        at += 1
    return at


@kernel
def _copy(source: Array, target: Array) -> None:
    for p in range(len(source)):
        target[p] = source[p]


@kernel
def _grey(source: Array, p: int, area: int) -> Any:
    red, green, blue = source[uint64(p)], source[uint64(area + p)], source[uint64(2 * area + p)]
    return np.floor(float32(red) * RED + float32(green) * GREEN + float32(blue) * BLUE)


@kernel
def _pass_through(step: Array, tables: Array) -> None:
    gain, bits, threshold = step[1], uint8(step[2]), step[3]
    for table in tables:
        for v in range(256):
            value = uint8(to_byte(float32(table[v]) * gain) & bits)
            table[v] = 255 - value if float32(value) >= threshold else value


@kernel
def _make_tables(step: Array, source: Array, area: int, tables: Array, counts: Array) -> None:
    bias = _mean_grey(source, area) * step[2] if step[0] == CONTRAST else float32(0)
    gain = step[1] if step[0] == CONTRAST else float32(1)
    for c in range(len(tables)):
        table, plane = tables[c], source[c * area : (c + 1) * area]
        for v in range(256):
            table[v] = to_byte(float32(v) * gain + bias)
        if step[0] == STRETCH:
            _stretch(plane, table)
        elif step[0] == EQUALIZE:
            _equalize(plane, table, counts)
    if step[0] == TABLE:
        _pass_through(step, tables)


@kernel
def _mean_grey(source: Array, area: int) -> Any:
    total = 0
    if len(source) == area:
        for p in range(area):
            total += source[p]
    else:
        for p in range(area):
            total += int32(_grey(source, p, area))
    return float32(total / area)


@kernel
def _stretch(plane: Array, table: Array) -> None:
    low, high = uint8(255), uint8(0)
    for p in range(len(plane)):
        low, high = min(low, plane[p]), max(high, plane[p])
    if high > low:
        span = float32(high - low) * float32(1 / 255)
        for v in range(256):
            table[v] = to_byte((float32(v) - float32(low)) / span)


@kernel
def _equalize(plane: Array, table: Array, counts: Array) -> None:
    """Four histograms are kept, since neighbouring pixels would wait for one another at a single counter."""
    for v in range(256):
        counts[0, v] = counts[1, v] = counts[2, v] = counts[3, v] = 0
    for quad in range(len(plane) // 4):
        for k in range(4):
            counts[k, plane[uint64(4 * quad + k)]] += 1
    for p in range(len(plane) // 4 * 4, len(plane)):
        counts[0, plane[p]] += 1
    brightest = 0
    for v in range(256):
        counts[0, v] += counts[1, v] + counts[2, v] + counts[3, v]
        if counts[0, v]:
            brightest = counts[0, v]
    stride = (len(plane) - brightest) // 255
    if stride:
        below = stride // 2
        for v in range(256):
            table[v] = int32(min(below / stride, 255.0))
            below += counts[0, v]


@kernel
def _colour(factor: float, rest: float, source: Array, target: Array, area: int) -> None:
    for p in range(area):
        grey = _grey(source, p, area) * rest
        for c in range(3):
            target[uint64(c * area + p)] = to_byte(float32(source[uint64(c * area + p)]) * factor + grey)


@kernel
def _hue(turn: float, source: Array, target: Array, area: int) -> None:
    """Hue is counted in sixths of the colour circle."""
    six = float32(6)
    for p in range(area):
        r, g, b = float32(source[p]), float32(source[uint64(area + p)]), float32(source[uint64(2 * area + p)])
        high = max(r, g, b)
        chroma = high - min(r, g, b)
        part = (
            g - b if high == r else b - r + chroma * float32(2) if high == g else r - g + chroma * float32(4)
        )
        hue = part / max(chroma, float32(1)) + turn * six
        for c in range(3):
            k = hue + float32(5 - 2 * c)
            k -= np.floor(k * float32(1 / 6)) * six
            fall = max(min(k, float32(4) - k, float32(1)), float32(0))
            target[uint64(c * area + p)] = to_byte((high - chroma * fall) * float32(255.999 / 255))


@kernel
def _sharpen(rest: float, source: Array, target: Array, channels: int, height: int, width: int) -> None:
    """A plane is filtered as one long row, and then its border is put back."""
    area = height * width
    for c in range(channels):
        plane, out = source[c * area : (c + 1) * area], target[c * area : (c + 1) * area]
        for p in range(area - 2 * width - 2):
            centre = plane[uint64(p + width + 1)]
            total = uint16(4 * centre + 6)
            for y in range(3):
                for x in range(3):
                    total = uint16(total + plane[uint64(p + y * width + x)])
            change = float32(uint16(total // uint16(13))) - float32(centre)
            out[uint64(p + width + 1)] = to_byte(float32(centre) + change * rest)
        _copy(plane[:width], out[:width])
        _copy(plane[area - width :], out[area - width :])
        for start in range(0, area, width):
            out[start], out[start + width - 1] = plane[start], plane[start + width - 1]
