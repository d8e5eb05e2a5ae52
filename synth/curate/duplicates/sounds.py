"""Fingerprints that propose copies of a recording, and the comparison of waves that confirms them."""

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from synth.data import audio
from synth.data.columns import Array

RATE, BAND_RATE = 16_000, 7000
"""Waves are compared below half of the second, which codecs and telephones keep, and aligned at the first."""
BANDS, LOWEST_HERTZ, HIGHEST_HERTZ = 256, 80, 3200
SPECTRUM_SECONDS, ENVELOPE_BANDS, DEPTH = 4, 9, 1e-3
WINDOW = RATE // 10
FAINT = 0.25
"""Differences count against a moment's own energy, plus this share of the clip's mean."""
SILENT = 1e-7
LEAST_LENGTH_RATIO = 0.25


def decode(data: bytes) -> Array:
    wave = audio.decode(data, BAND_RATE)
    return np.asarray(wave - wave.mean()) if len(wave) else np.zeros(1, np.float32)


def fingerprint(wave: Array) -> Array:
    """The fine ripple of the whole clip's spectrum. It is the take's own, at any level or delay."""
    if np.abs(wave).max() < SILENT:
        return np.ones(BANDS, np.float32)
    length = fft.next_fast_len(max(len(wave), SPECTRUM_SECONDS * BAND_RATE), real=True)
    edges = (np.linspace(LOWEST_HERTZ, HIGHEST_HERTZ, BANDS + 1) * length / BAND_RATE).astype(int)
    power = np.add.reduceat(np.abs(fft.rfft(wave, length)).astype(float) ** 2, edges)[:-1] / np.diff(edges)
    levels = np.log(power + DEPTH * power.mean() + SILENT**4)
    return np.asarray(levels - uniform_filter1d(levels, ENVELOPE_BANDS), np.float32)


def likeness(first: Array, second: Array) -> float:
    """From 0 to 1: how well the waves agree in their worst tenth of a second, at the best delay and gain."""
    ratio = min(len(first), len(second)) / max(len(first), len(second))
    silent = [np.abs(wave).max() < SILENT for wave in (first, second)]
    if any(silent) or ratio < LEAST_LENGTH_RATIO:
        return ratio * all(silent)
    waves = [audio.resample(wave / np.linalg.norm(wave), BAND_RATE, RATE) for wave in (first, second)]
    length = fft.next_fast_len(len(waves[0]) + len(waves[1]) + WINDOW, real=True)
    agreement = fft.irfft(fft.rfft(waves[0], length) * fft.rfft(waves[1], length).conj(), length)
    delay = int(np.abs(agreement).argmax())
    ours, theirs = (np.pad(wave, (0, length - len(wave))) for wave in waves)
    theirs = np.roll(theirs, delay) * np.sign(agreement[delay])
    energy = ours**2 + theirs**2
    usual = energy.sum() / max(min(map(len, waves)), WINDOW)
    difference, local = (uniform_filter1d(x, WINDOW, mode="wrap") for x in ((ours - theirs) ** 2, energy))
    return float(np.clip(1 - (difference / (local + FAINT * usual)).max(), 0, 1))
