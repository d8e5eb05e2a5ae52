"""A vocoder's operations in torch, for a batch of utterances on a GPU."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from synth.data.columns import Array

from .layers import Kernel


class TorchLayers:
    """Padding is zeroed before each convolution and left out of moments, so no utterance hears its batch."""

    def __init__(self, kernels: dict[str, Kernel], device: str) -> None:
        self._device, self._kernels, self._frames = device, kernels, [0]
        self._weights = {
            name: (self._tensor(kernel.weight), self._tensor(kernel.bias)) for name, kernel in kernels.items()
        }
        self._masks: dict[int, Tensor] = {}

    def for_batch(self, frames: Sequence[int]) -> Self:
        layers = copy(self)
        layers._frames, layers._masks = [*frames], {}
        return layers

    def put(self, arrays: Sequence[Array]) -> Tensor:
        longest = max(map(len, arrays))
        return self._tensor(np.stack([np.pad(each, ((0, longest - len(each)), (0, 0))) for each in arrays]))

    def get(self, x: Tensor) -> list[Array]:
        return [each[:length] for each, length in zip(self.get_whole(x), self._lengths(x), strict=True)]

    def get_whole(self, x: Tensor) -> list[Array]:
        return [*x.cpu().numpy()]

    def convolve(self, x: Tensor, name: str, residual: Tensor | None = None) -> Tensor:
        kernel, (count, length, _) = self._kernels[name], x.shape
        reach = kernel.dilation * (kernel.weight.shape[2] - 1) + kernel.steps(length) - length
        padded = functional.pad(self._masked(x).mT, (kernel.padding, reach - kernel.padding))
        out = functional.conv1d(padded, *self._weights[name], dilation=kernel.dilation).mT
        out = out.reshape(count, out.shape[1] * kernel.stride, -1)[:, kernel.kept(length)]
        return out if residual is None else out + residual

    def leaky_relu(self, x: Tensor, slope: float) -> Tensor:
        return functional.leaky_relu(x, slope)

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()

    def snake(self, x: Tensor, scale: Tensor, shift: Tensor, alpha: Tensor) -> Tensor:
        x = torch.addcmul(shift, x, scale)
        return torch.addcdiv(x, (alpha * x).sin_().square_(), alpha)

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        lengths = self._mask(x).sum(1, keepdim=True)
        mean = self._masked(x).sum(1, keepdim=True) / lengths
        return mean, self._masked(x - mean).square_().sum(1, keepdim=True) / lengths

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat([*parts], axis)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.array(array, np.float32, order="C")).to(self._device)

    def _lengths(self, x: Tensor) -> list[int]:
        """At any depth, a sequence has a whole number of samples a frame, and at most one more in all."""
        factor, extra = divmod(x.shape[1], max(self._frames))
        return [frames * factor + extra for frames in self._frames]

    def _mask(self, x: Tensor) -> Tensor:
        if (length := x.shape[1]) not in self._masks:
            inside = np.arange(length) < np.array(self._lengths(x))[:, None]
            self._masks[length] = torch.from_numpy(inside[..., None]).to(self._device)
        return self._masks[length]

    def _masked(self, x: Tensor) -> Tensor:
        return torch.where(self._mask(x), x, 0)
