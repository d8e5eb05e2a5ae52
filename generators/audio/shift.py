"""Moving a clip in time."""

from typing import Literal

import numpy as np

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.loading.transform import Plan

from .backends import Clips, Values
from .effect import ENERGY_FLOOR_AFTER_CUT, TimeDomainEffect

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
    """What leaves the clip is dropped or wraps around; `keep` moves less instead, so no sound is cut off."""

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
            audible = abs(waves) > AUDIBLE * on.peak(waves)
            ramp, margin = on.put(np.arange(length, dtype=np.float32)), round(MARGIN_S * clips.rate)
            last = on.get(on.xp.amax(audible * ramp, -1)).astype(np.int64)
            first = length - on.get(on.xp.amax(audible * (length - ramp), -1)).astype(np.int64)
            shifts = shifts.clip(np.minimum(margin - first, 0), np.maximum(length - margin - last, 0))
        return on.cut(waves, -shifts.clip(-length, length), length)
