"""Mix: a share of generated rows, what it does to each class, and whether it helps."""

from typing import Any

import gradio as gr

from synth.data.rows import Rows
from synth.engine.selector import Selector
from synth.report.overview import Composition
from synth.ui.fields import MoreOptions
from synth.ui.forms import command, given
from synth.ui.jobs import Task
from synth.ui.markup import explained, html, notice
from synth.ui.view import View
from synth.ui.widgets import Values, heading, on, pane, picker
from synth.ui.workspace import stem_of

WHEN_SHORT = {
    "Keep every row": "keep",
    "Drop real rows": "drop-real",
    "Upweight generated rows": "reweight",
}


def build(view: View) -> None:
    with gr.Row():
        with gr.Column(elem_classes="side", scale=0):
            real, synthetic = picker("Real rows"), picker("Generated rows")
            test = picker("Test rows", info="Optional. By default, the real rows' test split.")
            by_class = gr.Checkbox(label="Apply the share within each class")
            floor = gr.Textbox(
                label="Fill each class up to", placeholder="rows per class; replaces the share", max_lines=1
            )
            short = gr.Dropdown([*WHEN_SHORT.items()], label="When short of generated rows", filterable=False)
            sweep = gr.Button("Find the best share")
            more = MoreOptions(view, "sweep", ["real", "synthetic", "test"], "Options of the search")
            heading("Keep it")
            name = gr.Textbox(label="Mix name", placeholder="NAME-mix", max_lines=1)
            save = gr.Button("Save", variant="primary")
            view.place_problem()
        with gr.Column():
            with gr.Column(elem_classes="sheet"):
                share = gr.Slider(0, 100, 50, step=1, label="Generated rows, % of the mix", buttons=[])
                composition = pane("mix-composition")
            curve = pane("sweep")
    data = {"real": real, "synthetic": synthetic, "test": test}

    def named(values: Values) -> dict[str, Any]:
        return given({key: values[field] for key, field in data.items()})

    def options(values: Values) -> dict[str, Any]:
        if filled := (values[floor] or "").strip():
            return named(values) | {"floor": filled}
        when_short = None if values[short] == "keep" else values[short]
        chosen = given({"by_class": values[by_class] or None, "when_short": when_short})
        return named(values) | {"fraction": (values[share] or 0) / 100} | chosen

    def task(values: Values) -> Task:
        return Task(
            "mix", options(values), view.workspace.out(values[name], f"{stem_of(values[real])}-mix", "mix")
        )

    @explained
    def compose(values: Values) -> str:
        if not (values[real] and values[synthetic]):
            return notice("Choose real and generated rows, then move the slider.")
        stage = view.workspace.stage("mix", options(values))
        assert isinstance(stage, Selector)
        selection = stage.select()
        rows = Rows.of(selection.rows)
        training = rows.subset(rows.equals("split", "train") & rows.is_null("rejected"))
        line = command(task(values), view.workspace.root)
        return html("mix", composition=Composition.of(training), notes=selection.notes, command=line)

    def saved_sweep(values: Values) -> Any:
        return view.saved("sweep", named(values) | more.read(values))

    @explained
    def swept(values: Values) -> str:
        return html("sweep", report=saved_sweep(values)[0]) if values[real] and values[synthetic] else ""

    def start_sweep(values: Values) -> None:
        view.start(f"Sweep of {values[synthetic]}", saved_sweep(values)[1])

    def keep(values: Values) -> None:
        view.start(f"Save {task(values).out}", task(values))

    def take_share(event: gr.EventData) -> int:
        return round(100 * float(event.fraction))

    own: dict[str, Any] = data | {
        "share": share,
        "by_class": by_class,
        "floor": floor,
        "when_short": short,
        "save_as": name,
    }
    mixing, sweeping = {*own.values()}, {*data.values(), *more.fields.values()}
    view.offer(real, synthetic, test)
    view.remember(own | more.fields, ["real", "synthetic"], view.by_origin("real", "synthetic"))
    on([view.shown_anew, *(field.change for field in mixing)], compose, mixing, composition)
    on([view.shown, *(field.change for field in sweeping)], swept, sweeping, curve)
    on([floor.change], lambda filled: gr.update(visible=not (filled or "").strip()), [floor], share)
    on([curve.click], take_share, [], share)
    view.act(sweep.click, start_sweep, sweeping)
    view.act(save.click, keep, mixing)
