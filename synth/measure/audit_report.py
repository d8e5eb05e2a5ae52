"""An audit's figures as tables, charts and a verdict."""

from typing import Any

from synth.measure.audit_shifts import LEAST_CHANGE
from synth.report.schema import Chart, Report, Series, Table

SECTIONS = {
    "keywords": "Keywords",
    "labels": "Labels",
    "words": "Words that moved most",
    "words_weighted": "Words that are still shifted after weighting",
}
MOST_LINES, MOST_BARS = 30, 12
BEYOND_CHANCE = 2
"""Many terms are looked at, so the verdict asks for twice the margin that suits one."""
Figures = dict[str, dict[str, Any]]


def audit_report(title: str, data: dict[str, Any], notes: list[str]) -> Report:
    weighted, rows = data["has_weights"], data["rows"]
    shown = {key: data[key] for key in SECTIONS if data[key]}
    if len(shown.get("labels", ())) > MOST_LINES:
        notes.append(f"Of {len(data['labels']):,} labels, those that moved most are shown; --json has all.")
        shown["labels"] = dict(sorted(data["labels"].items(), key=lambda p: -_size(p[1]))[:MOST_LINES])
    notes.append(
        "Percentages are shares of rows, and changes are relative. 'by chance' is the 95% range of the "
        "change if the same number of rows were dropped at random."
    )
    if weighted:
        notes.append(
            f"With their weights, the {rows['after']:,} rows have an effective sample size of "
            f"{data['effective_size']:,.0f}."
        )
    return Report(
        title=f"{title}: {rows['before']:,} to {rows['after']:,} training rows",
        data=data,
        tables=[_table(SECTIONS[key], figures, weighted) for key, figures in shown.items()],
        charts=[_chart(SECTIONS[key], figures, weighted) for key, figures in shown.items()],
        notes=[*notes, _verdict(data)],
    )


def _percent(number: float | None, form: str = "+z.1%") -> str:
    return "" if number is None else format(number, form)


def _size(shift: dict[str, Any]) -> float:
    """The change in units of what chance would do."""
    return float(abs(shift["change"] or 0) / (shift["chance"] or 1e-9))


def _table(title: str, figures: Figures, weighted: bool) -> Table:
    headings = ["", "rows before", "before", "after", "change", "by chance", "weighted", "weighted change"]
    lines = [
        [
            term,
            f"{shift['count_before']:,}",
            *(_percent(shift[name], ".2%") for name in ("before", "after")),
            _percent(shift["change"]),
            "" if shift["chance"] is None else f"±{shift['chance']:.1%}",
            _percent(shift["weighted"], ".2%"),
            _percent(shift["weighted_change"]),
        ]
        for term, shift in figures.items()
    ]
    width = None if weighted else -2
    return Table(title=title, headings=headings[:width], rows=[line[:width] for line in lines])


def _chart(title: str, figures: Figures, weighted: bool) -> Chart:
    terms = [*figures][:MOST_BARS]
    names = {"change": "filtered"} | ({"weighted_change": "with weights"} if weighted else {})
    series = [
        Series(name=name, x=terms, y=[100 * (figures[term][key] or 0) for term in terms])
        for key, name in names.items()
    ]
    return Chart(title=title, kind="bars", series=series, y_label="change in frequency, %")


def _verdict(data: dict[str, Any]) -> str:
    shifts = data["words"] | data["labels"] | data["keywords"]
    shifts = {term: shift for term, shift in shifts.items() if abs(shift["change"] or 0) >= LEAST_CHANGE}
    beyond = sorted((t for t in shifts if _size(shifts[t]) > BEYOND_CHANCE), key=lambda t: -_size(shifts[t]))
    if not beyond:
        return "No word or label moved clearly more than it would by chance. Changes under 1% do not count."

    def changes(key: str) -> str:
        return ", ".join(f"'{term}' {_percent(shifts[term][key])}" for term in beyond[:3])

    then = f"With weights: {changes('weighted_change')}." if data["has_weights"] else "See `synth reweight`."
    return f"The clearest shifts: {changes('change')}. {then}"
