"""A dataset's background clips as running sound: to train on, and to count false alarms in."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth import progress
from synth.data import audio
from synth.data.columns import Array, among, codes, equals, rank_within, to_numpy
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.labels import UNKNOWN
from synth.parallel import thread_map
from synth.spotting.detector import KeywordDetector
from synth.training.spectrograms import RATE

GENERATOR, CROP = "background", "crop_position"
HELD_OUT, MOST_HELD_OUT = 0.25, 0.4
CLIPS_AT_ONCE = 20


def is_background(rows: pa.Table) -> Array:
    return np.asarray(equals(rows["generator"], GENERATOR) & equals(rows["label"], UNKNOWN))


def is_talk(rows: pa.Table) -> Array:
    """Which rows are synthetic running sound: negatives that were cut at random from something longer."""
    if CROP not in rows.column_names:
        return np.zeros(len(rows), bool)
    return np.asarray(to_numpy(rows[CROP].is_valid()) & equals(rows["label"], UNKNOWN))


def hours_in(rows: pa.Table) -> float:
    return float(pc.sum(rows["duration"]).as_py() or 0) / 3600


def _recordings(rows: pa.Table) -> Array:
    return codes(pc.list_element(rows["parents"], 0))[0]


@dataclass(frozen=True)
class BackgroundSplit:
    """Background clips, each recording's in the order in which they were cut."""

    training: pa.Table
    held_out: pa.Table

    @classmethod
    def of(cls, rows: pa.Table, seed: int) -> "BackgroundSplit":
        """About a quarter is held out: whole groups or, if they are too few, each recording's end."""
        if not len(rows):
            return cls(rows, rows)
        rows = rows.take(np.lexsort((to_numpy(rows["index"]), _recordings(rows))))
        groups, names = codes(rows["group"])
        shares, chosen = np.bincount(groups) / len(rows), np.zeros(len(names), bool)
        taken = 0.0
        for group in np.argsort([digest(seed, name) for name in names]):
            if taken < HELD_OUT and taken + shares[group] <= MOST_HELD_OUT:
                chosen[group], taken = True, taken + shares[group]
        aside = chosen[groups]
        if taken < HELD_OUT / 2:
            recordings = _recordings(rows)
            aside = (
                rank_within(recordings, np.arange(len(rows)))
                >= (1 - HELD_OUT) * np.bincount(recordings)[recordings]
            )
        return cls(rows.filter(~aside), rows.filter(aside))

    @property
    def is_by_group(self) -> bool:
        return not among(self.held_out["group"], self.training["group"]).any()

    def unrelated(self, clips: pa.Table) -> pa.Table:
        """These clips, less the negatives that come from a held-out recording, as mined ones may."""
        related = among(clips["group"], self.held_out["group"]) & equals(clips["label"], UNKNOWN)
        related &= equals(clips["split"], "train")
        return clips.filter(~related) if self.is_by_group else clips


def false_alarms(
    detector: KeywordDetector, dataset: Dataset, rows: pa.Table, thresholds: Array, workers: int | None
) -> Array:
    """How often the detector fires at each threshold. Each recording's clips are heard as one stream."""
    from synth.spotting.tradeoff import alarms_in

    with progress.bar("threshold", len(rows)) as advance:

        def blocks(positions: Array) -> Iterator[Array]:
            for first in range(0, len(positions), CLIPS_AT_ONCE):
                clips = dataset.read(rows.take(positions[first : first + CLIPS_AT_ONCE]))
                yield np.concatenate([audio.decode(clip, RATE) for clip in clips])
                advance(len(clips))

        def count(positions: Array) -> Array:
            scores = (piece[:, detector.columns] for piece in detector.scores(blocks(positions)))
            return alarms_in(scores, thresholds, detector.rest)

        recordings = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(_recordings(rows))) + 1)
        return np.asarray(sum(thread_map(count, recordings, workers)))
