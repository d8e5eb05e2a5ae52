"""Trying a new model on clips that it did not learn from: its threshold, and what int8 changes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from synth.data.columns import Array, equals
from synth.engine.draws import Draws
from synth.errors import some
from synth.report.schema import Report, Table
from synth.spotting.detector import RATE, KeywordDetector
from synth.spotting.int8 import BUDGET
from synth.spotting.scanning import INT8, MODEL, highest, scan

if TYPE_CHECKING:
    from synth.spotting.spotter import Spotter

MOST_CLIPS = 600
ALARM_COST = 5
"""To accept one in a hundred other clips is as bad as to miss this many in a hundred keywords."""
WEAK = 0.7
"""A model that finds a smaller share of the keywords is called weak."""
THRESHOLDS = np.arange(50, 96) / 100


@dataclass(frozen=True)
class Tried:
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
    spotter: "Spotter"
    model: bytes
    int8: bytes
    training: pa.Table
    held_out: pa.Table
    test: pa.Table

    def _tried(self, model: bytes, rows: pa.Table, most: int | None = None) -> Tried:
        detector, source = KeywordDetector(model), self.spotter.source
        rows = rows.take(np.argsort(Draws.of_ids(rows["id"]).keys)[:most])
        scores = [*scan(detector, source, rows, highest, self.spotter.workers, "check")]
        return Tried(np.array(scores), np.column_stack([equals(rows["label"], k) for k in detector.keywords]))

    @cached_property
    def _forms(self) -> list[Tried]:
        rows = self.held_out if len(self.held_out) else self.training
        return [self._tried(model, rows, MOST_CLIPS) for model in (self.model, self.int8)]

    @cached_property
    def threshold(self) -> float:
        if not self._has_basis:
            return float(THRESHOLDS[0])
        tried = self._forms[0]
        missed = (tried.scores[tried.truth, None] < THRESHOLDS).mean(0)
        costs = missed + ALARM_COST * (tried.negatives[:, None] >= THRESHOLDS).mean(0)
        cheapest = THRESHOLDS[costs == costs.min()]
        return float(cheapest[len(cheapest) // 2])

    @property
    def _has_basis(self) -> bool:
        return bool(len(self.held_out)) and 0 < len(self._forms[0].negatives) < len(self._forms[0].scores)

    def report(self, about: dict[str, Any], memory: dict[str, int]) -> Report:
        full, small = self._forms
        tried = {"held out, float": full, "held out, int8": small} if len(self.held_out) else {}
        tried |= {"test, float": self._tried(self.model, self.test)} if len(self.test) else {}
        counts = {name: each.at(self.threshold) for name, each in tried.items()}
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
            f"{MODEL} hears {about['window_samples'] / RATE:g} s at once. The suggested threshold is "
            f"{self.threshold:g}, {self._basis()}. `synth stream` measures it on real audio.",
        ]
        notes += _verdict(counts)
        return Report(
            title=f"Trained a model for {some(about['keywords'])} on {len(self.training):,} clips",
            data=about | {"clips": counts, "int8": int8 | {f"{name}_bytes": n for name, n in memory.items()}},
            tables=[Table(title=f"At the threshold {self.threshold:g}", headings=headings, rows=rows)]
            * bool(rows),
            notes=notes,
        )

    def _basis(self) -> str:
        if not self._has_basis:
            return "a default, since there are too few clips to hold any out"
        real = int(equals(self.held_out["origin"], "real").sum())
        return f"from {len(self.held_out):,} held-out clips, of which {real or 'none'} are real"


def _verdict(counts: dict[str, dict[str, int]]) -> list[str]:
    """On real test clips if there are any, since held-out synthetic ones flatter."""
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
