"""Copying a plan's arrays to the device that holds the images."""

import torch
from torch import Tensor

from synth.data.columns import Array


def on_device(values: Array, like: Tensor) -> Tensor:
    return torch.from_numpy(values).to(like.device, non_blocking=True)
