"""The operations that a vocoder is written in, and reading their weights from an ONNX graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from synth.data.columns import Array

Batch = Any
"""`[utterances, time, channels]`, as an array or a tensor. Shorter utterances are padded at their end."""
EPSILON = 1e-5


@dataclass(frozen=True)
class Kernel:
    """A convolution that keeps the length, or a transposed one that multiplies it by `stride`."""

    weight: Array
    """`[out * stride, in, taps]`. A transposed convolution is a plain one with `stride` outputs a step."""
    bias: Array
    dilation: int
    padding: int
    """The zeros before the input."""
    stride: int = 1
    crop: int = 0
    """The samples to drop at the start of the output."""

    def steps(self, length: int) -> int:
        """Those that an input of this length takes."""
        return length + math.ceil(self.crop / self.stride)

    def kept(self, length: int) -> slice:
        return slice(self.crop, self.crop + length * self.stride)


class Layers(Protocol):
    """Computes one batch. Values for each channel are `[utterances, 1, channels]`."""

    def for_batch(self, frames: Sequence[int]) -> Self:
        """The layers for utterances of these lengths."""

    def put(self, arrays: Sequence[Array]) -> Batch:
        """One `[time, channels]` for each utterance."""

    def get(self, x: Batch) -> list[Array]:
        """The inverse of `put`, for sequences."""

    def get_whole(self, x: Batch) -> list[Array]:
        """The inverse of `put`, for arrays of one length."""

    def convolve(self, x: Batch, name: str, residual: Batch | None = None) -> Batch: ...

    def leaky_relu(self, x: Batch, slope: float) -> Batch: ...

    def tanh(self, x: Batch) -> Batch: ...

    def snake(self, x: Batch, scale: Batch, shift: Batch, alpha: Batch) -> Batch:
        """`y + sin(alpha * y) ** 2 / alpha`, where `y = x * scale + shift`."""

    def moments(self, x: Batch) -> tuple[Batch, Batch]:
        """Each channel's mean and variance over time."""

    def concatenate(self, parts: Sequence[Batch], axis: int) -> Batch: ...


def read_kernel(node: Any, tensors: dict[str, Any]) -> Kernel:
    """From a `Conv` node with no stride, or a `ConvTranspose`."""
    from onnx import helper, numpy_helper

    options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
    weight, *bias = (numpy_helper.to_array(tensors[name]) for name in node.input[1:])
    if node.op_type == "ConvTranspose":
        return _transposed(weight, bias, options["strides"][0], options["pads"][0], options["group"] > 1)
    zeros = np.zeros(len(weight), np.float32)
    return Kernel(weight, sum(bias, zeros), options["dilations"][0], options["pads"][0])


def _transposed(weight: Array, bias: list[Array], stride: int, crop: int, depthwise: bool) -> Kernel:
    if depthwise:
        weight = weight * np.eye(len(weight), dtype=np.float32)[..., None]
    inputs, outputs, width = weight.shape
    phases = np.pad(weight, ((0, 0), (0, 0), (0, -width % stride))).reshape(inputs, outputs, -1, stride)
    plain = phases[:, :, ::-1].transpose(3, 1, 0, 2).reshape(stride * outputs, inputs, -1)
    biases = np.tile(sum(bias, np.zeros(outputs, np.float32)), stride)
    return Kernel(plain, biases, 1, plain.shape[2] - 1, stride, crop)
