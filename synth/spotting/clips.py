"""Training clips as spectrograms on disk, with the position of the speech in each."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.parallel import thread_map
from synth.training.decoding import READ_BATCH, decode_to_disk
from synth.training.spectrograms import EPSILON, fixed_length, mel_power, peak_normalised

QUIET_FRAMES, SPEECH_QUANTILES = 6, (0.02, 0.5, 0.98)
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
        def decode(clips: list[bytes]) -> Array:
            return peak_normalised(mel_power(fixed_length(clips, window)))

        power = np.asarray(decode_to_disk([(dataset, Rows.of(rows))], decode, None, workers))
        blocks = np.split(power, range(READ_BATCH, len(power), READ_BATCH))
        table = np.concatenate([*thread_map(_speech_frames, blocks, workers)])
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
