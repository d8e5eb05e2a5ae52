"""The spectrogram that the keyword model hears. `graph.py` says the same in ONNX."""

from functools import cache

import numpy as np
import scipy.fft
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

from synth.data.columns import Array
from synth.spotting.detector import RATE

FRAME, HOP, BANDS = 512, 320, 40
LOWEST_HZ, HIGHEST_HZ = 60, 7600
FLOOR = 1e-6
"""Of a window's loudest cell. What lies below it counts as silence, so the input's level never matters."""
TINY = 1e-20


def frames_in(samples: int) -> int:
    return (samples - FRAME) // HOP + 1


@cache
def taper() -> Array:
    return np.asarray(scipy.signal.get_window("hann", FRAME), np.float32)


@cache
def filters() -> Array:
    """`[frequencies, BANDS]`"""
    from torchaudio.functional import melscale_fbanks

    return np.asarray(melscale_fbanks(FRAME // 2 + 1, LOWEST_HZ, HIGHEST_HZ, BANDS, RATE))


def mel_power(waves: Array) -> Array:
    """`[clips, samples]` to `[clips, frames, BANDS]`."""
    spectra = scipy.fft.rfft(sliding_window_view(waves, FRAME, axis=1)[:, ::HOP] * taper())
    return np.asarray((np.square(spectra.real) + np.square(spectra.imag)) @ filters())


def relative(power: Array) -> Array:
    return np.asarray(power / (power.max((1, 2), keepdims=True) + TINY))


def levels(power: Array) -> Array:
    """The network's input."""
    logs = np.log(relative(power) + FLOOR)
    return np.asarray(logs - logs.mean((1, 2), keepdims=True))
