"""Background noise at a true signal-to-noise ratio."""

from functools import lru_cache

import numpy as np

from synth.data.audio import BLOCK
from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.loading.transform import Plan

from .backends import NUMPY, SILENT, Backend, Clips, Values, amplitude
from .banks import Bank, SoundBankEffect
from .effect import Decibels, TimeDomainEffect

FRAME_S, QUIETEST_DB = 0.05, -50
MAX_SAMPLES_ON_DEVICE = 1 << 28


class BackgroundNoise(SoundBankEffect, TimeDomainEffect):
    """Add background noise from your recordings, or else generated coloured noise, hum and babble."""

    generator, generated, sound_key = "noise", 60, "noise"
    energy_floor, piecewise = 0, True

    min_snr_db: Decibels = 5
    """The range of the signal-to-noise ratio in decibels, measured over the whole clip."""
    max_snr_db: Decibels = 30
    silence_rms_db: Decibels | None = None
    """Give a silent clip the noise of one at this level, in decibels of full scale. By default, none."""

    @staticmethod
    def preprocess(sound: Array, rate: int) -> Array:
        """Without its offset and its silent stretches, so that any part of it can reach any ratio."""
        frame = max(1, min(len(sound), round(FRAME_S * rate)))
        frames = sound[: len(sound) // frame * frame].reshape(-1, frame)
        levels = np.concatenate([some.std(1) for some in np.array_split(frames, len(sound) // BLOCK + 1)])
        kept = frames[levels > max(levels.max(initial=0) * amplitude(QUIETEST_DB), 1e-6)].ravel()
        kept -= kept.mean() if len(kept) else 0
        return np.asarray(kept)

    def draw(self, draws: Draws) -> Plan:
        snr_db = draws.uniform("snr_db", self.min_snr_db, self.max_snr_db)
        return super().draw(draws) | {"position": draws.uniform("position"), "snr_db": snr_db}

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        on = clips.on
        noise, level = _stretches(self.bank(clips.rate), plan, clips), clips.rms(waves)
        if self.silence_rms_db is not None:
            level = on.xp.where(level > SILENT, level, float(amplitude(self.silence_rms_db)))
        noise *= on.ratio(level * on.column(amplitude(-plan["snr_db"])), on.rms(noise))
        noise += waves
        return noise


def _stretches(bank: Bank, plan: Plan, clips: Clips) -> Values:
    """A clip's length of each drawn noise. One that is too short loops."""
    on = clips.on if len(bank.samples) <= MAX_SAMPLES_ON_DEVICE else NUMPY
    samples, chosen = _samples_on(bank, on), bank.find(plan["noise"])
    starts, lengths = bank.starts[chosen], np.maximum(bank.lengths[chosen], 1)
    start, whole_length = clips.place
    loops = lengths < whole_length
    offsets = (plan["position"] * np.where(loops, lengths, lengths - whole_length + 1)).astype(np.int64)
    offsets += start
    loops |= (offsets < 0) | (offsets + clips.length > lengths)  # a piece's margins may pass the noise's ends
    if loops.all():
        noise = on.zeros(len(chosen), clips.length)
    else:
        noise = on.windows(samples, clips.length)[on.put(np.where(loops, 0, starts + offsets))]
    if loops.any():
        steps = (on.column(offsets[loops]) + on.arange(clips.length)) % on.column(lengths[loops])
        noise[on.put(np.flatnonzero(loops))] = samples[on.column(starts[loops]) + steps]
    return clips.on.put(noise)


@lru_cache(4)
def _samples_on(bank: Bank, on: Backend) -> Values:
    return on.put(bank.samples)
