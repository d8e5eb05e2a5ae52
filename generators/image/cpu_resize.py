"""Resizing on a CPU, with the values that torch gives for uint8, and without importing it."""

from typing import Any

import cv2
import numpy as np
from numba import int16, int32, uint8

from synth.data.columns import Array

from .compiled import kernel

MOST_BITS = 22
STRIP_BYTES, LEAST_STRIP_ROWS = 1 << 19, 64
"""A strip stays in the processor's cache."""


def resize(source: Array, size: tuple[int, ...], interpolation: str, antialias: bool) -> Array:
    """`[C, H, W]`, whose channels may lie in planes or side by side."""
    if interpolation == "nearest":
        rows, columns = map(_nearest, source.shape[1:], size)
        return np.asarray(source[:, rows][..., columns])

    def with_rows(piece: Array, count: int) -> Array:
        if len(piece) == count:
            return piece
        rows = _resample(piece.reshape(len(piece), -1), count, interpolation == "bicubic", antialias)
        return rows.reshape(count, *piece.shape[1:])

    def resized(piece: Array) -> Array:
        """Only whole rows can be summed with vector instructions, so columns are first turned into rows."""
        step = max(STRIP_BYTES // piece[0].size, LEAST_STRIP_ROWS)
        strips = (cv2.transpose(piece[top : top + step]) for top in range(0, len(piece), step))
        return with_rows(np.concatenate([cv2.transpose(with_rows(s, size[1])) for s in strips]), size[0])

    interleaved = len(source) > 1 and source.strides[0] == 1
    return np.stack(cv2.split(resized(source.transpose(1, 2, 0))) if interleaved else [*map(resized, source)])


def _nearest(length: int, new_length: int) -> Array:
    scale = np.float32(length) / np.float32(new_length)
    return np.minimum((np.arange(new_length, dtype=np.float32) * scale).astype(np.int64), length - 1)


@kernel
def _resample(rows: Array, count: int, cubic: bool, antialias: bool) -> Array:
    """The weights are rounded to as many bits as let the largest fit in 16."""
    starts, weights = _weights(len(rows), count, cubic, antialias)
    bits, largest = 0, weights.max()
    while bits < MOST_BITS and int(0.5 + largest * (2 << bits)) < 1 << 15:
        bits += 1
    out, sums = np.empty((count, rows.shape[1]), np.uint8), np.empty(rows.shape[1], np.int32)
    for i in range(count):
        for x in range(len(sums)):
            sums[x] = 1 << (bits - 1)
        for tap in range(weights.shape[1]):
            scaled = weights[i, tap] * (1 << bits)
            weight = int16(int(scaled + np.copysign(0.5, scaled)))
            if weight:
                row = rows[starts[i] + tap]
                for x in range(len(sums)):
                    sums[x] += int32(row[x]) * weight
        row, shift = out[i], int32(bits & 31)
        for x in range(len(sums)):
            row[x] = uint8(min(max(int32(sums[x] >> shift), int32(0)), int32(255)))
    return out


@kernel
def _weights(length: int, count: int, cubic: bool, antialias: bool) -> Any:
    """For each new row, the first old row that goes into it, and the weights from there on."""
    scale = length / count
    stretch = max(scale, 1.0) if antialias else 1.0
    reach = (2 if cubic else 1) * stretch
    starts, weights = np.empty(count, np.int64), np.zeros((count, int(np.ceil(reach)) * 2 + 1))
    for i in range(count):
        centre, total = scale * (i + 0.5), 0.0
        first, stop = int(np.floor(centre - reach + 0.5)), int(centre + reach + 0.5)
        starts[i] = max(first, 0)
        for old in range(first, stop):
            if not antialias or 0 <= old < length:  # without antialiasing, the edge is repeated
                weight = _filter(abs((old - centre + 0.5) * (1 / stretch)), cubic, antialias)
                weights[i, min(max(old, 0), length - 1) - starts[i]] += weight
                total += weight
        for tap in range(weights.shape[1] if antialias else 0):
            weights[i, tap] /= total
    return starts, weights


@kernel
def _filter(distance: float, cubic: bool, antialias: bool) -> float:
    if not cubic:
        return max(1 - distance, 0.0)
    a = -0.5 if antialias else -0.75
    if distance < 1:
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a if distance < 2 else 0.0
