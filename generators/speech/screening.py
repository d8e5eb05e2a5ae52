"""Trimming an utterance, and finding those that failed."""

import numpy as np

from synth.data.columns import Array

FRAME_S, MARGIN_FRAMES, SOUND_DB = 0.01, 2, -42
MIN_PEAK, MIN_SECONDS = 0.005, 0.12
CUT_OFF_DB = -18
"""An utterance whose last frame is this close to its loudest ended in mid-sound."""


def screen(wave: Array, rate: int, longest_s: float) -> tuple[Array, str | None]:
    """The utterance without the silence around it, and the reason to reject it if there is one."""
    frame = round(FRAME_S * rate)
    if len(wave) < frame or not np.isfinite(wave).all() or np.abs(wave).max() < MIN_PEAK:
        return wave[:0], "empty: the voice made no sound"
    power = np.square(wave[len(wave) % frame :]).reshape(-1, frame).mean(1) + 1e-12
    decibels = 10 * np.log10(power / power.max())
    first, last = np.flatnonzero(decibels > SOUND_DB)[[0, -1]]
    start, end = max(first - MARGIN_FRAMES, 0), last + 1 + MARGIN_FRAMES
    trimmed = wave[len(wave) % frame :][start * frame : end * frame].copy()
    fade = np.linspace(0, 1, frame // 2, dtype=np.float32)
    trimmed[: len(fade)] *= fade
    trimmed[-len(fade) :] *= fade[::-1]
    if (last + 1 - first) * FRAME_S < MIN_SECONDS:
        return trimmed, "empty: too short to be speech"
    if decibels[-1] > CUT_OFF_DB:
        return trimmed, "cut off: it ends in mid-sound"
    if len(trimmed) > longest_s * rate:
        return trimmed, "overlong: too long for its text or for the clip"
    return trimmed, None


def difference(first: Array, second: Array, rate: int) -> float:
    """The mean absolute difference of two trimmed utterances, where they match best.

    Another device may keep or trim a frame that is as quiet as `SOUND_DB`, so one may be frames longer.
    """
    (short, long), frame = sorted((first, second), key=len), round(FRAME_S * rate)
    extra = len(long) - len(short)
    shifted = (np.pad(short, (start, extra - start)) for start in range(0, extra + 1, frame))
    return min(float(np.abs(long - each).mean()) for each in shifted)
