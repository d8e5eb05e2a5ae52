"""Gap: two datasets side by side."""

from typing import Any

import gradio as gr

from synth.report.overview import one_of_each
from synth.ui.cards import card_of, cards
from synth.ui.fields import MoreOptions
from synth.ui.forms import given
from synth.ui.markup import explained, html, notice
from synth.ui.view import View
from synth.ui.widgets import Values, on, pane, picker

GLANCE = 5


def build(view: View) -> None:
    with gr.Row(elem_classes="actions"):
        real, other = picker("Real data"), picker("Data to compare")
        measure = gr.Button("Measure the gap", variant="primary", scale=0)
    more = MoreOptions(view, "gap", ["real", "other"])
    view.place_problem()
    result = pane("gap-result")

    def saved(values: Values) -> Any:
        return view.saved("gap", given({"real": values[real], "other": values[other]}) | more.read(values))

    @explained
    def show(values: Values) -> str:
        if not all(names := [values[real], values[other]]):
            return notice("Choose real data and the data to compare with it, to measure their domain gap.")
        sides = [view.workspace.open(name) for name in names]
        glances = [cards(side, one_of_each(side.rows, GLANCE)) for side in sides]
        return html(
            "gap", report=saved(values)[0], sides=sides, names=names, glances=glances, card_of=card_of
        )

    def start(values: Values) -> None:
        view.start(f"Gap from {values[real]} to {values[other]}", saved(values)[1])

    fields = {"real": real, "other": other} | more.fields
    view.offer(real, other)
    view.remember(fields, ["real", "other"], view.by_origin("real", "other"))
    on([view.shown, *(field.change for field in fields.values())], show, {*fields.values()}, result)
    view.act(measure.click, start, {*fields.values()})
