"""The affine warp on a CPU."""

from typing import Any

import numpy as np
from numba import float32, int32, uint8, uint32, uint64

from synth.data.columns import Array

from .compiled import kernel, load_pair, to_byte
from .steps import FADING, NEAREST

ONE = np.float32(1)


@kernel
def warp(
    step: Array,
    source: Array,
    target: Array,
    channels: int,
    height: int,
    width: int,
    packed: Array,
    shares: Array,
    places: Array,
    pairs: Array,
) -> None:
    """Only the fetching of pixels is scalar: two loads bring all channels of all four neighbours."""
    a, b, c, d, e, f, mode = step[1], step[2], step[3], step[4], step[5], step[6], step[7]
    if abs(a) == 1 and e == 1 and b == 0 and d == 0 and c == np.floor(c) and f == np.floor(f):
        _shift(step, source, target, channels, height, width)
        return
    area, stride = height * width, width + 3
    _pack(source, packed, channels, height, width)
    across, down, upper, lower = shares[0], shares[1], pairs[0], pairs[1]
    for y in range(height):
        row_x, row_y = b * float32(y) + c, e * float32(y) + f
        for x in range(width):
            from_x = min(max(a * float32(int32(x)) + row_x, -ONE), float32(width))
            from_y = min(max(d * float32(int32(x)) + row_y, -ONE), float32(height))
            left = np.rint(from_x) if mode == NEAREST else np.floor(from_x)
            top = np.rint(from_y) if mode == NEAREST else np.floor(from_y)
            across[x], down[x] = from_x - left, from_y - top
            places[x] = (int32(top) + 1) * stride + int32(left) + 1
        if mode == NEAREST:
            for x in range(width):
                places[x] = packed[places[x]]
        else:
            for x in range(width):
                upper[x], lower[x] = load_pair(packed, places[x]), load_pair(packed, places[x] + stride)
        for channel in range(channels):
            start, bits, fill = channel * area + y * width, uint32(8 * channel), step[8 + channel]
            if mode == NEAREST:
                for x in range(width):
                    target[uint64(start + x)] = uint8(places[x] >> bits) if places[x] >> 24 else uint8(fill)
            elif mode == FADING:
                for x in range(width):
                    value = _between(upper[x], lower[x], across[x], down[x], bits)
                    cover = _between(upper[x], lower[x], across[x], down[x], uint32(24))
                    target[uint64(start + x)] = to_byte(np.rint((value - fill) * cover + fill))
            else:
                for x in range(width):
                    value = _between(upper[x], lower[x], across[x], down[x], bits)
                    target[uint64(start + x)] = int32(np.rint(value))


@kernel
def _between(upper: int, lower: int, across: float, down: float, bits: int) -> Any:
    a, b = _byte(uint32(upper), bits), _byte(uint32(upper >> 32), bits)
    c, d = _byte(uint32(lower), bits), _byte(uint32(lower >> 32), bits)
    top, bottom = a + (b - a) * across, c + (d - c) * across
    return top + (bottom - top) * down


@kernel
def _byte(pixel: int, bits: int) -> Any:
    return float32(int32(uint32(pixel >> (bits & 31)) & 255))


@kernel
def _pack(source: Array, packed: Array, channels: int, height: int, width: int) -> None:
    """One word a pixel, with a 1 in its last byte, inside a border of zeros."""
    area = height * width if channels == 3 else 0
    for y in range(height):
        start, inside = y * width, (y + 1) * (width + 3) + 1
        for x in range(width):
            red, green = uint32(source[uint64(start + x)]), uint32(source[uint64(area + start + x)])
            blue = uint32(source[uint64(2 * area + start + x)])
            packed[uint64(inside + x)] = red | green << 8 | blue << 16 | 1 << 24


@kernel
def _shift(step: Array, source: Array, target: Array, channels: int, height: int, width: int) -> None:
    """Whole-pixel moves and mirror images are copies."""
    mirrored, right, down = step[1] < 0, int(step[3]), int(step[6])
    first, last = (right - width + 1, right + 1) if mirrored else (-right, width - right)
    first, last = min(max(first, 0), width), min(max(last, 0), width)
    for channel in range(channels):
        plane, fill = channel * height * width, uint8(step[8 + channel])
        for p in range(height * width):
            target[uint64(plane + p)] = fill
        for y in range(max(-down, 0), min(height - down, height)):
            to, start = plane + y * width + first, plane + (y + down) * width + right
            if mirrored:
                for x in range(last - first):
                    target[uint64(to + x)] = source[uint64(start - first - x)]
            else:
                for x in range(last - first):
                    target[uint64(to + x)] = source[uint64(start + first + x)]
