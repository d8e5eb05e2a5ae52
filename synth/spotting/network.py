"""The keyword network, and its training."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from synth import progress
from synth.engine.executor import torch_map
from synth.models.precision import fast_dtype
from synth.spotting.features import BANDS
from synth.spotting.window_sampler import WindowSampler
from synth.training.descent import Descent, one_cycle
from synth.training.loop import seeded

WIDTHS, KERNEL = (32, 32, 48, 64), 9
LEARNING_RATE, SMOOTHING = 0.01, 0.02


class TemporalFilter(nn.Sequential):
    """A convolution along time, with its batch norm."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        along = nn.Conv2d(inputs, outputs, (1, size), (1, stride), (0, size // 2), bias=False)
        super().__init__(along, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = (
            TemporalFilter(inputs, outputs, KERNEL, 2),
            TemporalFilter(outputs, outputs, KERNEL),
        )
        self.shortcut = TemporalFilter(inputs, outputs, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(self.first(x).relu()) + self.shortcut(x))


class KeywordNetwork(nn.Module):
    """A TC-ResNet8 (Choi et al., 2019): mel bands are channels, and every filter runs along time."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.stem = TemporalFilter(BANDS, WIDTHS[0], 3)
        self.blocks = nn.Sequential(*(Block(*widths) for widths in pairwise(WIDTHS)))
        self.head = nn.Linear(WIDTHS[-1], classes)

    def forward(self, levels: Tensor) -> Tensor:
        """`[windows, frames, BANDS]` to logits."""
        logits: Tensor = self.head(self.blocks(self.stem(levels[:, None].permute(0, 3, 1, 2))).mean((2, 3)))
        return logits


def train(sampler: WindowSampler, classes: int, steps: int, device: str) -> KeywordNetwork:
    """One thread splices windows while another learns from them, so the core count changes nothing."""
    network = seeded(lambda: KeywordNetwork(classes), sampler.seed).to(
        device, memory_format=torch.channels_last
    )  # type: ignore[call-overload]
    descent = Descent(network)
    half = torch.autocast(device.partition(":")[0], torch.bfloat16, fast_dtype(device) == torch.bfloat16)
    batches = torch_map(sampler.batch, range(steps), 1)
    with progress.bar("model", steps) as advance:
        for (inputs, truth), rate in zip(batches, one_cycle(steps), strict=True):
            torch.set_num_threads(1)  # `side_by_side` puts it back when it ends
            with half:
                logits = network(torch.from_numpy(inputs).to(device))
            loss = nn.functional.cross_entropy(
                logits.float(), torch.from_numpy(truth).to(device), label_smoothing=SMOOTHING
            )
            descent.step(loss, LEARNING_RATE * float(rate))
            advance(1)
    trained: KeywordNetwork = network.cpu().eval()
    return trained
