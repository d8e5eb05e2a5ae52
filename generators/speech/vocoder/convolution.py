"""One-dimensional convolution on the CPU, by short Fourier transforms and products in int16.

A tile of the input is transformed, multiplied by the transformed weights one frequency at a time, and
transformed back. A kernel of 11 then takes about 2 products for each pair of channels, in place of 11. int16
doubles their speed again, and with a scale for each vector it keeps about four digits.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np

from synth.data.columns import Array

from .simd import COLUMNS, ROWS, float_block, int16_block, quantise

TILES = 6 * ROWS
"""Tiles that share one pass over the weights."""
MOST_TRANSFORMED = 256 * 256
"""Wider layers run on few frames. Reading their transformed weights would cost more than it saves."""
CACHE_LINE = 64
F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    fastmath = {"contract", "reassoc", "nsz"}
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)(function))


class Convolution:
    """`weight` is `[out, in, taps]`. Sequences are float32 `[time, channels]`."""

    def __init__(self, weight: Array, bias: Array, dilation: int, padding: int) -> None:
        outputs, inputs, taps = weight.shape
        self._dilation, self._padding, self._bias = dilation, padding, np.array(bias, np.float32)
        forward, spread, backward = _transforms(taps, _tile_size(outputs, inputs, taps))
        self._step, self._forward, self._backward = len(backward), _in_blocks(forward), _in_blocks(backward)
        panels, depth = -(-outputs // COLUMNS), -(-inputs // COLUMNS) * COLUMNS
        self._weights = _aligned((len(spread), panels, depth // 2, COLUMNS, 2), np.int16)
        self._scales = np.empty((len(spread), panels, COLUMNS), np.float32)
        _pack(np.array(weight, np.float32, order="C"), spread.astype(np.float32), self._weights, self._scales)

    def __call__(self, x: Array, length: int, residual: Array | None = None) -> Array:
        """The first `length` outputs, plus `residual`. The input is zero beyond its ends."""
        products, panels, pairs = self._weights.shape[:3]
        out = _aligned((length, len(self._bias)), np.float32)
        if x.shape[1] > 2 * pairs or (residual is not None and residual.shape != out.shape):
            raise ValueError(f"A sequence of the shape {x.shape} does not fit this layer.")
        tall = len(self._forward) * ROWS
        _convolve(
            np.ascontiguousarray(x),
            out[:0] if residual is None else np.ascontiguousarray(residual),
            out,
            (self._forward, self._weights, self._scales, self._backward, self._bias),
            (self._step, self._dilation, self._padding),
            _aligned((self._forward.shape[1], 2 * pairs), np.float32),
            _aligned((tall, 2 * pairs), np.float32),
            _aligned((TILES, products, 2 * pairs), np.int16),
            _aligned((TILES, products, panels * COLUMNS), np.float32),
            _aligned((len(self._backward) * ROWS, panels * COLUMNS), np.float32),
        )
        return out


def _tile_size(outputs: int, inputs: int, taps: int) -> int:
    if taps == 1 or outputs * inputs > MOST_TRANSFORMED:
        return taps
    return 8 if taps <= 3 else 16 if taps <= 7 else 8 * (taps // 4 + 2)


@cache
def _transforms(taps: int, size: int) -> tuple[Array, Array, Array]:
    """Matrices for which `backward @ ((forward @ tile) * (spread @ kernel))` is the tile's correlation.

    A complex product takes three real ones, by Gauss's trick.
    """
    if size == taps:
        return np.eye(taps), np.eye(taps), np.ones((1, taps))
    waves = np.exp(-2j * np.pi * np.outer(np.arange(size // 2 + 1), np.arange(size)) / size)
    real, inner = waves[[0, -1]].real, waves[1:-1]
    cos, sin = inner.real, inner.imag
    forward = np.r_[real, cos + sin, cos, sin]
    spread = np.r_[real, cos, -sin - cos, cos - sin][:, :taps]
    backward = np.r_[real, 2 * (cos + sin), 2 * sin, -2 * cos][:, : size - taps + 1].T / size
    return forward, spread, backward


def _in_blocks(matrix: Array) -> Array:
    padded = np.pad(matrix, ((0, -len(matrix) % ROWS), (0, 0)))
    return np.array(padded.reshape(-1, ROWS, matrix.shape[1]).transpose(0, 2, 1), np.float32, order="C")


def _aligned(shape: tuple[int, ...], dtype: type) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


@compiled
def _pack(weight: Array, spread: Array, packed: Array, scales: Array) -> None:
    outputs, inputs, taps = weight.shape
    depth = 2 * packed.shape[2]
    kernels = np.zeros((taps, depth), np.float32)
    row, rounded = np.empty(depth, np.float32), np.empty((len(spread), COLUMNS, depth // 2), np.int32)
    words = packed.reshape(-1).view(np.int32).reshape(packed.shape[:4])
    for panel in range(packed.shape[1]):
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
                scale = _address(scales[product, panel]) + 4 * column
                quantise((depth, _address(row), _address(rounded[product, column]), scale))
        for product in range(len(spread)):
            for pair in range(depth // 2):
                for column in range(COLUMNS):
                    words[product, panel, pair, column] = rounded[product, column, pair]


@compiled
def _address(array: Array) -> Any:
    return numba.int64(array.ctypes.data)


@compiled
def _transform(blocks: Array, source: int, out: Array) -> None:
    stride = out.strides[0]
    for offset in range(0, stride, 4 * COLUMNS):
        for block in range(len(blocks)):
            left, target = _address(blocks) + block * blocks.strides[0], _address(out) + block * ROWS * stride
            float_block((blocks.shape[1], left, source + offset, stride, target + offset, stride))


@compiled
def _multiply(spectra: Array, norms: Array, tiles: int, weights: Array, scales: Array, sums: Array) -> None:
    products, panels, pairs = weights.shape[:3]
    blocks, size = -(-tiles // ROWS), weights.strides[1]
    ahead_stride = min(-(-4 * COLUMNS // blocks), CACHE_LINE)
    for product in range(products):
        for panel in range(panels):
            right = _address(weights) + (product * panels + panel) * size
            right_scales = _address(scales) + (product * panels + panel) * 4 * COLUMNS
            for block in range(blocks):
                tile = block * ROWS
                left = _address(spectra) + tile * spectra.strides[0] + product * spectra.strides[1]
                left_scales = _address(norms) + 4 * (product * TILES + tile)
                out = (
                    _address(sums) + tile * sums.strides[0] + product * sums.strides[1] + panel * 4 * COLUMNS
                )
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


@compiled
def _convolve(
    x: Array,
    residual: Array,
    out: Array,
    layer: tuple[Array, ...],
    geometry: tuple[int, int, int],
    window: Array,
    spectrum: Array,
    spectra: Array,
    sums: Array,
    result: Array,
) -> None:
    """A dilated convolution is `dilation` plain ones, whose tiles are interleaved."""
    forward, weights, scales, backward, bias = layer
    step, dilation, padding = geometry
    products, depth = spectra.shape[1:]
    norms = np.zeros((products, TILES), np.float32)
    window[:] = 0
    count = -(-len(out) // (step * dilation)) * dilation
    for first in range(0, count, TILES):
        tiles = min(TILES, count - first)
        for tile in range(tiles):
            start = (first + tile) // dilation * step * dilation + (first + tile) % dilation
            for i in range(len(window)):
                time = start + i * dilation - padding
                if 0 <= time < len(x):
                    for channel in range(x.shape[1]):
                        window[i, channel] = x[time, channel]
                else:
                    for channel in range(depth):
                        window[i, channel] = 0
            _transform(forward, _address(window), spectrum)
            for product in range(products):
                source = _address(spectrum) + product * spectrum.strides[0]
                target = _address(spectra) + tile * spectra.strides[0] + product * spectra.strides[1]
                quantise((depth, source, target, _address(norms) + 4 * (product * TILES + tile)))
        _multiply(spectra, norms, tiles, weights, scales, sums)
        for tile in range(tiles):
            start = (first + tile) // dilation * step * dilation + (first + tile) % dilation
            _transform(backward, _address(sums) + tile * sums.strides[0], result)
            for i in range(min(step, -((start - len(out)) // dilation))):
                time = start + i * dilation
                if len(residual):
                    for channel in range(len(bias)):
                        out[time, channel] = result[i, channel] + bias[channel] + residual[time, channel]
                else:
                    for channel in range(len(bias)):
                        out[time, channel] = result[i, channel] + bias[channel]
