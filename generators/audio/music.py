"""Generated music, for keyword models that would otherwise never hear a held note."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from synth.data import audio
from synth.data.columns import Array, Columns
from synth.engine.draws import Draws
from synth.engine.generator import Batch, Generator, Rendered

RATE, SECONDS = 16_000, 6
TIMES = np.arange(RATE * SECONDS) / RATE
SCALE = np.array([0, 2, 4, 5, 7, 9, 11])
HARMONICS, TABLE, MOST_NOTES = 40, 2048, 64


class Music(Generator):
    """Make a few bars of random music: plucked, bowed and sung notes, and drums."""

    name = "music"
    libraries = ("scipy",)
    part_size, batch_sizes = 32, {"cpu": 4, "cuda": 4}

    label: str | None = None
    """The clips' label."""

    def labels(self) -> Sequence[str | None]:
        return [self.label]

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        return {
            "beat_s": draws.log_uniform("beat_s", 0.2, 0.7),
            "key_hz": draws.log_uniform("key_hz", 55, 110),
            "instruments": 1 + draws.integers("instruments", 4),
            "drums": draws.chance("drums", 0.4),
        }

    def render(self, batch: Batch) -> Sequence[Rendered]:
        results = []
        for row in batch.rows.to_pylist():
            draws = Draws(np.array([row["seed"]]))
            parts = [
                _instrument(draws.at(i), row["beat_s"], row["key_hz"]) for i in range(row["instruments"])
            ]
            parts += [_drum(draws.child("drums").at(i), row["beat_s"]) for i in range(2 * row["drums"])]
            levels = draws.log_uniform("levels", 0.2, 1, len(parts))[0]
            wave = np.sum([level * part / part.std() for level, part in zip(levels, parts, strict=True)], 0)
            results.append(Rendered(audio.encode(0.5 * wave / np.abs(wave).max(), RATE)))
        return results


def _notes(draws: Draws, beat_s: float, decay_s: float) -> tuple[Array, Array]:
    """At each sample, the number of the note that sounds, and its loudness."""
    lengths = beat_s * 2.0 ** (draws.integers("lengths", 3, MOST_NOTES)[0] - 1)
    starts = np.r_[0, np.cumsum(lengths)]
    note = np.searchsorted(starts, TIMES, side="right") - 1
    since, left = TIMES - starts[note], starts[note + 1] - TIMES
    attack = np.minimum(since / draws.log_uniform("attack_s", 0.003, decay_s / 8 + 0.004), 1)
    accents = draws.uniform("accents", 0.3, 1, MOST_NOTES)[0]
    return note, attack * np.minimum(left / 0.02, 1) * np.exp(-since / decay_s) * accents[note]


def _instrument(draws: Draws, beat_s: float, key_hz: float) -> Array:
    note, loudness = _notes(draws, beat_s, draws.log_uniform("decay_s", 0.1, 3)[0])
    degrees = 7 * draws.integers("octave", 4) + np.cumsum(draws.integers("steps", 7, MOST_NOTES)[0] - 3) % 10
    pitch = key_hz * 2 ** (degrees // 7 + SCALE[degrees % 7] / 12)
    vibrato = 1 + draws.uniform("vibrato", -0.02, 0.02).clip(0) * np.sin(2 * np.pi * 5.5 * TIMES)
    harmonics = np.arange(1, min(HARMONICS, int(RATE / 2 / pitch.max())) + 1)
    timbre = draws.uniform("timbre", shape=len(harmonics))[0] ** 2 / harmonics ** draws.uniform(
        "dull", 0.3, 2
    )
    table = np.fft.irfft(np.r_[0, timbre] * -1j, TABLE)
    return np.asarray(loudness * table[(TABLE * np.cumsum(pitch[note] * vibrato) / RATE).astype(int) % TABLE])


def _drum(draws: Draws, beat_s: float) -> Array:
    octaves = np.log2(np.fft.rfftfreq(len(TIMES), 1 / RATE).clip(20) / draws.log_uniform("hz", 60, 7000))
    noise = np.fft.irfft(np.fft.rfft(draws.uniform("noise", -1, 1, len(TIMES))[0]) * np.exp(-np.abs(octaves)))
    return np.asarray(noise * _notes(draws, beat_s, draws.log_uniform("decay_s", 0.02, 0.2)[0])[1])
