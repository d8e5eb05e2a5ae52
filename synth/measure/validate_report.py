"""The scores of the arms as tables, plots and a verdict."""

from typing import Any

import numpy as np

from synth.data.labels import SILENCE, UNKNOWN
from synth.errors import some
from synth.measure.scores import effect, in_percent, percent, points
from synth.report.schema import Chart, Series, Table

SMALLEST_SLICE, MAX_LINES = 10, 12
VERDICTS = {"helps": "help", "hurts": "hurt", "unclear": "make no clear difference"}
Arms = dict[str, dict[str, Any]]


def verdict(arms: Arms, baseline: str | None, absent: list[str]) -> tuple[str, str]:
    """A word for programs, and a sentence for people. `absent` are the classes with no generated row."""
    if baseline is None or "both" not in arms:
        (only,) = arms.values()
        return "no comparison", (
            f"Trained on {_kind(only)} rows alone, a model gets {only['accuracy']['value']:.1%} of the test "
            f"rows right. There are no {'generated' if baseline else 'real training'} rows to compare with."
        )
    gain, kind = arms["both"]["gain"], _kind(arms["synthetic"])
    lacking = f"No {kind} row is labelled {some(absent)}"
    if absent and not {*_slices(arms)["label"]} - {*absent, UNKNOWN, SILENCE}:
        return "no comparison", f"{lacking}, so these test rows cannot tell whether the {kind} rows help."
    claim = f"The {kind} rows {VERDICTS[effect(gain)]}: against {arms[baseline]['title']}, {points(gain)}."
    return effect(gain), claim + f" {lacking}." * bool(absent)


def _kind(arm: dict[str, Any]) -> str:
    return str(arm["title"]).removesuffix(" only")


def _slices(arms: Arms) -> dict[str, Any]:
    """Those of the arm that has every row."""
    found: dict[str, Any] = arms.get("both", next(iter(arms.values())))["slices"]
    return found


def _weakest(arms: Arms, column: str) -> list[str]:
    """A column's values: all in order, or if they are many, the worst."""
    scores = _slices(arms)[column]
    if len(scores) <= MAX_LINES:
        return [*scores]
    return sorted(scores, key=lambda value: scores[value]["value"])[:MAX_LINES]


def _slice_title(arms: Arms, column: str) -> str:
    count = len(_slices(arms)[column])
    return f"Accuracy by {column}" + (f": the weakest {MAX_LINES} of {count:,}" if count > MAX_LINES else "")


def tables(arms: Arms) -> list[Table]:
    lines = []
    for arm in arms.values():
        worst = arm["worst_slice"]
        where = worst["slice"] if worst["column"] == "label" else f"{worst['column']} {worst['slice']}"
        scores = [
            percent(arm["accuracy"]),
            f"{where}: {worst['value']:.0%}",
            f"{arm['calibration']['error']:.1%}",
        ]
        lines.append([arm["title"], f"{arm['rows']:,}", *scores])
    headings = ["trained on", "rows", "accuracy (95% interval)", "worst slice", "calibration error"]
    found = [Table(title="Accuracy on real test rows", headings=headings, rows=lines)]
    for column, scores in _slices(arms).items():
        lines = [
            [
                value,
                f"{scores[value]['rows']:,}",
                *(f"{arm['slices'][column][value]['value']:.0%}" for arm in arms.values()),
            ]
            for value in _weakest(arms, column)
        ]
        headings = [column, "test rows", *(arm["title"] for arm in arms.values())]
        found.append(Table(title=_slice_title(arms, column), headings=headings, rows=lines))
    return found


def charts(arms: Arms) -> list[Chart]:
    overall = in_percent(
        "accuracy", [arm["title"] for arm in arms.values()], [arm["accuracy"] for arm in arms.values()]
    )
    curves = [Series(name="perfect", x=[0.0, 100.0], y=[0, 100], reference=True)]
    for arm in arms.values():
        bins = np.array([arm["calibration"][key] for key in ("confidence", "accuracy", "rows")])
        x, y = (100 * bins[:2, bins[2] >= min(SMALLEST_SLICE, bins[2].max())]).tolist()
        curves.append(Series(name=arm["title"], x=x, y=y))
    found = [
        Chart(title="Accuracy, with 95% intervals", kind="bars", series=[overall], y_label="accuracy, %"),
        Chart(
            title="Calibration", kind="lines", series=curves, x_label="confidence, %", y_label="accuracy, %"
        ),
    ]
    for column in _slices(arms):
        values = _weakest(arms, column)
        series = [
            in_percent(arm["title"], values, [arm["slices"][column][v] for v in values])
            for arm in arms.values()
        ]
        found.append(
            Chart(title=_slice_title(arms, column), kind="bars", series=series, y_label="accuracy, %")
        )
    return found
