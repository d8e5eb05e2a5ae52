"""The equaliser and the band filters. All have zero phase, so nothing moves in time."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from pydantic import Field, PositiveFloat

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.loading.transform import Plan

from .backends import Backend, Clips, Values
from .effect import Decibels, LinearFilter

LOWEST_BAND_HZ, HIGHEST_BAND_HZ = 100, 8000
NEPERS_PER_DB = np.log(10) / 20


def _octaves(size: int, rate: int) -> Array:
    return np.asarray(np.log2(np.maximum(np.fft.rfftfreq(size, 1 / rate), 1e-3)))


@lru_cache(32)
def _octaves_on(on: Backend, size: int, rate: int) -> Values:
    return on.put(_octaves(size, rate))


@lru_cache(32)
def _band_ramps(on: Backend, size: int, rate: int, bands: int) -> list[tuple[slice, Values]]:
    """The bins between each pair of band centres, and how far each has moved to the upper one."""
    centres = np.linspace(np.log2(LOWEST_BAND_HZ), np.log2(HIGHEST_BAND_HZ), bands)
    place = np.interp(_octaves(size, rate), centres, np.arange(bands))
    edges = [0, *np.searchsorted(place, np.arange(1, bands - 1)), len(place)]
    spans = [slice(*pair) for pair in pairwise(edges)]
    return [(span, on.put(np.sin(np.pi / 2 * (place[span] - band)) ** 2)) for band, span in enumerate(spans)]


class Equalizer(LinearFilter):
    """Apply a random gain to each frequency band, smoothly interpolated, to imitate different microphones."""

    min_gain_db: Decibels = -12
    """The range of each band's gain, in decibels."""
    max_gain_db: Decibels = 12
    bands: int = Field(7, ge=2, le=64)
    """The number of bands, evenly spaced in octaves from 100 Hz to 8 kHz."""

    def draw(self, draws: Draws) -> Plan:
        return {"gains_db": draws.uniform("gains_db", self.min_gain_db, self.max_gain_db, self.bands)}

    def response(self, plan: Plan, clips: Clips, size: int) -> Values:
        on = clips.on
        gains = on.put(plan["gains_db"] * NEPERS_PER_DB)
        curve = on.zeros(len(gains), size // 2 + 1)
        for band, (span, ramp) in enumerate(_band_ramps(on, size, clips.rate, self.bands)):
            low, high = gains[:, band, None], gains[:, band + 1, None]
            curve[:, span] = low + (high - low) * ramp
        return on.xp.exp(curve)


class _Butterworth(LinearFilter):
    rolloff_db: float = Field(24, ge=6, le=96)
    """The filter's roll-off beyond the cutoff, in decibels per octave."""

    def _above(self, hertz: Array, clips: Clips, size: int) -> Values:
        """How many octaves each bin lies above a frequency."""
        return _octaves_on(clips.on, size, clips.rate) - clips.on.column(np.log2(hertz))

    def _falling(self, octaves: Values, clips: Clips) -> Values:
        """-3 dB at zero octaves, and the roll-off from there."""
        xp = clips.on.xp
        return 1 / xp.sqrt(1 + xp.exp((octaves * float(2 * self.rolloff_db * NEPERS_PER_DB)).clip(-60, 60)))


class LowPass(_Butterworth):
    """A Butterworth low-pass filter."""

    log_uniform = ("cutoff_hz",)

    min_cutoff_hz: PositiveFloat = 3000
    """The range of the -3 dB frequency, in hertz."""
    max_cutoff_hz: PositiveFloat = 7500

    def response(self, plan: Plan, clips: Clips, size: int) -> Values:
        return self._falling(self._above(plan["cutoff_hz"], clips, size), clips)


class HighPass(LowPass):
    """A Butterworth high-pass filter."""

    min_cutoff_hz: PositiveFloat = 50
    """The range of the -3 dB frequency, in hertz."""
    max_cutoff_hz: PositiveFloat = 400

    def response(self, plan: Plan, clips: Clips, size: int) -> Values:
        return self._falling(-self._above(plan["cutoff_hz"], clips, size), clips)


class BandPass(_Butterworth):
    """A Butterworth band-pass filter, as on a telephone line."""

    log_uniform = ("center_hz",)

    min_center_hz: PositiveFloat = 700
    """The range of the band's centre, in hertz."""
    max_center_hz: PositiveFloat = 1500
    min_width_octaves: PositiveFloat = 3
    """The range of the band's width between its -3 dB frequencies, in octaves."""
    max_width_octaves: PositiveFloat = 5

    def _outside(self, plan: Plan, clips: Clips, size: int) -> Values:
        """The low-pass prototype's frequency, in octaves, that each bin maps to."""
        on = clips.on
        distance = on.xp.sinh(abs(self._above(plan["center_hz"], clips, size)) * float(np.log(2)))
        edge = on.column(np.sinh(plan["width_octaves"] / 2 * np.log(2)))
        return on.xp.log2(distance / edge + 1e-9)

    def response(self, plan: Plan, clips: Clips, size: int) -> Values:
        return self._falling(self._outside(plan, clips, size), clips)


class BandStop(BandPass):
    """A Butterworth band-stop filter."""

    min_center_hz: PositiveFloat = 200
    """The range of the band's centre, in hertz."""
    max_center_hz: PositiveFloat = 4000
    min_width_octaves: PositiveFloat = 0.2
    """The range of the band's width between its -3 dB frequencies, in octaves."""
    max_width_octaves: PositiveFloat = 0.7

    def response(self, plan: Plan, clips: Clips, size: int) -> Values:
        return self._falling(-self._outside(plan, clips, size), clips)


class Prevoicing(_Butterworth):
    """Add a low hum just before the speech starts, as many speakers make before b, d and g."""

    min_lead_s: float = Field(0.03, ge=0, le=0.5)
    """The range of how early the hum starts, in seconds."""
    max_lead_s: float = Field(0.12, ge=0, le=0.5)
    min_gain_db: Decibels = -22
    """The range of the hum's level relative to the clip's low frequencies, in decibels."""
    max_gain_db: Decibels = -6
    cutoff_hz: PositiveFloat = 250
    """The hum is a copy of the clip, low-pass filtered at this frequency in hertz."""

    def tail(self, clips: Clips) -> int:
        return round(self.max_lead_s * clips.rate)

    def response(self, plan: Plan, clips: Clips, size: int) -> Values:
        """The clip, plus an early copy of its lowest harmonics."""
        on, hertz = clips.on, np.fft.rfftfreq(size, 1 / clips.rate)
        low = hertz[hertz < 4 * self.cutoff_hz]
        early = np.exp(2j * np.pi * low * plan["lead_s"][:, None] + plan["gain_db"][:, None] * NEPERS_PER_DB)
        response = on.zeros(len(early), len(hertz), dtype=on.xp.complex64) + 1
        falling = self._falling(self._above(np.array([self.cutoff_hz]), clips, size), clips)
        response[:, : len(low)] += on.put(early.astype(np.complex64)) * falling[:, : len(low)]
        return response
