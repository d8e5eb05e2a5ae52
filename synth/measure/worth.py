"""What generated rows are worth in real ones, by a power law fitted to the real rows' learning curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from synth.data.columns import Array, rank_within
from synth.measure.scores import Predictions, in_percent, units_of
from synth.report.schema import Chart, Series

SHARES, FEWEST_IN_A_CLASS = (0.25, 0.5), 3
LIMIT, RESAMPLES = 10.0, 1000
"""A power law says nothing of more than `LIMIT` times the rows, or of fewer than that share of them."""
NOUNS = {"image": "images", "audio": "recordings", "text": "texts"}


def smaller_sets(rows: Array, classes: Array, groups: Array, seeds: Sequence[int]) -> list[list[Array]]:
    """For each share and seed, that share of every class. A group's rows go together where they can."""
    sizes = np.bincount(classes[rows])
    if np.median(sizes[sizes > 0]) < FEWEST_IN_A_CLASS:
        return []
    keys = (np.random.default_rng(seed).random(groups.max() + 1)[groups[rows]] for seed in seeds)
    ranks = [rank_within(classes[rows], np.argsort(key, kind="stable")) for key in keys]
    return [[rows[rank < np.ceil(share * sizes[classes[rows]])] for rank in ranks] for share in SHARES]


def worth_of(curve: dict[int, Predictions], both: Predictions) -> dict[str, Any]:
    """How many times the real rows would reach the accuracy of `both`, if error = a * rows ** -exponent.

    The 95% interval is a bootstrap over the test rows' groups, with the seeds' spread added.

    Args:
        curve: By their number, the models of some real rows. The last has them all.
        both: The models of the real and the generated rows.
    """
    random, units = np.random.default_rng(0), units_of(both.groups)
    misses = 1 - np.array([arm.hits for arm in (*curve.values(), both)])
    sizes, by_unit = np.bincount(units), np.array([np.bincount(units, arm) for arm in misses.mean(1)])
    picks = (random.integers(len(sizes), size=len(sizes)) for _ in range(RESAMPLES))
    resampled = np.array([by_unit[:, pick].sum(1) / sizes[pick].sum() for pick in picks])
    if (seeds := misses.shape[1]) > 1:
        spread = np.sqrt(misses.mean(2).var(1, ddof=1) / seeds)
        resampled += spread * random.standard_t(
            2 * (seeds - 1), resampled.shape
        )  # each figure compares two arms
    logs = np.log(np.vstack([misses.mean((1, 2)), resampled]).clip(0.5 / len(units), 1))
    slopes = np.polyfit(np.log([*curve]), logs[:, :-1].T, 1)[0]
    times = np.exp(
        ((logs[:, -2] - logs[:, -1]) / np.maximum(-slopes, 1e-9)).clip(*np.log([1 / LIMIT, LIMIT]))
    )
    rises = bool(np.quantile(slopes[1:], 0.975) < -1e-9)
    estimate = zip(("value", "low", "high"), [times[0], *np.quantile(times[1:], [0.025, 0.975])], strict=True)
    return {
        "curve": [{"rows": rows, "accuracy": arm.accuracy()} for rows, arm in curve.items()],
        "exponent": float(-slopes[0]),
        "times_the_real_rows": {name: round(float(value), 3) for name, value in estimate} if rises else None,
    }


def describe_worth(found: dict[str, Any], kind: str) -> str:
    if not (times := found["times_the_real_rows"]):
        return (
            f"More real {NOUNS[kind]} do not clearly raise the accuracy, so the generated rows' worth in "
            f"real {NOUNS[kind]} cannot be estimated."
        )
    value, low, high = (
        f"over {LIMIT:g}" if each >= LIMIT else f"under {1 / LIMIT:g}" if each <= 1 / LIMIT else f"{each:.1f}"
        for each in times.values()
    )
    return (
        f"Adding the generated rows is like having {value} times as many real {NOUNS[kind]} "
        f"(95% interval {low} to {high})."
    )


def learning_curve(found: dict[str, Any], both: float) -> Chart:
    """`both` is the accuracy with the generated rows."""
    rows = [float(point["rows"]) for point in found["curve"]]
    measured = in_percent("real rows", rows, [point["accuracy"] for point in found["curve"]])
    times = found["times_the_real_rows"]
    reach = np.geomspace(rows[0], rows[-1] * max(times["value"] if times else 1, 1), 20)
    series = [measured, Series(name="with generated rows", x=[reach[0], reach[-1]], y=[100 * both] * 2)]
    if times:
        law = 100 - (100 - measured.y[-1]) * (reach / rows[-1]) ** -found["exponent"]
        series.append(Series(name="power law", x=reach.tolist(), y=law.tolist(), reference=True))
    return Chart(
        title="Learning curve", kind="lines", series=series, x_label="real rows", y_label="accuracy, %"
    )
