"""Bringing a recording to one channel, with full scale at 1, without losing its sound."""

import math
from collections.abc import Iterable

import numpy as np

from synth.data.columns import Array

DEAD = 1e-5
"""A channel with less than this share of the loudest one's power is left out."""
OPPOSED = -0.4
"""A channel whose correlation with a louder one is below this is inverted."""
LOUDEST_FLOAT = 8
INTEGER_SCALES = {2**7: 2**7, 2**17: 2**15, 2**25: 2**23, math.inf: 2**31}
"""For floats that peak above `LOUDEST_FLOAT`: the highest peak that is taken for each full scale."""
FLOATS, NARROW_INTEGERS = ("FLOAT", "DOUBLE", None), ("PCM_U8", "PCM_S8", "PCM_16", "PCM_24")
CLICKS = 0.01
"""If a smaller share of the samples passes full scale, they are clicks in an ordinary recording."""
UNSHIFTED = 2**-16
"""The full scale of 16-bit values that were saved as 32-bit integers."""


def channel_weights(blocks: Iterable[Array], subtype: str | None) -> Array | None:
    """What to multiply each channel by before adding them up. None where their plain mean is right."""
    count, peak, sums, products = 0, 0.0, np.zeros(1), np.zeros((1, 1))
    sounding = over = 0
    for block in blocks:
        if block.shape[1] == 1 and subtype in NARROW_INTEGERS:
            return None
        if subtype in FLOATS:
            sounding += int(np.count_nonzero(block))
            over += int(np.count_nonzero(np.abs(block) > 1))
        count, peak = count + len(block), max(peak, float(block.max()), -float(block.min()))
        for start in range(0, len(block) if block.shape[1] > 1 else 0, 1 << 16):
            channels = np.ascontiguousarray(block[start : start + (1 << 16)].T, np.float64)
            sums, products = sums + channels.sum(1), products + channels @ channels.T
    signs = _signs(products - np.outer(sums, sums) / count) if len(sums) > 1 else np.ones(1)
    scale = 1 if 0 < over < CLICKS * sounding else _full_scale(peak, subtype)
    if scale == 1 and (signs == 1).all():
        return None
    return np.asarray(signs / (np.count_nonzero(signs) * scale), np.float32)


def mixed(block: Array, weights: Array | None) -> Array:
    if weights is not None:
        return np.asarray((block * weights).sum(1))
    return block[:, 0] if block.shape[1] == 1 else np.asarray(block.mean(1))


def _signs(covariance: Array) -> Array:
    """1 for a channel to keep, -1 for one to invert, and 0 for a dead one."""
    power = covariance.diagonal()
    if not power.max() > 0:
        return np.ones(len(power))
    signs, louder = np.zeros(len(power)), list[int]()
    for channel in np.argsort(-power, kind="stable"):
        if power[channel] < DEAD * power.max():
            break
        correlations = signs[louder] * covariance[channel, louder] / np.sqrt(power[channel] * power[louder])
        signs[channel] = -1 if max(correlations, key=abs, default=0) < OPPOSED else 1
        louder.append(channel)
    # The first live channel keeps its sign, however rounding ranks two of equal power.
    return np.asarray(signs * signs[min(louder)])


def _full_scale(peak: float, subtype: str | None) -> float:
    if subtype == "PCM_32" and 0 < peak <= UNSHIFTED:
        return UNSHIFTED
    if peak <= LOUDEST_FLOAT:
        return 1
    return max(peak, next(scale for highest, scale in INTEGER_SCALES.items() if peak <= highest))
