"""Telephone lines."""

import io

import numpy as np
import soundfile
from pydantic import Field

from synth.data import audio
from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.loading.transform import Plan

from .backends import Clips, Values, amplitude
from .effect import TimeDomainEffect

LINE_RATE = 8000
CODECS = ("ULAW", "GSM610", "G721_32")
"""G.711, GSM full rate and G.721, by libsndfile's names."""


class Telephone(TimeDomainEffect):
    """Pass a clip through an 8 kHz telephone codec (G.711, GSM or G.721). Put it after BackgroundNoise."""

    min_peak_db: float = Field(-20, ge=-60, le=-3)
    """The range of the peak level going into the codec, in dBFS. The clip's level is restored afterwards."""
    max_peak_db: float = Field(-6, ge=-60, le=-3)

    def draw(self, draws: Draws) -> Plan:
        return super().draw(draws) | {"codec": draws.integers("codec", len(CODECS))}

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        results = np.zeros((len(waves), clips.length), np.float32)
        drawn = plan["codec"].tolist(), amplitude(plan["peak_db"]).tolist()
        for result, wave, codec, peak in zip(results, clips.on.get(waves), *drawn, strict=True):
            sent = _coded(audio.resample(wave, clips.rate, LINE_RATE), CODECS[codec], peak)
            received = audio.resample(sent, LINE_RATE, clips.rate)[: clips.length]
            result[: len(received)] = received
        return clips.on.put(results)


def _coded(wave: Array, codec: str, peak: float) -> Array:
    if not wave.any():
        return wave
    gain, file = peak / np.abs(wave).max(), io.BytesIO()
    soundfile.write(file, wave * gain, LINE_RATE, codec, format="WAV")
    file.seek(0)
    return np.asarray(soundfile.read(file, len(wave), dtype="float32")[0] / gain)
