"""Training clips as spectrograms on disk, with the position of the speech in each."""

import tempfile
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import pyarrow as pa

from synth import progress
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.storage import cache_folder
from synth.engine.executor import torch_map
from synth.training.spectrograms import (
    BANDS,
    EPSILON,
    fixed_length,
    frames_in,
    mel_power,
    peak_normalised,
)

READ_BATCH, QUIET_FRAMES = 64, 6
SPEECH_QUANTILES = (0.02, 0.5, 0.98)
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
            waves = fixed_length(dataset.read(rows.slice(first, READ_BATCH)), window)
            power[first : first + READ_BATCH] = block = peak_normalised(mel_power(waves))
            return _speech_frames(block)

        found = []
        with progress.bar("features", len(rows)) as advance:
            for frames in torch_map(fill, range(0, len(rows), READ_BATCH), workers):
                found.append(frames)
                advance(len(frames))
        table = np.concatenate(found)
        return cls(power, table[:, 0], table[:, 1], table[:, 2] + 1, table[:, 3:])


def _speech_frames(power: Array) -> Array:
    """For each clip: the start, middle and end of its speech, and then its quietest frames.

    Speech is what stands clear of the clip's background and of its own faint echoes.
    """
    background = np.quantile(power, 0.25, axis=1, keepdims=True)
    loudness = (np.maximum(power - 8 * background, 0) ** 0.3).sum(2)
    clear = np.maximum(loudness - 0.12 * loudness.max(1, keepdims=True), EPSILON).cumsum(1)
    bounds = [(clear >= share * clear[:, -1:]).argmax(1) for share in SPEECH_QUANTILES]
    return np.column_stack([*bounds, np.argsort(np.sqrt(power).sum(2), axis=1)[:, :QUIET_FRAMES]])
