"""Bringing a clip to a given length."""

import numpy as np

from synth.data.audio import BLOCK
from synth.data.columns import Array

from .recording import Recording


def centred(wave: Array, length: int) -> Array:
    """Exactly `length` samples, with the wave's loudest stretch in the middle of them."""
    padded = np.pad(wave, length)
    within = _energies(padded, length)
    best = int(within.argmax())
    poorer = np.flatnonzero(within < 0.998 * within[best])
    start = (poorer[poorer < best].max(initial=0) + poorer[poorer > best].min(initial=len(within) - 1)) // 2
    return padded[start : start + length]


def centred_recording(recording: Recording, length: int) -> Recording:
    """`centred`, with only the surroundings of the loudest stretch in memory."""
    step = max(BLOCK, length)
    best = max(
        range(0, recording.length, step),
        key=lambda start: _energies(recording.read(start, step + length), length).max(),
    )
    first, last = max(best - length, 0), min(best + step + 2 * length, recording.length)
    return recording.like([centred(recording.read(first, last - first), length)])


def _energies(wave: Array, length: int) -> Array:
    """The energy of every stretch of this length."""
    energy = np.concatenate([[0], np.cumsum(np.square(wave, dtype=np.float64))])
    return np.asarray(energy[length:] - energy[:-length])


def cropped(wave: Array, length: int, position: float) -> Array:
    """`length` samples from a longer wave. Near 0 and 1, the position gives some silence beyond its ends."""
    padded = np.pad(wave, length // 4)
    return padded[round(position * (len(padded) - length)) :][:length]
