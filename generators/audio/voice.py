"""Effects that change who seems to be speaking. Clips keep their length, and their middle stays in place."""

from typing import Annotated

import numpy as np
from pydantic import Field

from synth.engine.draws import Draws
from synth.loading.transform import Plan

from .backends import Clips, Values
from .effect import LEAST_AFTER_A_CUT, TimeDomainEffect
from .formants import move_formants
from .retime import retime

Semitones = Annotated[float, Field(ge=-24, le=24)]
Ratio = Annotated[float, Field(ge=0.25, le=4)]


class Speed(TimeDomainEffect):
    """Play a clip faster or slower, as a tape does: tempo, pitch and formants move together."""

    least_kept = LEAST_AFTER_A_CUT

    min_rate: Ratio = 0.9
    max_rate: Ratio = 1.1

    def draw(self, draws: Draws) -> Plan:
        return self.log_uniform(draws, "rate")

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        return retime(waves, plan["rate"], None, self.min_rate, clips)


class PitchShift(TimeDomainEffect):
    """Move pitch and formants together, at the same tempo."""

    min_semitones: Semitones = -4
    max_semitones: Semitones = 4

    def draw(self, draws: Draws) -> Plan:
        return self.uniform(draws, "semitones")

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        return retime(waves, np.exp2(plan["semitones"] / 12), np.ones(len(waves)), 1, clips)


class VoiceChange(PitchShift):
    """Change pitch, vocal-tract length and tempo, each independently of the others."""

    least_kept = LEAST_AFTER_A_CUT

    min_tract: Ratio = 0.87
    """The vocal tract's length as a multiple of the speaker's own. Longer means lower formants."""
    max_tract: Ratio = 1.15
    min_tempo: Ratio = 0.9
    max_tempo: Ratio = 1.2

    def draw(self, draws: Draws) -> Plan:
        return super().draw(draws) | self.log_uniform(draws, "tract", "tempo")

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        pitch = np.exp2(plan["semitones"] / 12)
        shifted = retime(waves, pitch, plan["tempo"], self.min_tempo, clips)
        return move_formants(shifted, 1 / (plan["tract"] * pitch), clips)
