"""Another speaker and microphone for each piece of a stream, made on its mel spectrogram."""

import numpy as np

from synth.data.columns import Array
from synth.training.spectrograms import BANDS

GAIN_DB, MASK_BANDS = 5.0, 5
LOW_PASS_SHARE, LOW_PASS_BANDS, LOW_PASS_DB = 0.25, (28, 38), 15
"""From a telephone's bandwidth up, so that no recording's bandwidth gives its label away."""
_BANDS = np.arange(BANDS)


def _smooth_curves(count: int, knots: int, random: np.random.Generator) -> Array:
    """`[count, BANDS]`: smooth curves between -1 and 1."""
    shares = np.maximum(1 - np.abs(np.linspace(0, knots - 1, BANDS) - np.arange(knots)[:, None]), 0)
    return np.asarray(random.uniform(-1, 1, (count, knots)) @ shares)


def warps(
    power: Array, piece: Array, warp_bands: float, shift_bands: float, random: np.random.Generator
) -> Array:
    """Vocal tract length perturbation, which also moves each formant on its own."""
    count = piece[-1] + 1
    shift = random.uniform(-shift_bands, shift_bands, (count, 1)) * np.minimum(_BANDS / 12, 1)
    source = (_BANDS + warp_bands * _smooth_curves(count, 5, random) + shift).clip(0, BANDS - 1.001)
    below = np.arange(len(power))[:, None] * BANDS + source.astype(int)[piece]
    low, high = power.take(below), power.take(below + 1)
    return np.asarray(low + (high - low) * (source % 1).astype(np.float32)[piece])


def equalisers(count: int, most_db: float, random: np.random.Generator) -> Array:
    """`[count, BANDS]`: gains."""
    decibels = most_db * _smooth_curves(count, 8, random) + random.uniform(-GAIN_DB, GAIN_DB, (count, 1))
    beyond = (_BANDS - random.uniform(*LOW_PASS_BANDS, (count, 1))).clip(0)
    decibels -= LOW_PASS_DB * beyond * (random.random((count, 1)) < LOW_PASS_SHARE)
    return np.asarray(10 ** (decibels / 10), np.float32)


def band_masks(count: int, random: np.random.Generator) -> Array:
    """`[count, BANDS]`: what SpecAugment's frequency mask leaves."""
    since = _BANDS - random.integers(BANDS, size=(count, 1))
    return np.asarray((since < 0) | (since >= random.integers(MASK_BANDS + 1, size=(count, 1))))
