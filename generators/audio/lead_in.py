"""Talk that runs up to a word."""

import numpy as np
from pydantic import Field

from synth.engine.draws import Draws
from synth.loading.transform import Plan

from .backends import Clips, Values
from .background import BackgroundNoise
from .effect import Decibels
from .shift import audible_span

FADE_S = 0.03


class LeadIn(BackgroundNoise):
    """Fill the silence before a word with other speech, so that the word seems to end a sentence.

    Give it recordings of speech as `source`, and put it before Reverb and BackgroundNoise.
    """

    piecewise = False

    min_snr_db: Decibels = -6
    """The range of the clip's level relative to the added speech, in decibels."""
    max_snr_db: Decibels = 6
    min_gap_s: float = Field(0.02, ge=0)
    """The range of the pause between the added speech and the word, in seconds."""
    max_gap_s: float = Field(0.15, ge=0)

    def draw(self, draws: Draws) -> Plan:
        return super().draw(draws) | {"gap_s": draws.uniform("gap_s", self.min_gap_s, self.max_gap_s)}

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        on = clips.on
        ends = audible_span(waves, clips)[0] / clips.rate - plan["gap_s"]
        gate = ((ends[:, None] - np.arange(clips.length) / clips.rate) / FADE_S).clip(0, 1)
        return waves + (super().process(waves, plan, clips) - waves) * on.put(gate.astype(np.float32))
