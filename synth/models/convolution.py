"""One-dimensional convolution on the CPU, by short Fourier transforms and products in int16.

A tile of the input is transformed, multiplied by the transformed weights one frequency at a time, and
transformed back. A kernel of 11 then takes about 2 products for each pair of channels, in place of 11. int16
doubles their speed again, and with a scale for each vector it keeps about four digits.
"""

from functools import cache

import numpy as np

from synth.data.columns import Array
from synth.models.int16_products import TILES, address, aligned, compiled, multiply, packed
from synth.models.simd import COLUMNS, ROWS, add, float_block, quantise

MOST_TRANSFORMED = 256 * 256
"""Wider layers run on few frames. Reading their transformed weights would cost more than it saves."""


class Convolution:
    """`weight` is `[out, in, taps]`. Sequences are float32 `[time, channels]`."""

    def __init__(self, weight: Array, bias: Array, dilation: int, padding: int) -> None:
        outputs, inputs, taps = weight.shape
        self._dilation, self._padding, self._outputs = dilation, padding, outputs
        self._bias = _widened(np.array([bias], np.float32))[0]
        forward, spread, backward = _transforms(taps, _tile_size(outputs, inputs, taps))
        self._step, self._forward, self._backward = len(backward), _in_blocks(forward), _in_blocks(backward)
        self._weights, self._scales = packed(weight, spread)

    def __call__(self, x: Array, length: int, residual: Array | None = None) -> Array:
        """The first `length` outputs, plus `residual`. The input is zero beyond its ends."""
        out = aligned(length * len(self._bias)).reshape(length, len(self._bias))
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
def _transform(matrix: tuple[int, int, int], source: int, source_stride: int, out: int, stride: int) -> None:
    """It takes addresses, since counting the references to arrays would take longer than its work."""
    left, blocks, depth = matrix
    for offset in range(0, stride, 4 * COLUMNS):
        for block in range(blocks):
            rows, target = left + 4 * block * depth * ROWS, out + block * ROWS * stride + offset
            float_block((depth, rows, source + offset, source_stride, target, stride))


@compiled
def _with_buffers(
    x: Array, residual: Array, out: Array, layer: tuple[Array, ...], geometry: tuple[int, int, int]
) -> None:
    """numba frees an array after its last mention. As arguments, these outlive their addresses' use."""
    forward, weights, _, backward, bias = layer
    size, products, depth, width = forward.shape[1], len(weights), x.shape[1], len(bias)
    window, spectrum = aligned(size * depth).reshape(size, depth), aligned(len(forward) * ROWS * depth)
    spectra = aligned(TILES * products * depth // 2).reshape(TILES, products, depth // 2)
    sums = aligned(TILES * products * width).reshape(TILES, products, width)
    result = aligned(len(backward) * ROWS * width)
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
    there, back = (address(forward), *forward.shape[:2]), (address(backward), *backward.shape[:2])
    norms, zeros = np.zeros((products, TILES), np.float32), np.zeros_like(bias)
    count = -(-len(out) // (step * dilation)) * dilation
    for first in range(0, count, TILES):
        tiles = min(TILES, count - first)
        for tile in range(tiles):
            start = _start(first + tile, step, dilation) - padding
            source, stride = address(x) + 4 * depth * start, 4 * depth * dilation
            if start < 0 or start + (size - 1) * dilation >= len(x):
                _gather(x, start, dilation, window)
                source, stride = address(window), 4 * depth
            if step > 1:
                _transform(there, source, stride, address(spectrum), 4 * depth)
                source, stride = address(spectrum), 4 * depth
            for product in range(products):
                target = address(spectra) + 2 * depth * (tile * products + product)
                norm = address(norms) + 4 * (product * TILES + tile)
                quantise((depth, source + product * stride, target, norm))
        multiply(spectra, norms, tiles, weights, scales, sums)
        for tile in range(tiles):
            start, source = _start(first + tile, step, dilation), address(sums) + tile * sums.strides[0]
            if products > 1:
                _transform(back, source, 4 * width, address(result), 4 * width)
                source = address(result)
            for i in range(step):
                time = start + i * dilation
                if time < len(out):
                    extra = address(residual) + 4 * width * time if len(residual) else address(zeros)
                    target = address(out) + 4 * width * time
                    add((width, source + 4 * width * i, address(bias), extra, target))


@compiled
def _start(tile: int, step: int, dilation: int) -> int:
    return tile // dilation * step * dilation + tile % dilation


@compiled
def _gather(x: Array, start: int, dilation: int, window: Array) -> None:
    for i in range(len(window)):
        time = start + i * dilation
        for channel in range(x.shape[1]):
            window[i, channel] = x[time, channel] if 0 <= time < len(x) else 0
