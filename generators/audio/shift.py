"""Moving a clip in time."""

from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.loading.transform import Plan

from .backends import Clips, Values
from .effect import ENERGY_FLOOR_AFTER_CUT, TimeDomainEffect
from .recording import Recording

AUDIBLE = 0.03
"""The share of a clip's peak above which `keep` protects it."""
MARGIN_S = 0.04


class Shift(TimeDomainEffect):
    """Move a clip earlier or later."""

    energy_floor = ENERGY_FLOOR_AFTER_CUT

    min_shift_s: float = -0.1
    """The range of the shift, in seconds. A negative one moves the sound earlier."""
    max_shift_s: float = 0.1
    edges: Literal["drop", "wrap", "keep"] = "drop"
    """What happens to sound that is shifted past the clip's ends: `drop` cuts it off, `wrap` moves it to the
    other end, and `keep` limits the shift so that nothing is cut off."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        """A clip that could be moved out altogether moves by half its length at most."""
        plan = super().plan(draws, sizes)
        if self.edges == "drop" and self.min_shift_s <= 0 <= self.max_shift_s:
            widest = max(-self.min_shift_s, self.max_shift_s)
            plan["shift_s"] *= np.where(sizes > widest, 1, sizes / (2 * widest or 1))
        return plan

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        on, length = clips.on, clips.length
        shifts = np.rint(plan["shift_s"] * clips.rate).astype(np.int64)
        if self.edges == "wrap":
            return on.roll(waves, -shifts % length)
        if self.edges == "keep":
            first, last = audible_span(waves, clips)
            shifts = _limited(shifts, first, length - last, clips.rate)
        return on.cut(waves, -shifts.clip(-length, length), length)

    def process_long(self, recording: Recording, plan: Plan) -> Recording:
        length, shift = recording.length, round(float(plan["shift_s"][0]) * recording.rate)
        if self.edges == "wrap":
            start = -shift % length
            return recording.like(chain(recording.blocks(start), recording.blocks(0, start)))
        if self.edges == "keep" and recording.peak:
            first, last, place = length, 0, 0
            for block in recording.blocks():
                if len(audible := np.flatnonzero(abs(block) > AUDIBLE * recording.peak)):
                    first, last = min(first, place + audible[0]), place + audible[-1]
                place += len(block)
            shift = int(_limited(shift, first, length - last, recording.rate))
        shift = min(max(shift, -length), length)
        return recording.like(recording.blocks(-shift, length - shift))


def audible_span(waves: Values, clips: Clips) -> tuple[Array, Array]:
    """The first and the last sample of each clip that can be heard beside its peak."""
    on, length = clips.on, clips.length
    audible, ramp = abs(waves) > AUDIBLE * on.peak(waves), on.put(np.arange(length, dtype=np.float32))
    first = length - on.get(on.xp.amax(audible * (length - ramp), -1)).astype(np.int64)
    return first, on.get(on.xp.amax(audible * ramp, -1)).astype(np.int64)


def _limited(shifts: ArrayLike, before: ArrayLike, after: ArrayLike, rate: int) -> Array:
    """Shifts that cut nothing off, given the number of quiet samples before and after the sound."""
    margin = round(MARGIN_S * rate)
    earliest, latest = np.subtract(margin, before), np.subtract(after, margin)
    return np.asarray(np.clip(shifts, np.minimum(earliest, 0), np.maximum(latest, 0)))
