"""Figures read off learning curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from synth.measure.scores import Predictions


@dataclass(frozen=True)
class Point:
    """Models that were trained on one choice of rows."""

    rows: int
    predictions: Predictions
    seconds: float
    """Of one model's training, as are the FLOPs."""
    flops: float

    @property
    def accuracy(self) -> float:
        return float(self.predictions.hits.mean())


def curve_figures(curve: list[Point], chance: float, target: float) -> dict[str, Any]:
    """A curve runs from few rows to all. Gains count from `chance`, the accuracy of the commonest answer."""
    rows, accuracies = [point.rows for point in curve], [point.accuracy for point in curve]
    needed = rows_to_reach(target, rows, accuracies)
    return {
        "points": [
            {
                "rows": point.rows,
                "accuracy": point.predictions.accuracy(),
                "seconds": point.seconds,
                "flops": point.flops,
                "gain_per_sample": (point.accuracy - chance) / point.rows,
                "gain_per_flop": (point.accuracy - chance) / point.flops,
            }
            for point in curve
        ],
        "area": area(rows, accuracies),
        "rows_to_target": needed,
        "compression": needed and rows[-1] / needed,
    }


def area(rows: list[int], accuracies: list[float]) -> float:
    """The area under the curve, as the mean accuracy over the sizes that were tried."""
    return float(np.trapezoid(accuracies, rows) / (rows[-1] - rows[0]))


def rows_to_reach(target: float, rows: list[int], accuracies: list[float]) -> float | None:
    """Where the curve first meets the target, between points on a log scale, and never below the first."""
    at = next((i for i, accuracy in enumerate(accuracies) if accuracy >= target), None)
    if not at:
        return None if at is None else float(rows[0])
    return float(np.exp(np.interp(target, accuracies[at - 1 : at + 1], np.log(rows[at - 1 : at + 1]))))
