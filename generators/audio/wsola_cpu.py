"""WSOLA's search for splices, compiled for the CPU. It picks the same ones as the GPU's code in `retime`."""

import numba
import numpy as np
from numba import float32, uint64

from synth.data.columns import Array

from .backends import SILENT

LOUDEST = 127


@numba.njit(cache=True, nogil=True, error_model="numpy")
def best_starts(coarse: Array, earliest: Array, hop: int, search: int) -> Array:
    starts, candidates = earliest + search, 2 * search + 1
    region, continuation = np.empty(hop + 2 * search, np.float32), np.empty(hop, np.float32)
    match, energy = np.empty(candidates, np.float32), np.empty(candidates, np.float32)
    for row in range(len(coarse)):
        for frame in range(1, starts.shape[1]):
            _round(coarse[row, earliest[row, frame] :], region)
            _round(coarse[row, starts[row, frame - 1] + hop :], continuation)
            _correlate(region, continuation, match, energy)
            for lag in range(candidates):
                match[lag] /= np.sqrt(energy[lag] + float32(1))
            best = 0
            for lag in range(candidates):
                if match[lag] > match[best]:
                    best = lag
            starts[row, frame] = earliest[row, frame] + best
    return starts


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _round(samples: Array, rounded: Array) -> None:
    bits, highest = samples[: len(rounded)].view(np.int32), np.int32(0)
    for i in range(len(bits)):  # floats without their signs are ordered as their bits are, which vectorises
        highest = max(highest, np.int32(bits[i] & 0x7FFFFFFF))
    peak = np.int32(highest).view(np.float32)
    gain = float32(LOUDEST) / peak if peak > float32(SILENT) else float32(0)
    for i in range(len(rounded)):
        rounded[i] = np.rint(samples[i] * gain)


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _correlate(region: Array, continuation: Array, match: Array, energy: Array) -> None:
    """The values are small integers, so their sums are exact in any order."""
    hop, total = uint64(len(continuation)), float32(0)
    for i in range(hop):
        total += region[i] * region[i]
    energy[0] = total
    for lag in range(uint64(len(match) - 1)):
        total += region[lag + hop] * region[lag + hop] - region[lag] * region[lag]
        energy[lag + uint64(1)] = total
    for lag in range(uint64(len(match))):
        total = float32(0)
        for i in range(hop):
            total += region[lag + i] * continuation[i]
        match[lag] = total
