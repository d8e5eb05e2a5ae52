"""Small classifiers that train from scratch in seconds."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    """`body` turns inputs into features, and `head` turns those into logits."""

    def __init__(self, body: nn.Module, width: int, classes: int, half_precision: bool = False) -> None:
        super().__init__()
        self.body, self.head = body, nn.Linear(width, classes)
        self.learning_rate = 0.01
        self.half_precision = half_precision
        """Whether bfloat16 makes it faster. Narrow depthwise layers are slower in it."""

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(inputs))
        return logits


class _FromBytes(nn.Module):
    def forward(self, levels: Tensor) -> Tensor:
        return ((levels.float() - 128) / 64).contiguous(memory_format=torch.channels_last)


class _Separable(nn.Module):
    """A depthwise filter along time, then a pointwise mixture of channels, with a shortcut if it fits."""

    def __init__(self, inputs: int, outputs: int, stride: int, width: int = 9) -> None:
        super().__init__()
        self.along = nn.Conv2d(
            inputs, inputs, (1, width), (1, stride), (0, width // 2), groups=inputs, bias=False
        )
        self.across = _normalised(nn.Conv2d(inputs, outputs, 1, bias=False))
        self.shortcut = inputs == outputs and stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.across(self.along(x))
        return x + y if self.shortcut else y


def _normalised(layer: nn.Conv2d) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


def _pooled(*layers: nn.Module) -> nn.Module:
    body = nn.Sequential(_FromBytes(), *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return body.to(memory_format=torch.channels_last)


def ds_cnn(bands: int, classes: int) -> Classifier:
    """A depthwise-separable CNN over time, with mel bands as channels: about 30,000 weights."""
    stem = _normalised(nn.Conv2d(bands, 64, (1, 3), (1, 2), (0, 1), bias=False))
    blocks = _Separable(64, 64, 1), _Separable(64, 64, 2), _Separable(64, 64, 1), _Separable(64, 96, 2)
    return Classifier(_pooled(stem, *blocks), 96, classes)


def small_cnn(channels: int, classes: int) -> Classifier:
    """Five convolutions for 32 by 32 images: about 140,000 weights."""
    stem = _normalised(nn.Conv2d(channels, 32, 4, 2, 1, bias=False))
    widths = pairwise((32, 32, 64, 64, 128))
    layers = [_normalised(nn.Conv2d(a, b, 3, b // a, 1, bias=False)) for a, b in widths]
    return Classifier(_pooled(stem, *layers), 128, classes, half_precision=True)


def linear(width: int, classes: int) -> Classifier:
    """It starts from zero, because few rows would never wear a random start away."""
    network = Classifier(nn.Identity(), width, classes)
    network.learning_rate = 0.003
    nn.init.zeros_(network.head.weight)
    return network
