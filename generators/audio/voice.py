"""Effects that change who seems to be speaking. Clips keep their length, and their middle stays in place."""

from typing import Annotated

import numpy as np
from pydantic import Field

from synth.loading.transform import Plan

from .backends import Clips, Values
from .effect import ENERGY_FLOOR_AFTER_CUT, TimeDomainEffect
from .formants import move_formants
from .retime import fft_sizes, retime

Semitones = Annotated[float, Field(ge=-24, le=24)]
Ratio = Annotated[float, Field(ge=0.25, le=4)]


class Speed(TimeDomainEffect):
    """Play a clip faster or slower, as a tape does: tempo, pitch and formants move together."""

    energy_floor = ENERGY_FLOOR_AFTER_CUT
    log_uniform, piecewise, sorted_by = ("rate",), True, "rate"

    min_rate: Ratio = 0.9
    """The range of the playback speed, as a multiple of the original."""
    max_rate: Ratio = 1.1

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        return retime(waves, plan["rate"], None, self.min_rate, clips)

    def pace(self, plan: Plan, clips: Clips) -> float:
        size, sizes = fft_sizes(plan["rate"], self.min_rate, clips)
        return float(sizes[0] / size)


class PitchShift(TimeDomainEffect):
    """Shift the pitch, and the formants with it, without changing the tempo."""

    piecewise, sorted_by = True, "semitones"

    min_semitones: Semitones = -4
    """The range of the shift in pitch, in semitones."""
    max_semitones: Semitones = 4

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        return retime(waves, np.exp2(plan["semitones"] / 12), np.ones(len(waves)), 1, clips)


class VoiceChange(PitchShift):
    """Change pitch, vocal-tract length and tempo, each independently of the others."""

    energy_floor = ENERGY_FLOOR_AFTER_CUT
    log_uniform = ("tract", "tempo")

    min_tract: Ratio = 0.87
    """The range of the vocal tract's length, as a multiple of the speaker's. Longer lowers formants."""
    max_tract: Ratio = 1.15
    min_tempo: Ratio = 0.9
    """The range of the tempo, as a multiple of the original."""
    max_tempo: Ratio = 1.2

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        pitch = np.exp2(plan["semitones"] / 12)
        shifted = retime(waves, pitch, plan["tempo"], self.min_tempo, clips)
        return move_formants(shifted, 1 / (plan["tract"] * pitch), clips)

    def pace(self, plan: Plan, clips: Clips) -> float:
        return float(plan["tempo"][0])
