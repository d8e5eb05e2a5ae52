"""The matrix products in int16 that lie between a fast convolution's two transforms."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from synth.data.columns import Array
from synth.models.simd import COLUMNS, ROWS, int16_block, quantise

TILES = 6 * ROWS
"""Tiles that share one pass over the weights."""
CACHE_LINE = 64
F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    fastmath = {"contract", "reassoc", "nsz"}
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)(function))


def packed(weight: Array, spread: Array) -> tuple[Array, Array]:
    """The weights and scales for `multiply`, from `[out, in, taps]` and its transform `[products, taps]`."""
    panels, depth = -(-len(weight) // COLUMNS), -(-weight.shape[1] // COLUMNS) * COLUMNS
    shape = (len(spread), panels, depth // 2, COLUMNS)  # of pairs of int16
    pairs = aligned(math.prod(shape)).view(np.int32).reshape(shape)
    scales = np.empty((len(spread), panels, COLUMNS), np.float32)
    _pack(np.array(weight, np.float32, order="C"), spread.astype(np.float32), pairs, scales)
    return pairs, scales


@compiled
def aligned(size: int) -> Array:
    """float32 values that start at a cache line."""
    memory = np.empty(size + CACHE_LINE // 4, np.float32)
    skipped = -address(memory) % CACHE_LINE // 4
    return memory[skipped : skipped + size]


@compiled
def _pack(weight: Array, spread: Array, pairs: Array, scales: Array) -> None:
    outputs, inputs, taps = weight.shape
    depth = 2 * pairs.shape[2]
    kernels = np.zeros((taps, depth), np.float32)
    row, rounded = np.empty(depth, np.float32), np.empty((len(spread), COLUMNS, depth // 2), np.int32)
    for panel in range(pairs.shape[1]):
        for column in range(COLUMNS):
            output = min(panel * COLUMNS + column, outputs - 1)
            for tap in range(taps):
                for i in range(inputs):
                    kernels[tap, i] = weight[output, i, tap]
            for product in range(len(spread)):
                for i in range(depth):
                    row[i] = 0
                for tap in range(taps):
                    factor = spread[product, tap]
                    for i in range(depth):
                        row[i] += factor * kernels[tap, i]
                scale = address(scales[product, panel]) + 4 * column
                quantise((depth, address(row), address(rounded[product, column]), scale))
        for product in range(len(spread)):
            for pair in range(depth // 2):
                for column in range(COLUMNS):
                    pairs[product, panel, pair, column] = rounded[product, column, pair]


@compiled
def address(array: Array) -> Any:
    return numba.int64(array.ctypes.data)


@compiled
def multiply(spectra: Array, norms: Array, tiles: int, weights: Array, scales: Array, sums: Array) -> None:
    """Quantised `[TILES, products, in]`, with `norms` `[products, TILES]`, give `[TILES, products, out]`."""
    products, panels, pairs = weights.shape[:3]
    blocks, size = -(-tiles // ROWS), weights.strides[1]
    ahead_stride = min(-(-4 * COLUMNS // blocks), CACHE_LINE)
    for product in range(products):
        for panel in range(panels):
            right = address(weights) + (product * panels + panel) * size
            right_scales = address(scales) + (product * panels + panel) * 4 * COLUMNS
            for block in range(blocks):
                tile = block * ROWS
                left = address(spectra) + tile * spectra.strides[0] + product * spectra.strides[1]
                left_scales = address(norms) + 4 * (product * TILES + tile)
                out = address(sums) + tile * sums.strides[0] + product * sums.strides[1] + panel * 4 * COLUMNS
                ahead = right + size + block * pairs * ahead_stride
                int16_block(
                    (
                        pairs,
                        left,
                        spectra.strides[0],
                        left_scales,
                        right,
                        right_scales,
                        out,
                        sums.strides[0],
                        ahead,
                        ahead_stride,
                    )
                )
