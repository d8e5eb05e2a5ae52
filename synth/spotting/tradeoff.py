"""Missed keywords against false alarms an hour, at every threshold, with what the amount of audio allows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, gammaincinv
from scipy.stats import binomtest

from synth.data.columns import Array
from synth.measure.scores import percent
from synth.report.schema import Chart, Series, Table

GOALS = (0, 0.1, 0.5, 1, 2, 5, 10, 50)
"""False alarms an hour, for each of which the table has the lowest threshold that meets it."""
CHARTED_PER_HOUR = 60


def thresholds_around(chosen: float) -> Array:
    """From 0.05 up, closer together toward one, where a good model's choices lie."""
    return np.unique([*expit(np.linspace(-3, 7, 201)).round(5), chosen, 1])


def alarms_in(scores: Iterator[Array], thresholds: Array, rest: int) -> Array:
    """How often a detector at each threshold fires in one recording. It rests after every detection."""
    counts, ready, first = np.zeros(len(thresholds), int), np.zeros(len(thresholds), int), 0
    for piece in scores:
        top = piece.max(1)
        for step in np.flatnonzero(top >= thresholds[0]):
            fires = (thresholds <= top[step]) & (ready <= first + step)
            counts += fires
            ready[fires] = first + step + rest
        first += len(piece)
    return counts


def per_hour(alarms: int, hours: float) -> dict[str, float]:
    """With the exact 95% Poisson interval."""
    low, high = gammaincinv(alarms, 0.025) if alarms else 0, gammaincinv(alarms + 1, 0.975)
    return {"value": alarms / hours, "low": float(low / hours), "high": float(high / hours)}


def share_missed(scores: Array, threshold: float) -> dict[str, float]:
    """With a 95% Wilson interval."""
    missed = int((scores < threshold).sum())
    low, high = binomtest(missed, len(scores)).proportion_ci(method="wilson")
    return {"value": missed / len(scores), "low": float(low), "high": float(high)}


def rate(score: dict[str, float]) -> str:
    value, low, high = (f"{v:,.0f}" if v >= 100 else f"{v:.3g}" for v in score.values())
    return f"{value} ({low} to {high})"


@dataclass(frozen=True)
class Tradeoff:
    thresholds: Array
    alarms: Array
    hours: float
    scores: Array
    """For each positive clip, the highest score of its own keyword."""

    def at(self, index: int) -> dict[str, Any]:
        threshold, alarms = float(self.thresholds[index]), int(self.alarms[index])
        return {
            "threshold": threshold,
            "false_rejects": share_missed(self.scores, threshold),
            "false_alarms": alarms,
            "false_alarms_per_hour": per_hour(alarms, self.hours),
        }

    def curve(self) -> list[dict[str, Any]]:
        """For each count of false alarms, the lowest threshold that gives it. The fewest come first."""
        return [self.at(index) for index in np.unique(self.alarms, return_index=True)[1]]

    def table(self, chosen: int) -> Table:
        met = {int(np.argmax(self.alarms <= goal * self.hours)) for goal in GOALS}
        rows = [
            [
                f"{point['threshold']:.4g}" + " (in use)" * (index == chosen),
                percent(point["false_rejects"]),
                rate(point["false_alarms_per_hour"]),
                f"{point['false_alarms']:,}",
            ]
            for index in sorted({*met, chosen}, reverse=True)
            for point in [self.at(index)]
        ]
        headings = ["threshold", "false rejects", "false alarms an hour", "false alarms"]
        title = (
            f"On {len(self.scores):,} keywords and {self.hours:.3g} hours of other audio, with 95% intervals"
        )
        return Table(title=title, headings=headings, rows=rows)

    def chart(self, chosen: int) -> Chart:
        curve = self.curve()
        reach = max(CHARTED_PER_HOUR, 1.5 * self.alarms[chosen] / self.hours)
        shown = max(sum(point["false_alarms_per_hour"]["value"] <= reach for point in curve), 4)

        def series(name: str, points: list[dict[str, Any]], end: str = "value") -> Series:
            x = [point["false_alarms_per_hour"][end] for point in points]
            y = [100 * point["false_rejects"][end] for point in points]
            return Series(name=name, x=x, y=y, reference=end != "value")

        return Chart(
            title=f"Detection error trade-off, on {self.hours:.3g} hours of audio",
            kind="lines",
            series=[
                series("measured", curve[:shown]),
                series("upper 95% limits", curve[:shown], "high"),
                series(f"threshold {self.thresholds[chosen]:.4g}", [self.at(chosen)]),
            ],
            x_label="false alarms an hour",
            y_label="false rejects, %",
        )
