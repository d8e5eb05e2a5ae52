"""Evaluating a new keyword model on held-out clips: its threshold, and what int8 changes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from synth.data.columns import Array, equals
from synth.data.dataset import Dataset
from synth.engine.draws import Draws
from synth.errors import some
from synth.report.schema import Report, Table
from synth.spotting.background import BackgroundSplit, false_alarms, hours_in
from synth.spotting.detector import INT8, MODEL, SMALL, KeywordDetector
from synth.spotting.int8 import BUDGET
from synth.spotting.scanning import highest, scan
from synth.spotting.threshold import CANDIDATES, BackgroundThreshold
from synth.training.spectrograms import RATE

MOST_CLIPS = 600
KINDS = {MODEL: "float", SMALL: "small", INT8: "int8"}
ALARM_COST = 5
"""How much the false accept rate weighs against the false reject rate in choosing a threshold."""
WEAK = 0.7
"""A model that finds a smaller share of the keywords is called weak."""
THRESHOLDS = np.arange(50, 96) / 100
WAKE_THRESHOLDS = {"large": 0.98, "small": 0.85}
"""What it took to keep wake words under one false alarm an hour of real talk. Clips cannot show that rate."""


@dataclass(frozen=True)
class ClipScores:
    scores: Array
    """`[clips, keywords]`: the highest in each clip."""
    truth: Array
    """Of the same shape: whether the clip holds that keyword."""

    @property
    def negatives(self) -> Array:
        return np.asarray(self.scores[~self.truth.any(1)].max(1))

    def at(self, threshold: float) -> dict[str, int]:
        found, fired = self.scores[self.truth] >= threshold, self.negatives >= threshold
        return {
            "keywords": len(found),
            "found": int(found.sum()),
            "others": len(fired),
            "accepted": int(fired.sum()),
        }


@dataclass(frozen=True)
class Calibration:
    """How one model does on held-out clips and background, and the threshold that follows."""

    clips: ClipScores
    is_held_out: bool
    alarms: Array | None
    """In the held-out background, at each of `CANDIDATES`."""
    background: BackgroundSplit
    goal: float
    least: float
    """For a wake word, the threshold that running talk usually calls for."""

    @property
    def can_use_clips(self) -> bool:
        return self.is_held_out and 0 < len(self.clips.negatives) < len(self.clips.scores)

    @cached_property
    def on_background(self) -> BackgroundThreshold | None:
        if self.alarms is None:
            return None
        hours, is_by_group = hours_in(self.background.held_out), self.background.is_by_group
        return BackgroundThreshold(self.alarms, hours, self.goal, self._on_clips, is_by_group)

    @cached_property
    def _on_clips(self) -> float:
        if not self.can_use_clips:
            return float(THRESHOLDS[0])
        missed = (self.clips.scores[self.clips.truth, None] < THRESHOLDS).mean(0)
        costs = missed + ALARM_COST * (self.clips.negatives[:, None] >= THRESHOLDS).mean(0)
        cheapest = THRESHOLDS[costs == costs.min()]
        return max(float(cheapest[len(cheapest) // 2]), self._reachable_least)

    @property
    def _reachable_least(self) -> float:
        """A model that has trained little is never that sure, and must still find half of the keywords."""
        return min(self.least, float(np.floor(100 * np.median(self.clips.scores[self.clips.truth])) / 100))

    @property
    def threshold(self) -> float:
        return self.on_background.threshold if self.on_background else self._on_clips


@dataclass(frozen=True)
class Evaluation:
    source: Dataset
    models: dict[str, bytes]
    """By file name."""
    training: pa.Table
    held_out: pa.Table
    test: pa.Table
    background: BackgroundSplit
    false_alarms_per_hour: float
    workers: int | None

    def _score(self, name: str, rows: pa.Table, most: int | None = None) -> ClipScores:
        detector = KeywordDetector(self.models[name])
        rows = rows.take(np.argsort(Draws.of_ids(rows["id"]).keys)[:most])
        scores = [*scan(detector, self.source, rows, highest, self.workers, "check")]
        return ClipScores(
            np.array(scores), np.column_stack([equals(rows["label"], k) for k in detector.keywords])
        )

    def _calibrate(self, name: str) -> Calibration:
        clips = self._score(name, self.held_out if len(self.held_out) else self.training, MOST_CLIPS)
        alarms, detector = None, KeywordDetector(self.models[name])
        if len(rows := self.background.held_out):
            alarms = false_alarms(detector, self.source, rows, CANDIDATES, self.workers)
        size = "large" if name == MODEL and SMALL in self.models else "small"
        least = WAKE_THRESHOLDS[size] * (len(detector.keywords) == 1)
        is_held_out = bool(len(self.held_out))
        return Calibration(clips, is_held_out, alarms, self.background, self.false_alarms_per_hour, least)

    @cached_property
    def _calibrations(self) -> dict[str, Calibration]:
        return {name: self._calibrate(name) for name in self.models}

    def threshold(self, name: str) -> float:
        return self._calibrations[name].threshold

    def report(self, metadata: dict[str, Any], memory: dict[str, int]) -> Report:
        main = self._calibrations[MODEL]
        scored = {
            f"held out, {KINDS[name]}": (name, each.clips)
            for name, each in self._calibrations.items()
            if each.is_held_out
        }
        for name in (MODEL, INT8) if len(self.test) else ():
            scored[f"test, {KINDS[name]}"] = name, self._score(name, self.test)
        counts = {key: clips.at(self.threshold(name)) for key, (name, clips) in scored.items()}
        rows = [
            [
                key.partition(",")[0],
                name,
                f"{self.threshold(name):g}",
                _out_of(count["found"], count["keywords"]),
                _out_of(count["accepted"], count["others"]),
            ]
            for (key, (name, _)), count in zip(scored.items(), counts.values(), strict=True)
        ]
        int8, notes = self._int8(memory)
        notes.append(
            f"{MODEL} takes windows of {metadata['window_samples'] / RATE:g} s. Its suggested threshold is "
            f"{main.threshold:g}, {self._threshold_source()}. Each model file stores its own threshold, "
            "which you can test on real audio with `synth stream`."
        )
        title = f"Trained a model for {some(map(repr, metadata['keywords']))} on {len(self.training):,} clips"
        if hours := hours_in(self.background.training):
            title += f" and {hours:.3g} hours of background"
        if main.on_background:
            metadata = metadata | {"background": main.on_background.data() | {"training_hours": hours}}
            notes += main.on_background.notes()
        thresholds = {
            "threshold": main.threshold,
            "thresholds": {name: self.threshold(name) for name in self.models},
        }
        headings = ["clips", "model", "threshold", "keywords found", "other clips accepted"]
        return Report(
            title=title,
            data=metadata | thresholds | {"clips": counts, "int8": int8},
            tables=[Table(title="At the suggested thresholds", headings=headings, rows=rows)] * bool(rows),
            notes=notes + _verdict(counts),
        )

    def _int8(self, memory: dict[str, int]) -> tuple[dict[str, Any], list[str]]:
        """What int8 takes, and what it changes."""
        in_float = SMALL if SMALL in self.models else MODEL
        full, small = (self._calibrations[name].clips.scores for name in (in_float, INT8))
        same = float(((full >= self.threshold(in_float)) == (small >= self.threshold(INT8))).all(1).mean())
        apart, needed = np.abs(full - small), memory["weights"] + memory["streaming"]
        data = {"same_decisions": same, "mean_difference": float(apart.mean())}
        data |= {"largest_difference": float(apart.max()), "bytes": needed, "fits": needed <= BUDGET}
        kilobytes = {name: f"{size / 1000:,.0f} KB" for name, size in (memory | {"all": needed}).items()}
        return data | {f"{name}_bytes": size for name, size in memory.items()}, [
            f"{INT8} takes {kilobytes['all']}, which {'fits' if data['fits'] else 'does NOT fit'} "
            f"{BUDGET // 1000} KB: {kilobytes['weights']} of weights (the whole file) and "
            f"{kilobytes['streaming']} of activations, with features computed frame by frame. Run on a whole "
            f"window at once, its activations take {kilobytes['whole_window']}.",
            f"It agrees with {in_float} on {same:.1%} of {len(apart):,} clips. Scores differ by "
            f"{apart.mean():.3f} on average, and by {apart.max():.2f} at most.",
        ]

    def _threshold_source(self) -> str:
        main = self._calibrations[MODEL]
        if main.on_background:
            return main.on_background.source()
        if not main.can_use_clips:
            return "a default, since there are too few clips to hold any out"
        if main.threshold == main.least:
            return "which is what a wake word usually needs in real talk"
        real = int(equals(self.held_out["origin"], "real").sum())
        return f"from {len(self.held_out):,} held-out clips, of which {real or 'none'} are real"


def _verdict(counts: dict[str, dict[str, int]]) -> list[str]:
    """Recall on real test clips if there are any, since held-out synthetic clips overstate it."""
    for name, kind in (("test, float", "real test"), ("held out, float", "held-out")):
        if (count := counts.get(name)) and count["keywords"]:
            found, accepted = (
                _out_of(count["found"], count["keywords"]),
                _out_of(count["accepted"], count["others"]),
            )
            line = f"In {kind} clips, the model finds {found} of the keywords"
            line += f", and accepts {accepted} of the others." if accepted else "."
            weak = count["found"] < WEAK * count["keywords"]
            return [
                line + " That is weak. More clips, real recordings or a longer keyword would help." * weak
            ]
    return []


def _out_of(count: int, total: int) -> str:
    return f"{count / total:.1%} ({count:,} of {total:,})" if total else ""
