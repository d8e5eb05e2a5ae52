"""A vocoder's operations on the CPU, for one utterance at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numba import float32

from synth.data.columns import Array
from synth.models.convolution import Convolution
from synth.models.int16_products import compiled

from .layers import Kernel

SINE_SQUARED = (10.572674, -29.420835, 42.642225, -32.465032, 9.869522)
"""`sin(pi * x) ** 2` to six digits for `|x| <= 0.5`: the coefficients of `x ** 10` down to `x ** 2`."""


class CpuLayers:
    def __init__(self, kernels: dict[str, Kernel]) -> None:
        self._layers = {
            name: (
                Convolution(each.weight, each.bias, each.dilation, each.padding),
                replace(each, weight=np.empty(0)),
            )
            for name, each in kernels.items()
        }

    def for_batch(self, frames: Sequence[int]) -> Self:
        return self

    def put(self, arrays: Sequence[Array]) -> Array:
        [array] = arrays
        return np.ascontiguousarray(array[None])

    def get(self, x: Array) -> list[Array]:
        return [x[0]]

    get_whole = get

    def convolve(self, x: Array, name: str, residual: Array | None = None) -> Array:
        (convolution, kernel), length = self._layers[name], x.shape[1]
        out = convolution(x[0], kernel.steps(length), None if residual is None else residual[0])
        return out.reshape(1, len(out) * kernel.stride, -1)[:, kernel.kept(length)]

    def tanh(self, x: Array) -> Array:
        return np.tanh(x)

    def leaky_relu(self, x: Array, slope: float) -> Array:
        return _leaky_relu(x.ravel(), np.float32(slope)).reshape(x.shape)

    def snake(self, x: Array, scale: Array, shift: Array, alpha: Array) -> Array:
        return _snake(x[0], scale.ravel(), shift.ravel(), alpha.ravel())[None]

    def moments(self, x: Array) -> tuple[Array, Array]:
        mean, variance = _moments(x[0])[:, None, None].astype(np.float32)
        return mean, variance

    def concatenate(self, parts: Sequence[Array], axis: int) -> Array:
        return np.concatenate(parts, axis)


@compiled
def _leaky_relu(x: Array, slope: np.float32) -> Array:
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = x[i] if x[i] > 0 else x[i] * slope
    return out


@compiled
def _snake(x: Array, scale: Array, shift: Array, alpha: Array) -> Array:
    out, frequency, height = np.empty_like(x), alpha / float32(np.pi), float32(1) / alpha
    for time in range(len(x)):
        for channel in range(x.shape[1]):
            value = x[time, channel] * scale[channel] + shift[channel]
            turns = value * frequency[channel]
            square, sine = (turns - np.rint(turns)) ** 2, float32(0)
            for coefficient in SINE_SQUARED:
                sine = (sine + float32(coefficient)) * square
            out[time, channel] = value + sine * height[channel]
    return out


@compiled
def _moments(x: Array) -> Array:
    sums, squares = np.zeros(x.shape[1]), np.zeros(x.shape[1])
    for time in range(len(x)):
        for channel in range(x.shape[1]):
            value = np.float64(x[time, channel])
            sums[channel] += value
            squares[channel] += value * value
    moments = np.empty((2, x.shape[1]))
    for channel in range(x.shape[1]):
        moments[0, channel] = mean = sums[channel] / len(x)
        moments[1, channel] = max(squares[channel] / len(x) - mean * mean, 0)
    return moments
