"""Copying a plan's arrays to the device that holds the images."""

import torch
from torch import Tensor

from synth.data.columns import Array
from synth.devices import to_device


def on_device(values: Array, like: Tensor) -> Tensor:
    return to_device(torch.from_numpy(values), like.device)
