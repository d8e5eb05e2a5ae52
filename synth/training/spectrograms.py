"""Clips of any rate and length as log-mel spectrograms of one size."""

from collections.abc import Sequence

import numpy as np
import torch
from torchaudio.transforms import MelSpectrogram

from synth.data import audio
from synth.data.columns import Array

RATE, HOP, BANDS = 16_000, 320, 40
LEVELS_PER_NAT = 10


def around_loudest(wave: Array, length: int) -> Array:
    """A short clip is centred in silence, and a long one is cut around its loudest part."""
    if len(wave) <= length:
        spare = length - len(wave)
        return np.pad(wave, (spare // 2, spare - spare // 2))
    energy, window = np.cumsum(np.square(wave, dtype=np.float64)), length // 2
    start = int(np.argmax(energy[window:] - energy[:-window]))
    power = np.diff(energy[start : start + window + 1]) + 1e-12
    middle = start + int(np.average(np.arange(window), weights=power))
    first = min(max(middle - length // 2, 0), len(wave) - length)
    return wave[first : first + length]


class Spectrograms:
    """Stored audio to uint8 `[clips, BANDS, 1, frames]`, free of overall level."""

    def __init__(self, seconds: float) -> None:
        self.length = round(seconds * RATE)
        self.mel = MelSpectrogram(RATE, 512, 480, HOP, 20, 7600, n_mels=BANDS)

    def __call__(self, clips: Sequence[bytes]) -> Array:
        waves = np.stack([around_loudest(audio.decode(clip, RATE), self.length) for clip in clips])
        waves /= np.maximum(np.abs(waves).max(1, keepdims=True), 1e-6)
        levels = (self.mel(torch.from_numpy(waves)) + 1e-4).log()
        levels = (levels - levels.mean((1, 2), keepdim=True)) * LEVELS_PER_NAT + 128
        return np.asarray(levels.round().clamp(0, 255).to(torch.uint8)[:, :, None].numpy())
