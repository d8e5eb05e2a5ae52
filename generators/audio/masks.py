"""SpecAugment's time and frequency masks."""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.fft import next_fast_len

from synth.engine.draws import Draws
from synth.loading.transform import Plan

from .backends import Backend, Clips, Values, backend_for
from .effect import TimeDomainEffect, Waves


class SpecAugment(TimeDomainEffect):
    """Mask random time spans and mel frequency bands of a waveform. For spectrograms, call `mask`."""

    piecewise = True

    time_masks: int = Field(2, ge=0, le=64)
    """The number of time masks."""
    frequency_masks: int = Field(2, ge=0, le=64)
    """The number of frequency masks."""
    max_time_share: float = Field(0.08, ge=0, le=1)
    """The widest time mask, as a share of the clip."""
    max_frequency_share: float = Field(0.12, ge=0, le=1)
    """The widest frequency mask, as a share of the mel scale."""

    def draw(self, draws: Draws) -> Plan:
        plan: Plan = {}
        for axis in ("time", "frequency"):
            count, widest = getattr(self, f"{axis}_masks"), getattr(self, f"max_{axis}_share")
            widths = draws.uniform(f"{axis}_widths", 0, widest, count)
            starts = draws.uniform(f"{axis}_starts", 0, 1 - widths, count)
            plan |= {f"{axis}_starts": starts, f"{axis}_ends": starts + widths}
        return plan

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        on, size = clips.on, next_fast_len(clips.length + clips.rate // 8, real=True)
        mels = np.log1p(np.fft.rfftfreq(size, 1 / clips.rate) / 700)
        spectra = on.fft.rfft(waves, size) * ~_masked(on, plan, "frequency", mels / mels[-1])
        start, whole_length = clips.place
        times = np.arange(start, start + clips.length) / whole_length
        return on.fft.irfft(spectra, size)[:, : clips.length] * ~_masked(on, plan, "time", times)

    def mask(self, spectrograms: Waves, value: float = 0.0) -> Waves:
        """Mask spectrograms, with a fresh draw for each.

        Args:
            spectrograms: A tensor `[N, ..., frequency, time]`.
            value: What the masked cells are set to.
        """
        import torch

        given: Any = spectrograms
        on, draws = backend_for(str(given.device)), Draws.from_torch(len(given))
        plan, (bins, frames) = self.draw(draws), given.shape[-2:]
        hidden = _masked(on, plan, "frequency", (np.arange(bins) + 0.5) / bins)[:, :, None]
        hidden = hidden | _masked(on, plan, "time", (np.arange(frames) + 0.5) / frames)[:, None]
        hidden = hidden & on.put(draws.chance("p", self.p))[:, None, None]
        hidden = hidden.reshape(len(given), *[1] * (given.ndim - 3), bins, frames)
        masked: Waves = given.masked_fill(torch.as_tensor(hidden), value)
        return masked


def _masked(on: Backend, plan: Plan, axis: str, places: Any) -> Values:
    starts, ends = (on.put(plan[f"{axis}_{edge}"])[..., None] for edge in ("starts", "ends"))
    places = on.put(places)
    return ((starts <= places) & (places < ends)).any(1)
