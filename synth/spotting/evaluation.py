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
from synth.spotting.detector import INT8, MODEL, KeywordDetector
from synth.spotting.int8 import BUDGET
from synth.spotting.scanning import highest, scan
from synth.spotting.threshold import CANDIDATES, BackgroundThreshold
from synth.training.spectrograms import RATE

MOST_CLIPS = 600
ALARM_COST = 5
"""How much the false accept rate weighs against the false reject rate in choosing a threshold."""
WEAK = 0.7
"""A model that finds a smaller share of the keywords is called weak."""
THRESHOLDS = np.arange(50, 96) / 100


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
class Evaluation:
    source: Dataset
    model: bytes
    int8: bytes
    training: pa.Table
    held_out: pa.Table
    test: pa.Table
    background: BackgroundSplit
    false_alarms_per_hour: float
    workers: int | None

    def _score(self, model: bytes, rows: pa.Table, most: int | None = None) -> ClipScores:
        detector = KeywordDetector(model)
        rows = rows.take(np.argsort(Draws.of_ids(rows["id"]).keys)[:most])
        scores = [*scan(detector, self.source, rows, highest, self.workers, "check")]
        return ClipScores(
            np.array(scores), np.column_stack([equals(rows["label"], k) for k in detector.keywords])
        )

    @cached_property
    def _float_and_int8(self) -> list[ClipScores]:
        rows = self.held_out if len(self.held_out) else self.training
        return [self._score(model, rows, MOST_CLIPS) for model in (self.model, self.int8)]

    @property
    def threshold(self) -> float:
        return self._on_background.threshold if self._on_background else self._on_clips

    @cached_property
    def _on_background(self) -> BackgroundThreshold | None:
        if not len(rows := self.background.held_out):
            return None
        alarms = false_alarms(KeywordDetector(self.model), self.source, rows, CANDIDATES, self.workers)
        goal, is_by_group = self.false_alarms_per_hour, self.background.is_by_group
        return BackgroundThreshold(alarms, hours_in(rows), goal, self._on_clips, is_by_group)

    @cached_property
    def _on_clips(self) -> float:
        if not self._can_calibrate:
            return float(THRESHOLDS[0])
        scored = self._float_and_int8[0]
        missed = (scored.scores[scored.truth, None] < THRESHOLDS).mean(0)
        costs = missed + ALARM_COST * (scored.negatives[:, None] >= THRESHOLDS).mean(0)
        cheapest = THRESHOLDS[costs == costs.min()]
        return float(cheapest[len(cheapest) // 2])

    @property
    def _can_calibrate(self) -> bool:
        scored = self._float_and_int8[0]
        return bool(len(self.held_out)) and 0 < len(scored.negatives) < len(scored.scores)

    def report(self, metadata: dict[str, Any], memory: dict[str, int]) -> Report:
        full, small = self._float_and_int8
        scored = {"held out, float": full, "held out, int8": small} if len(self.held_out) else {}
        scored |= {"test, float": self._score(self.model, self.test)} if len(self.test) else {}
        counts = {name: each.at(self.threshold) for name, each in scored.items()}
        same = float(((full.scores >= self.threshold) == (small.scores >= self.threshold)).all(1).mean())
        apart, needed = np.abs(full.scores - small.scores), memory["weights"] + memory["streaming"]
        int8 = {"same_decisions": same, "mean_difference": float(apart.mean())}
        int8 |= {"largest_difference": float(apart.max()), "bytes": needed, "fits": needed <= BUDGET}
        kilobytes = {name: f"{size / 1000:,.0f} KB" for name, size in (memory | {"all": needed}).items()}
        rows = [
            [name, _out_of(count["found"], count["keywords"]), _out_of(count["accepted"], count["others"])]
            for name, count in counts.items()
        ]
        headings = ["clips", "keywords found", "other clips accepted"]
        notes = [
            f"{INT8} takes {kilobytes['all']}, which {'fits' if int8['fits'] else 'does NOT fit'} "
            f"{BUDGET // 1000} KB: {kilobytes['weights']} of weights (the whole file) and "
            f"{kilobytes['streaming']} of activations, with features computed frame by frame. Run on a whole "
            f"window at once, its activations take {kilobytes['whole_window']}.",
            f"It decides as the float model does on {same:.1%} of {len(apart):,} clips. Scores differ by "
            f"{apart.mean():.3f} on average, and by {apart.max():.2f} at most.",
            f"{MODEL} hears {metadata['window_samples'] / RATE:g} s at once. The suggested threshold is "
            f"{self.threshold:g}, {self._threshold_source()}. `synth stream` measures it on real audio.",
        ]
        title = f"Trained a model for {some(metadata['keywords'])} on {len(self.training):,} clips"
        if hours := hours_in(self.background.training):
            title += f" and {hours:.3g} hours of background"
        if self._on_background:
            metadata = metadata | {"background": self._on_background.data() | {"training_hours": hours}}
            notes += self._on_background.notes()
        notes += _verdict(counts)
        return Report(
            title=title,
            data=metadata
            | {"clips": counts, "int8": int8 | {f"{name}_bytes": n for name, n in memory.items()}},
            tables=[Table(title=f"At the threshold {self.threshold:g}", headings=headings, rows=rows)]
            * bool(rows),
            notes=notes,
        )

    def _threshold_source(self) -> str:
        if self._on_background:
            return self._on_background.source()
        if not self._can_calibrate:
            return "a default, since there are too few clips to hold any out"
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
