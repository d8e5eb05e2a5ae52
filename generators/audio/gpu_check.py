"""`synth doctor`'s checks of audio effects on a GPU."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from synth.engine.checks import Finding, compared
from synth.engine.draws import Draws
from synth.loading.examples import Examples
from synth.loading.named import transforms_of
from synth.loading.transform import LibraryTransform

from .effect import Effect

CLIPS, RATE = 8, 16_000


def findings(device: str) -> Iterator[Finding]:
    """The median clip decides, since rounding can now and then move a splice by a pitch period."""
    if device == "cpu":
        return
    random, times = np.random.default_rng(0), np.arange(RATE // 2) / RATE
    saws = (random.uniform(100, 250, (CLIPS, 1)) * times % 1 - 0.5) * np.hanning(len(times))
    waves = torch.tensor(saws + random.normal(0, 0.01, saws.shape), dtype=torch.float32)
    for name, kind in transforms_of("audio").items():
        if issubclass(kind, Effect) and not issubclass(kind, LibraryTransform):
            yield compared(f"audio: {name}", partial(_processed, kind, waves), device, 1e-3, np.median)


def _processed(kind: type[Effect], waves: torch.Tensor, device: str) -> Any:
    return kind(p=1).apply(Examples(waves, sample_rate=RATE).to(device), Draws(np.arange(CLIPS))).media
