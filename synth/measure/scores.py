"""Accuracy and calibration, with intervals that cover both the choice of test rows and the seeds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from synth.data.columns import Array
from synth.report.schema import Series

MIN_GROUPS, BINS = 5, 10


@dataclass(frozen=True)
class Predictions:
    """What the models of one arm predicted for held-out rows. The first three are `[seeds, rows]`."""

    predicted: Array
    """The likeliest of the classes that the held-out rows have."""
    confidence: Array
    """Its probability among those classes."""
    among_all: Array
    """The likeliest of all the classes."""
    truth: Array
    groups: Array
    """Errors within one group, such as a speaker, are correlated, so its rows count as less evidence."""

    @cached_property
    def hits(self) -> Array:
        return np.asarray(self.predicted == self.truth, np.float64)

    def accuracy(self, rows: Array | slice = slice(None)) -> dict[str, float]:
        """With a 95% Wilson interval, at the effective sample size."""
        hits = self.hits[:, rows]
        value, (variance, t) = float(hits.mean()), _uncertainty(hits, self.groups[rows])
        effective_rows = (
            min(hits.shape[1], value * (1 - value) / variance)
            if variance and 0 < value < 1
            else hits.shape[1]
        )
        shrink = t * t / effective_rows
        middle = (value + shrink / 2) / (1 + shrink)
        margin = np.sqrt(shrink * value * (1 - value) + shrink * shrink / 4) / (1 + shrink)
        return {"value": value, "low": max(float(middle - margin), 0), "high": min(float(middle + margin), 1)}

    def gain_over(self, other: "Predictions") -> dict[str, float]:
        """The difference in accuracy, paired by row and by seed, with a 95% interval."""
        difference = self.hits - other.hits
        value, (variance, t) = float(difference.mean()), _uncertainty(difference, self.groups)
        margin = max(t * variance**0.5, 2 / difference.shape[1])  # a row or two is never evidence
        return {"value": value, "low": max(value - margin, -1), "high": min(value + margin, 1)}

    def calibration(self) -> dict[str, Any]:
        """The expected calibration error, averaged over seeds, and the reliability curve of all seeds."""
        confidence = self.confidence
        bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
        excess = [np.bincount(b, c - h, BINS) for b, c, h in zip(bins, confidence, self.hits, strict=True)]
        counts, sure, right = (
            np.bincount(bins.ravel(), values.ravel(), BINS)
            for values in (np.ones_like(confidence), confidence, self.hits)
        )
        used = counts > 0
        return {
            "error": float(np.abs(excess).sum() / confidence.size),
            "confidence": (sure[used] / counts[used]).tolist(),
            "accuracy": (right[used] / counts[used]).tolist(),
            "rows": (counts[used] / len(confidence)).tolist(),
        }


def units_of(groups: Array) -> Array:
    """Numbers for the independent observations: the groups, or the rows if the groups are few."""
    units = np.unique(groups, return_inverse=True)[1]
    return units if units.max() + 1 >= MIN_GROUPS else np.arange(len(groups))


def _uncertainty(values: Array, groups: Array) -> tuple[float, float]:
    """The variance of the mean of `[seeds, rows]`, and Student's t for 95% by Welch's rule."""
    seeds, rows = values.shape
    units = units_of(groups)
    count, parts = units.max() + 1, []
    if count > 1:
        residuals = np.bincount(units, values.mean(0) - values.mean())
        parts.append((np.square(residuals).sum() / rows**2 * count / (count - 1), count - 1))
    if seeds > 1:
        parts.append((values.mean(1).var(ddof=1) / seeds, seeds - 1))
    variance = float(sum(part for part, _ in parts))
    if variance < 1e-18:
        return 0.0, 1.96
    return variance, float(stdtrit(variance**2 / sum(part**2 / freedom for part, freedom in parts), 0.975))


def percent(score: dict[str, float]) -> str:
    return f"{score['value']:.1%} ({100 * score['low']:.1f} to {100 * score['high']:.1f})"


def points(gain: dict[str, float]) -> str:
    value, low, high = (100 * gain[key] for key in ("value", "low", "high"))
    return f"{value:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"


def effect(gain: dict[str, float]) -> str:
    return "helps" if gain["low"] > 0 else "hurts" if gain["high"] < 0 else "unclear"


def in_percent(name: str, x: list[float] | list[str], scores: list[dict[str, float]]) -> Series:
    y, low, high = ([100 * score[key] for score in scores] for key in ("value", "low", "high"))
    return Series(name=name, x=x, y=y, low=low, high=high)
