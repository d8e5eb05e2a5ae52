"""The keyword networks. Every convolution is causal, so one pass scores each moment of a stream."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool1d, pad

from synth.training.networks import Classifier
from synth.training.spectrograms import BANDS, EPSILON

PAST, AHEAD = 25, 5
"""The frames around a frame whose peak sets its level, so that the input's gain never matters."""
FLOOR, CENTRE, SCALE = 1e-5, 6.0, 3.0
PRE_EMPHASIS = np.float32(100) ** (np.minimum(np.arange(BANDS, dtype=np.float32), 28) / 28)
STRIDE = 4
"""Frames from one score to the next."""
ENCODER_WIDTH, WORD_WIDTH, TARGETS = 80, 64, 96


def log_mel(power: Tensor) -> Tensor:
    """Mel power `[streams, frames, BANDS]` as the network takes it."""
    power = power * torch.from_numpy(PRE_EMPHASIS).to(power.device)
    peak = max_pool1d(pad(power.amax(2)[:, None], (PAST, AHEAD)), PAST + AHEAD + 1, 1).mT
    return ((power / (peak + EPSILON) + FLOOR).log() + CENTRE) / SCALE


class CausalConv(nn.Module):
    """A convolution along time with its batch norm and ReLU, and a shortcut if the shape allows one."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, (1, size), (1, stride), dilation=(1, dilation), bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.reach, self.stride = (size - 1) * dilation, stride
        self.is_residual = inputs == outputs and stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.conv(pad(x, (self.reach - self.stride + 1, 0)))).relu()
        return x + y if self.is_residual else y


def _word_layers(inputs: int, frames: int) -> nn.Sequential:
    """From 25 steps a second to 12.5, with enough dilated layers to take in this many frames."""
    steps = (frames - 19) / STRIDE
    dilations = [1, 2, 4] if steps <= 14 else [3**i for i in range(math.ceil(math.log(steps + 1, 3)))]
    layers = (CausalConv(WORD_WIDTH, WORD_WIDTH, dilation=dilation) for dilation in dilations)
    return nn.Sequential(CausalConv(inputs, WORD_WIDTH, stride=2), *layers)


def _as_image(x: Tensor) -> Tensor:
    """`[N, T, C]` as `[N, C, 1, T]`, in the channels-last layout that the CPU's kernels want."""
    return x[:, None].permute(0, 3, 1, 2)


class StreamingNetwork(Classifier):
    """An encoder of speech sounds, and layers that find words in them.

    Args:
        classes: The number of labels.
        frames: The length of a keyword's clip.
    """

    head: nn.Linear

    def __init__(self, classes: int, frames: int) -> None:
        super().__init__(_word_layers(ENCODER_WIDTH, frames), WORD_WIDTH, classes, half_precision=True)
        layers = (CausalConv(ENCODER_WIDTH, ENCODER_WIDTH, dilation=dilation) for dilation in (1, 1, 1, 2))
        self.encoder = nn.Sequential(CausalConv(BANDS, ENCODER_WIDTH, 5, 2), *layers)
        self.imitation = nn.Sequential(nn.Linear(ENCODER_WIDTH, 128), nn.ReLU(), nn.Linear(128, TARGETS))
        """Predicts the teacher's features from the encoder's. It is used in training only."""
        self.learning_rate = 0.008
        self.to(memory_format=torch.channels_last)

    @property
    def layers(self) -> list[CausalConv]:
        return [m for part in (self.encoder, self.body) for m in part.modules() if isinstance(m, CausalConv)]

    @property
    def receptive_frames(self) -> int:
        frames, stride = PAST + AHEAD + 1, 1
        for layer in self.layers:
            frames, stride = frames + layer.reach * stride, stride * layer.stride
        return frames

    def encoded_and_logits(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """`[streams, frames / 2, ENCODER_WIDTH]` and `[streams, frames / STRIDE, classes]`."""
        encoded = self.encoder(_as_image(inputs))
        return encoded[:, :, 0].mT, self.head(self.body(encoded)[:, :, 0].mT)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.encoded_and_logits(inputs)[1]


class VerifierHead(Classifier):
    """Finds a keyword anywhere in a pretrained encoder's features `[windows, steps, width]`, 25 a second."""

    head: nn.Linear

    def __init__(self, classes: int, width: int, frames: int) -> None:
        layers = nn.Sequential(CausalConv(width, WORD_WIDTH, 1), *_word_layers(WORD_WIDTH, frames))
        super().__init__(layers, WORD_WIDTH, classes, half_precision=True)
        self.learning_rate = 0.005
        self.to(memory_format=torch.channels_last)

    @property
    def layers(self) -> list[CausalConv]:
        return [module for module in self.body.modules() if isinstance(module, CausalConv)]

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(_as_image(inputs)).amax((2, 3)))
        return logits
