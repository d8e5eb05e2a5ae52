"""Effects on loudness, and the distortion that comes of too much."""

import numpy as np
from pydantic import Field

from synth.engine.draws import Draws
from synth.loading.transform import Plan

from .backends import Clips, Values, amplitude
from .effect import Decibels, TimeDomainEffect

FRAME_S, FRAMES_A_KNOT, QUIETEST = 0.01, 7, 0.003


class Gain(TimeDomainEffect):
    """Turn a clip up or down."""

    energy_floor, piecewise = 0, True

    min_gain_db: Decibels = -12
    """The range of the gain, in decibels."""
    max_gain_db: Decibels = 12

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        return waves * clips.on.column(amplitude(plan["gain_db"]))


class Level(TimeDomainEffect):
    """Bring a clip to a drawn RMS level, whatever it had. Silence stays silent."""

    energy_floor, piecewise = 0, True

    min_rms_db: Decibels = -35
    """The range of the RMS level, in decibels of full scale."""
    max_rms_db: Decibels = -20

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        on = clips.on
        return waves * on.ratio(on.column(amplitude(plan["rms_db"])), clips.rms(waves))


class Distortion(TimeDomainEffect):
    """Saturate softly (tanh), keeping the RMS level."""

    energy_floor, piecewise = 0, True

    min_drive_db: Decibels = 0
    """The range of the gain before the tanh, in decibels. At 0, the clip's peak reaches tanh(1)."""
    max_drive_db: Decibels = 15

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        on = clips.on
        bent = on.xp.tanh(waves * on.ratio(on.column(amplitude(plan["drive_db"])), clips.peak(waves)))
        return bent * on.ratio(on.rms(waves), on.rms(bent))


class Clipping(TimeDomainEffect):
    """Cut off the peaks, as an overloaded input does."""

    energy_floor, piecewise = 0, True

    min_depth_db: float = Field(0, ge=0, le=120)
    """The range of the threshold, in decibels below the clip's peak."""
    max_depth_db: float = Field(9, ge=0, le=120)

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        limit = clips.peak(waves) * clips.on.column(amplitude(-plan["depth_db"]))
        return waves.clip(-limit, limit)


class Dynamics(TimeDomainEffect):
    """Vary the loudness within a clip, with dynamic range compression or expansion and a drifting gain."""

    energy_floor, piecewise, log_uniform = 0, True, ("ratio",)

    min_ratio: float = Field(0.8, ge=0.25, le=4)
    """The range of the expansion ratio, which multiplies each frame's distance in decibels from the loudest
    one. Below 1 compresses, and above 1 expands."""
    max_ratio: float = Field(1.6, ge=0.25, le=4)
    wander_db: float = Field(6, ge=0, le=40)
    """The most that the gain drifts either way, in decibels. It changes direction every 70 ms."""

    def draw(self, draws: Draws) -> Plan:
        return super().draw(draws) | {"wander_seed": draws.child("wander").seeds}

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        on, hop = clips.on, max(1, round(FRAME_S * clips.rate))
        frames = -(-clips.length // hop)
        padded = on.pad(waves, hop, (frames + 1) * hop - clips.length)
        levels = on.rms(on.windows(padded, 2 * hop)[:, ::hop])[..., 0]
        below = on.xp.log((levels * on.ratio(1, on.peak(levels))).clip(QUIETEST, None))
        draws = Draws(plan["wander_seed"])
        draws = draws.at(clips.whole.start) if clips.whole else draws
        knots = draws.uniform("gain", -1, 1, frames // FRAMES_A_KNOT + 2)
        before, share = np.divmod(np.arange(frames + 1), FRAMES_A_KNOT)
        wander = knots[:, before] + (knots[:, before + 1] - knots[:, before]) * share / FRAMES_A_KNOT
        gains = on.xp.exp(below * on.column(plan["ratio"] - 1)) * on.put(amplitude(wander * self.wander_db))
        start, end = gains[:, :-1, None], gains[:, 1:, None]
        smooth = start + (end - start) * on.put(np.arange(hop) / hop)
        return waves * smooth.reshape(len(waves), -1)[:, : clips.length]
