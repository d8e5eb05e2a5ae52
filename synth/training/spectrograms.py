"""Log-mel spectrograms, the input of the keyword network. `spotting/onnx_graph.py` mirrors them in ONNX."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from synth.data import audio
from synth.data.columns import Array

RATE, FRAME, HOP, BANDS = 16_000, 512, 320, 40
LOWEST_HZ, HIGHEST_HZ = 60, 7600
FLOOR = 1e-6
"""Power below this share of a clip's peak counts as silence, so the input's gain never matters."""
EPSILON = 1e-20
INT8_STEPS_PER_NAT = 9
"""A log-mel value lies within -log(FLOOR) of zero, so at this scale it fits in an int8."""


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


def fixed_length(clips: Iterable[bytes], length: int) -> Array:
    """Encoded clips as samples `[clips, length]`, each padded or cut around its loudest part."""
    return np.stack([around_loudest(audio.decode(clip, RATE), length).copy() for clip in clips])


@cache
def hann_window() -> Array:
    return np.hanning(FRAME + 1)[:-1].astype(np.float32)


@cache
def mel_filters() -> Array:
    """`[frequencies, BANDS]`"""
    from torchaudio.functional import melscale_fbanks

    return np.asarray(melscale_fbanks(FRAME // 2 + 1, LOWEST_HZ, HIGHEST_HZ, BANDS, RATE))


def mel_power(waves: Array) -> Array:
    """`[clips, samples]` to `[clips, frames, BANDS]`."""
    from scipy.fft import rfft

    spectra = rfft(sliding_window_view(waves, FRAME, axis=1)[:, ::HOP] * hann_window())
    return np.asarray((np.square(spectra.real) + np.square(spectra.imag)) @ mel_filters())


def peak_normalised(power: Array) -> Array:
    return np.asarray(power / (power.max((1, 2), keepdims=True) + EPSILON))


def log_mel(power: Array) -> Array:
    """The logarithm of mel power, less each clip's mean."""
    logs = np.log(peak_normalised(power) + FLOOR)
    return np.asarray(logs - logs.mean((1, 2), keepdims=True))


def int8_log_mel(waves: Array) -> Array:
    """`[clips, samples]` as int8 `[clips, frames, BANDS]`, a quarter of the size of float32."""
    return np.asarray((log_mel(mel_power(waves)) * INT8_STEPS_PER_NAT).round(), np.int8)
