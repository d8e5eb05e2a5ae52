"""Training clips as spectrograms on disk, with the teacher's targets and the position of the speech."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, codes, equals, to_numpy
from synth.data.dataset import Dataset
from synth.data.labels import SILENCE
from synth.data.rows import Rows
from synth.parallel import thread_map
from synth.spotting.background import is_background
from synth.spotting.network import TARGETS
from synth.spotting.teacher import Teacher
from synth.training.decoding import READ_BATCH, decode_to_disk
from synth.training.spectrograms import (
    BANDS,
    EPSILON,
    FRAME,
    HOP,
    RATE,
    fixed_length,
    mel_power,
    peak_normalised,
)

QUIET_FRAMES, SPEECH_QUANTILES = 6, (0.02, 0.5, 0.98)
"""The shares of a clip's sound that lie before the start, the middle and the end of its speech."""
USUAL_LENGTHS = (0.65, 1.35)
"""As multiples of the median of its class. Speech that seems longer or shorter was mistaken for noise."""
SILENCE_WEIGHT, RECORDED_SHARE = 0.15, 0.6
"""Of the other words; and of running sound, the share that is real where there are both kinds."""


@dataclass(frozen=True)
class Clips:
    """Clips of one length. The frame t of a clip has its sample `HOP * t` in the middle."""

    dataset: Dataset
    rows: pa.Table
    frames: Array
    """`[clips * length]`, a memory map with the fields `power` and `target`."""
    length: int

    @classmethod
    def read(
        cls, dataset: Dataset, rows: pa.Table, samples: int, teacher: Teacher | None, workers: int | None
    ) -> "Clips":
        length = samples // HOP
        kind = np.dtype([("power", np.float32, BANDS), ("target", np.float16, TARGETS * bool(teacher))])

        def decode(clips: list[bytes]) -> Array:
            waves, frames = fixed_length(clips, length * HOP), np.empty((len(clips), length), kind)
            frames["power"] = mel_power(np.pad(waves, ((0, 0), (FRAME // 2, 0)), "reflect"))
            frames["target"] = teacher.targets(waves) if teacher else 0
            return frames

        frames = np.asarray(decode_to_disk([(dataset, Rows.of(rows))], decode, None, workers))
        return cls(dataset, rows, frames.ravel(), length)

    def waves(self, numbers: Array) -> Array:
        return fixed_length(self.dataset.read(self.rows.take(numbers)), self.length * HOP)


class Pool:
    """Draws clips in proportion to their weights."""

    def __init__(self, weights: Array) -> None:
        self._edges = np.cumsum(weights)

    def __bool__(self) -> bool:
        return bool(self._edges[-1])

    def draw(self, random: np.random.Generator, count: int) -> Array:
        return np.searchsorted(self._edges[:-1], random.uniform(0, self._edges[-1], count), side="right")


class Words:
    """Clips that each hold one word, or none. Frames are counted from a clip's start."""

    def __init__(self, clips: Clips, labels: list[str], keywords: list[str], workers: int | None) -> None:
        which, names = codes(clips.rows["label"])
        self.clips, self.classes = clips, np.array([labels.index(name) for name in names])[which]
        self.is_keyword = np.isin(names, keywords)[which]
        power = clips.frames["power"].reshape(-1, clips.length, BANDS)
        blocks = np.split(power, range(READ_BATCH, len(power), READ_BATCH))
        marks = np.concatenate([*thread_map(_speech_frames, blocks, workers)])
        self.quiet = marks[:, 3:]
        """`[clips, QUIET_FRAMES]`: frames that hold the clip's background alone."""
        lengths = marks[:, 2] + 1 - marks[:, 0]
        ratios = lengths / np.array([np.median(lengths[which == i]) for i in range(len(names))])[which]
        self.is_located = ~self.is_keyword | ((ratios > USUAL_LENGTHS[0]) & (ratios < USUAL_LENGTHS[1]))
        """False for a keyword that may be anywhere in its clip."""
        self.start = np.where(self.is_located, np.maximum(marks[:, 0] - 2, 0), 0)
        self.end = np.where(self.is_located, np.minimum(marks[:, 2] + 3, clips.length), clips.length)

        weights = to_numpy(clips.rows["weight"])
        weights = weights / np.bincount(which, weights)[which]  # a row's weight counts within its class
        silent = equals(clips.rows["label"], SILENCE)
        self.keywords = Pool(weights * self.is_keyword)
        self.located = Pool(weights * self.is_keyword * self.is_located) or self.keywords
        self.others = Pool(weights * ~self.is_keyword * np.where(silent, SILENCE_WEIGHT, 1))
        self.noises = Pool(weights * silent)


class RunningSound:
    """Clips of talk and music, end to end, so that a piece may start anywhere in a recording."""

    def __init__(
        self, dataset: Dataset, rows: pa.Table, teacher: Teacher | None, workers: int | None
    ) -> None:
        self.clips = Clips.read(
            dataset, rows, round(RATE * pc.min(rows["duration"]).as_py()), teacher, workers
        )
        weights, real = to_numpy(rows["weight"]), is_background(rows).astype(int)
        shares = np.array([1 - RECORDED_SHARE, RECORDED_SHARE])
        self._pool = Pool(weights * shares[real] / np.bincount(real, weights)[real])

    def draw(self, random: np.random.Generator, count: int) -> Array:
        """Positions among the frames."""
        length = self.clips.length
        return np.asarray(self._pool.draw(random, count) * length + random.integers(length, size=count))


def _speech_frames(power: Array) -> Array:
    """For each clip: the start, middle and end of its speech, and then its quietest frames.

    Speech is what stands clear of the clip's background and of its own faint echoes.
    """
    power = peak_normalised(power)
    background = np.quantile(power, 0.25, axis=1, keepdims=True)
    loudness = (np.maximum(power - 8 * background, 0) ** 0.3).sum(2)
    clear = np.maximum(loudness - 0.12 * loudness.max(1, keepdims=True), EPSILON).cumsum(1)
    bounds = [(clear >= share * clear[:, -1:]).argmax(1) for share in SPEECH_QUANTILES]
    return np.column_stack([*bounds, np.argsort(np.sqrt(power).sum(2), axis=1)[:, :QUIET_FRAMES]])
