"""Training clips as spectrograms on disk, with where the speech lies in each."""

import tempfile
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import pyarrow as pa

from synth import progress
from synth.data import audio
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.parts import read_all_media
from synth.data.storage import cache_folder
from synth.engine.executor import torch_map
from synth.spotting.detector import RATE
from synth.spotting.features import BANDS, TINY, frames_in, mel_power, relative
from synth.training.spectrograms import around_loudest

AT_ONCE, QUIET_FRAMES = 64, 6
MARKS = (0.02, 0.5, 0.98)
"""The shares of a clip's sound that lie before the start, the middle and the end of its speech."""


@dataclass(frozen=True)
class TrainingClips:
    power: Array
    """`[clips, frames, BANDS]`, each with a peak of one."""
    start: Array
    middle: Array
    end: Array
    quiet: Array
    """`[clips, QUIET_FRAMES]`: frames that hold the clip's background alone."""

    @classmethod
    def read(cls, dataset: Dataset, rows: pa.Table, window: int, workers: int | None) -> "TrainingClips":
        shape = len(rows), frames_in(window), BANDS
        with tempfile.TemporaryFile(dir=cache_folder("features")) as file:
            # Claim the space now: a mapped write to a full disk kills the process.
            file.writelines(repeat(bytes(4 * shape[1] * BANDS), len(rows)))
            file.flush()
            power = np.asarray(np.memmap(file, np.float32, "r+", shape=shape))

        def fill(first: int) -> Array:
            waves = fitted(dataset, rows.slice(first, AT_ONCE), window)
            power[first : first + AT_ONCE] = block = relative(mel_power(waves))
            return _landmarks(block)

        found = []
        with progress.bar("features", len(rows)) as advance:
            for landmarks in torch_map(fill, range(0, len(rows), AT_ONCE), workers):
                found.append(landmarks)
                advance(len(landmarks))
        table = np.concatenate(found)
        return cls(power, table[:, 0], table[:, 1], table[:, 2] + 1, table[:, 3:])


def fitted(dataset: Dataset, rows: pa.Table, window: int) -> Array:
    """`[rows, window]`: each clip's samples, padded or cut around its loudest part."""
    stored = read_all_media(dataset.home, rows)
    return np.stack([around_loudest(audio.decode(clip, RATE), window).copy() for clip in stored])


def _landmarks(power: Array) -> Array:
    """Sound counts where it stands clear of the clip's background, and of its own faint echoes."""
    background = np.quantile(power, 0.25, axis=1, keepdims=True)
    loudness = (np.maximum(power - 8 * background, 0) ** 0.3).sum(2)
    clear = np.maximum(loudness - 0.12 * loudness.max(1, keepdims=True), TINY).cumsum(1)
    marks = [(clear >= share * clear[:, -1:]).argmax(1) for share in MARKS]
    return np.column_stack([*marks, np.argsort(np.sqrt(power).sum(2), axis=1)[:, :QUIET_FRAMES]])
