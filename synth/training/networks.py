"""Small classifiers that train from scratch in seconds."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from synth.devices import device_type
from synth.models.precision import fast_dtype
from synth.training.spectrograms import BANDS

WIDTHS, KERNEL = (32, 32, 48, 64), 9


class Classifier(nn.Module):
    """`body` turns inputs into features, and `head` turns those into logits."""

    rows_at_once = 256
    """When it predicts."""

    def __init__(self, body: nn.Module, width: int, classes: int, half_precision: bool = False) -> None:
        super().__init__()
        self.body = body
        self.head: nn.Module = nn.Linear(width, classes)
        self.learning_rate = 0.01
        self.half_precision = half_precision
        """Whether bfloat16 makes it faster."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For the optimiser, each with its `peak` learning rate."""
        return [{"params": [*self.parameters()], "peak": self.learning_rate}]

    def autocast(self, device: str) -> torch.autocast:
        wanted = self.half_precision and fast_dtype(device) == torch.bfloat16
        return torch.autocast(device_type(device) if wanted else "cpu", torch.bfloat16, enabled=wanted)

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(inputs))
        return logits


class _FromBytes(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return ((pixels.float() - 128) / 64).contiguous(memory_format=torch.channels_last)


class TemporalConv(nn.Sequential):
    """A convolution along time, with its batch norm."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        conv = nn.Conv2d(inputs, outputs, (1, size), (1, stride), (0, size // 2), bias=False)
        super().__init__(conv, nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = TemporalConv(inputs, outputs, KERNEL, 2)
        self.second = TemporalConv(outputs, outputs, KERNEL)
        self.shortcut = TemporalConv(inputs, outputs, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(self.first(x).relu()) + self.shortcut(x))


class TcResNet(nn.Module):
    """TC-ResNet8 (Choi et al., 2019): mel bands are channels, and every filter runs along time."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = TemporalConv(BANDS, WIDTHS[0], 3)
        self.blocks = nn.Sequential(*(ResidualBlock(*pair) for pair in pairwise(WIDTHS)))

    def forward(self, log_mel: Tensor) -> Tensor:
        """`[clips, frames, BANDS]` to `[clips, features]`."""
        features: Tensor = self.blocks(self.stem(log_mel.float()[:, None].permute(0, 3, 1, 2))).mean((2, 3))
        return features


def keyword_network(classes: int) -> Classifier:
    body = TcResNet().to(memory_format=torch.channels_last)
    return Classifier(body, WIDTHS[-1], classes, half_precision=True)


def _conv_bn_relu(layer: nn.Conv2d) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


def small_cnn(channels: int, classes: int) -> Classifier:
    """Five convolutions for 32 by 32 images: about 140,000 weights."""
    stem = _conv_bn_relu(nn.Conv2d(channels, 32, 4, 2, 1, bias=False))
    widths = pairwise((32, 32, 64, 64, 128))
    layers = [_conv_bn_relu(nn.Conv2d(a, b, 3, b // a, 1, bias=False)) for a, b in widths]
    body = nn.Sequential(_FromBytes(), stem, *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return Classifier(body.to(memory_format=torch.channels_last), 128, classes, half_precision=True)


def linear(width: int, classes: int) -> Classifier:
    """A linear layer. Its weights start at zero, because a few rows would not undo a random start."""
    network = Classifier(nn.Identity(), width, classes)
    network.learning_rate = 0.003
    nn.init.zeros_(network.head.get_parameter("weight"))
    return network
