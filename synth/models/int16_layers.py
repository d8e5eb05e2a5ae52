"""Running a torch network's linear and convolutional layers on the CPU in int16.

That keeps about four digits, one more than bfloat16, and needs no more of a CPU than AVX2.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from synth.models.convolution import Convolution


def use_int16(network: nn.Module) -> None:
    """Replace the layers of a float32 network, for inference. Its code must not read their weights."""
    for name, layer in [*network.named_children()]:
        if type(layer) is nn.Linear:
            setattr(network, name, Int16Linear(layer.weight, layer.bias))
        elif type(layer) is nn.Conv1d and (layer.groups, *layer.dilation, *layer.padding) == (1, 1, 0):
            setattr(network, name, Int16Conv1d(layer))
        elif parametrize.is_parametrized(layer, "weight"):  # else a weight norm is computed at every call
            parametrize.remove_parametrizations(layer, "weight")
        else:
            use_int16(layer)


class Int16Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        offsets = np.zeros(len(weight)) if bias is None else bias.numpy()
        self._product = Convolution(weight.numpy()[..., None], offsets, 1, 0)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]).numpy()
        return torch.from_numpy(self._product(rows, len(rows))).reshape(*x.shape[:-1], -1)


class Int16Conv1d(nn.Module):
    """A convolution with no padding, as a linear layer on its windows."""

    def __init__(self, layer: nn.Conv1d) -> None:
        super().__init__()
        self._window = (*layer.kernel_size, *layer.stride)
        self._linear = Int16Linear(layer.weight.mT.flatten(1), layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self._linear.forward(x.mT.unfold(1, *self._window).mT.flatten(2)).mT
