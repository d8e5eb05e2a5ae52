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
from synth.models.simd import COLUMNS, ROWS, add, float_block, int16_block, quantise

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
        self._dilation, self._padding, self._outputs = dilation, padding, outputs
        self._bias = _widened(np.array([bias], np.float32))[0]
        forward, spread, backward = _transforms(taps, _tile_size(outputs, inputs, taps))
        self._step, self._forward, self._backward = len(backward), _in_blocks(forward), _in_blocks(backward)
        panels, depth = -(-outputs // COLUMNS), -(-inputs // COLUMNS) * COLUMNS
        shape = (len(spread), panels, depth // 2, COLUMNS)  # of pairs of int16
        self._weights = _aligned(math.prod(shape)).view(np.int32).reshape(shape)
        self._scales = np.empty((len(spread), panels, COLUMNS), np.float32)
        _pack(np.array(weight, np.float32, order="C"), spread.astype(np.float32), self._weights, self._scales)

    def __call__(self, x: Array, length: int, residual: Array | None = None) -> Array:
        """The first `length` outputs, plus `residual`. The input is zero beyond its ends."""
        out = _aligned(length * len(self._bias)).reshape(length, len(self._bias))
        x, residual = _widened(x), out[:0] if residual is None else _widened(residual)
        if x.shape[1] != 2 * self._weights.shape[2] or residual.shape not in (out.shape, out[:0].shape):
            raise ValueError(f"Sequences of the shapes {x.shape} and {residual.shape} do not fit this layer.")
        layer = (self._forward, self._weights, self._scales, self._backward, self._bias)
        _with_buffers(x, residual, out, layer, (self._step, self._dilation, self._padding))
        return out[:, : self._outputs]


def _widened(x: Array) -> Array:
    """Dense, and with zeros up to a whole number of blocks."""
    if missing := -x.shape[1] % COLUMNS:
        x = np.concatenate([x, np.zeros((len(x), missing), np.float32)], 1)
    return np.ascontiguousarray(x, np.float32)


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


@compiled
def _aligned(size: int) -> Array:
    """float32 values that start at a cache line."""
    memory = np.empty(size + CACHE_LINE // 4, np.float32)
    skipped = -_address(memory) % CACHE_LINE // 4
    return memory[skipped : skipped + size]


@compiled
def _pack(weight: Array, spread: Array, packed: Array, scales: Array) -> None:
    outputs, inputs, taps = weight.shape
    depth = 2 * packed.shape[2]
    kernels = np.zeros((taps, depth), np.float32)
    row, rounded = np.empty(depth, np.float32), np.empty((len(spread), COLUMNS, depth // 2), np.int32)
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
                    packed[product, panel, pair, column] = rounded[product, column, pair]


@compiled
def _address(array: Array) -> Any:
    return numba.int64(array.ctypes.data)


@compiled
def _transform(matrix: tuple[int, int, int], source: int, source_stride: int, out: int, stride: int) -> None:
    """It takes addresses, since counting the references to arrays would take longer than its work."""
    left, blocks, depth = matrix
    for offset in range(0, stride, 4 * COLUMNS):
        for block in range(blocks):
            rows, target = left + 4 * block * depth * ROWS, out + block * ROWS * stride + offset
            float_block((depth, rows, source + offset, source_stride, target, stride))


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
def _with_buffers(
    x: Array, residual: Array, out: Array, layer: tuple[Array, ...], geometry: tuple[int, int, int]
) -> None:
    """numba frees an array after its last mention. As arguments, these outlive their addresses' use."""
    forward, weights, _, backward, bias = layer
    size, products, depth, width = forward.shape[1], len(weights), x.shape[1], len(bias)
    window, spectrum = _aligned(size * depth).reshape(size, depth), _aligned(len(forward) * ROWS * depth)
    spectra = _aligned(TILES * products * depth // 2).reshape(TILES, products, depth // 2)
    sums = _aligned(TILES * products * width).reshape(TILES, products, width)
    result = _aligned(len(backward) * ROWS * width)
    _convolve(x, residual, out, layer, geometry, window, spectrum, spectra, sums, result)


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
    (size, depth), products, width = window.shape, len(weights), len(bias)
    there, back = (_address(forward), *forward.shape[:2]), (_address(backward), *backward.shape[:2])
    norms, zeros = np.zeros((products, TILES), np.float32), np.zeros_like(bias)
    count = -(-len(out) // (step * dilation)) * dilation
    for first in range(0, count, TILES):
        tiles = min(TILES, count - first)
        for tile in range(tiles):
            start = _start(first + tile, step, dilation) - padding
            source, stride = _address(x) + 4 * depth * start, 4 * depth * dilation
            if start < 0 or start + (size - 1) * dilation >= len(x):
                _gather(x, start, dilation, window)
                source, stride = _address(window), 4 * depth
            if step > 1:
                _transform(there, source, stride, _address(spectrum), 4 * depth)
                source, stride = _address(spectrum), 4 * depth
            for product in range(products):
                target = _address(spectra) + 2 * depth * (tile * products + product)
                norm = _address(norms) + 4 * (product * TILES + tile)
                quantise((depth, source + product * stride, target, norm))
        _multiply(spectra, norms, tiles, weights, scales, sums)
        for tile in range(tiles):
            start, source = _start(first + tile, step, dilation), _address(sums) + tile * sums.strides[0]
            if products > 1:
                _transform(back, source, 4 * width, _address(result), 4 * width)
                source = _address(result)
            for i in range(step):
                time = start + i * dilation
                if time < len(out):
                    extra = _address(residual) + 4 * width * time if len(residual) else _address(zeros)
                    target = _address(out) + 4 * width * time
                    add((width, source + 4 * width * i, _address(bias), extra, target))


@compiled
def _start(tile: int, step: int, dilation: int) -> int:
    return tile // dilation * step * dilation + tile % dilation


@compiled
def _gather(x: Array, start: int, dilation: int, window: Array) -> None:
    for i in range(len(window)):
        time = start + i * dilation
        for channel in range(x.shape[1]):
            window[i, channel] = x[time, channel] if 0 <= time < len(x) else 0
