"""A report's charts as SVG."""

import io
import warnings

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from synth.report.elements import Chart, Series

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
"""Okabe and Ito's, which stay apart for colour-blind readers."""
GREY, INK, LONGEST_LABEL = "#a6adb4", "#30363d", 20


def svg(chart: Chart) -> bytes:
    style = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "synth", "font.size": 9}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure = Figure((5.6, 3.5), layout="constrained")
        axes = figure.subplots()
        colours = iter(COLOURS * len(chart.series))
        for place, series in enumerate(chart.series):
            colour = GREY if series.reference else next(colours)
            if chart.kind == "bars":
                _bars(axes, series, colour, place, len(chart.series))
            elif chart.kind == "lines":
                _line(axes, series, colour)
            else:
                axes.scatter(series.x, series.y, 9, colour, alpha=0.6, linewidths=0, label=series.name)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label, axisbelow=True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e8eaed")
        if len(chart.series) > 1:
            figure.legend(loc="outside upper right", ncols=3, frameon=False)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return file.getvalue()


def _bars(axes: Axes, series: Series, colour: str, place: int, count: int) -> None:
    width, values = 0.8 / count, np.array(series.y)
    x = np.arange(len(values)) - 0.4 + (place + 0.5) * width
    axes.bar(x, values, width * 0.92, color=colour, label=series.name)
    if series.low:
        axes.vlines(x, series.low, series.high, INK, linewidth=0.8)
    labels = [_short(str(label)) for label in series.x]
    slanted = max(map(len, labels)) * len(labels) > 75
    axes.set_xticks(range(len(labels)), labels, rotation=30 * slanted, ha="right" if slanted else "center")


def _line(axes: Axes, series: Series, colour: str) -> None:
    axes.plot(series.x, series.y, "--" if series.reference else "o-", color=colour, ms=4, label=series.name)
    if series.low and len(series.x) > 1:
        axes.fill_between(np.array(series.x), series.low, series.high, color=colour, alpha=0.15, linewidth=0)
    elif series.low:
        axes.vlines(np.array(series.x), series.low, series.high, colour)


def _short(label: str) -> str:
    label = "".join(c if c.isprintable() else " " for c in label)
    return label if len(label) <= LONGEST_LABEL else f"{label[: LONGEST_LABEL - 1]}…"
