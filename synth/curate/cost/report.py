"""The figures of `synth cost` in words, tables and charts."""

from typing import Any

from synth.measure.scores import in_percent, percent, points
from synth.report.schema import Chart, Report, Table

Figures = dict[str, Any]


def report_of(data: Figures, title: str, caveats: list[str]) -> Report:
    report = Report(title=title, data=data, notes=caveats)
    if "curves" in data:
        _add_curves(report, data)
        report.notes.append(_inequality(data["inequality"], data["kept"]))
    if money := data.get("money"):
        items = [
            [n.replace("_", "-"), f"{a:,.2f}", f"{money['plan'][n]:,.2f}"]
            for n, a in money["baseline"].items()
        ]
        title = f"Cost of {money['runs']:,} run{'s' * (money['runs'] > 1)}"
        report.tables.append(Table(title=title, headings=["", "baseline", "plan"], rows=items))
        report.notes.append(_money(money))
    if pipeline := data.get("pipeline"):
        report.notes.append(
            f"The loader produces {pipeline['loader_rate']:,.0f} samples a second (echo "
            f"{pipeline['echo']}) and training can consume {pipeline['step_rate']:,.0f}, so the training "
            f"step is busy {pipeline['busy']:.1%} of the time."
        )
    if found := data["constraint"]:
        report.notes.append(f"The bottleneck is {found['name']}: {found['because']}. {found['advice']}")
    return report


def _add_curves(report: Report, data: Figures) -> None:
    method, ours, theirs = data["method"], data["curves"]["selected"], data["curves"]["random"]
    lines = [
        [
            f"{point['rows']:,}",
            percent(point["accuracy"]),
            percent(other["accuracy"]),
            f"{100 * point['gain_over_random']['value']:+.1f}",
            f"{point['seconds']:,.2f}",
            f"{100 * 1000 * point['gain_per_sample']:,.1f}",
            f"{100 * 1e12 * point['gain_per_flop']:,.1f}",
        ]
        for point, other in zip(ours["points"], theirs["points"], strict=True)
    ]
    headings = ["rows", method, "random", "gain", "seconds", "points per 1,000 rows", "points per TFLOP"]
    summary = [
        ["area under the curve", *(f"{curve['area']:.1%}" for curve in (ours, theirs))],
        [
            f"rows to reach {data['target']:.1%}",
            *(_or_never(c["rows_to_target"], ",.0f") for c in (ours, theirs)),
        ],
        ["compression ratio at that accuracy", *(_or_never(c["compression"], ".2f") for c in (ours, theirs))],
    ]
    report.tables += [
        Table(title="Learning curves", headings=headings, rows=lines),
        Table(headings=["", method, "random"], rows=summary),
    ]
    for title, key, scale in (("training rows", "rows", 1), ("training GFLOPs", "flops", 1e9)):
        series = [
            in_percent(
                name, [p[key] / scale for p in curve["points"]], [p["accuracy"] for p in curve["points"]]
            )
            for name, curve in ((method, ours), ("random", theirs))
        ]
        series[1].reference = True
        report.charts.append(
            Chart(
                title=f"Accuracy by {title}",
                kind="lines",
                series=series,
                x_label=title,
                y_label="accuracy, %",
            )
        )


def _or_never(value: float | None, form: str) -> str:
    return "not reached" if value is None else format(value, form)


def _inequality(times: Figures, kept: Figures) -> str:
    runs = times["break_even_runs"]
    outcome = (
        "it pays off at once"
        if times["holds"]
        else f"it pays off after {runs:,} runs"
        if runs
        else "it never pays off"
    )
    return (
        f"Selection takes {times['selection_seconds']:,.1f} s and training on the {kept['rows']:,} "
        f"selected rows takes {times['subset_seconds']:,.1f} s, while training on all rows takes "
        f"{times['all_seconds']:,.1f} s: {outcome}. Compared with all rows, the subset scores "
        f"{points(kept['gain_over_all'])}."
    )


def _money(money: Figures) -> str:
    saving, rate, runs = money["saving"], money["return_on_investment"], money["break_even_runs"]
    said = f"The plan saves {saving:,.2f}" if saving >= 0 else f"The plan costs {-saving:,.2f} more"
    said += "." if rate is None else f", a return of {rate:.1%}."
    if runs is None:
        return f"{said} More training runs would not repay its up-front cost."
    return f"{said} Its up-front cost is repaid after {runs:,} run{'s' * (runs > 1)}." if runs else said
