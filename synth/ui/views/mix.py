"""Mix: a share of generated rows, what it does to each class, and whether it helps."""

from typing import Any

import gradio as gr

from synth.commands.export import WRITERS
from synth.data.rows import Rows
from synth.engine.selector import Selector
from synth.report.overview import Composition
from synth.ui.fields import MoreOptions
from synth.ui.forms import command, given
from synth.ui.jobs import Task
from synth.ui.markup import explained, html, notice
from synth.ui.widgets import Values, View, heading, on, pane, picker

WHEN_SHORT = {
    "Keep every row": "keep",
    "Drop real rows": "drop-real",
    "Weight generated rows up": "reweight",
}


def build(view: View) -> None:
    with gr.Row():
        with gr.Column(elem_classes="side", scale=0):
            real, synthetic = picker("Real rows"), picker("Generated rows")
            test = picker("Test rows", info="Optional. By default, the real rows' test split.")
            by_class = gr.Checkbox(label="Meet the share in every class")
            floor = gr.Textbox(
                label="Fill each class up to", placeholder="rows; in place of the share", max_lines=1
            )
            short = gr.Dropdown([*WHEN_SHORT.items()], label="With too few generated rows", filterable=False)
            sweep = gr.Button("Find the best share")
            more = MoreOptions(view, "sweep", ["real", "synthetic", "test"], "Options of the search")
            heading("Keep it")
            with gr.Row():
                name = gr.Textbox("mix", label="Mix name", max_lines=1, min_width=120)
                layout = gr.Dropdown([*WRITERS], label="Export layout", filterable=False, min_width=120)
            with gr.Row():
                save = gr.Button("Save", variant="primary", min_width=100)
                export = gr.Button("Save and export", min_width=100)
            problem = pane("mix-problem")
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

    @explained
    def compose(values: Values) -> str:
        if not (values[real] and values[synthetic]):
            return notice("Choose real and generated rows, then move the slider.")
        stage = view.workspace.stage("mix", options(values))
        assert isinstance(stage, Selector)
        selection = stage.select()
        rows = Rows.of(selection.rows)
        training = rows.subset(rows.equals("split", "train") & rows.is_null("rejected"))
        line = command(Task("mix", options(values), values[name] or "mix"), view.workspace.root)
        return html("mix", composition=Composition.of(training), notes=selection.notes, command=line)

    def saved_sweep(values: Values) -> Any:
        return view.saved("sweep", named(values) | more.read(values))

    @explained
    def swept(values: Values) -> str:
        return html("sweep", report=saved_sweep(values)[0]) if values[real] and values[synthetic] else ""

    @explained
    def start_sweep(values: Values) -> str:
        return view.start(f"Sweep of {values[synthetic]}", saved_sweep(values)[1])

    @explained
    def keep(values: Values) -> str:
        tasks = [Task("mix", options(values), out := view.out(values[name]))]
        if kind := values.get(layout):
            tasks.append(Task("export", {"from": out, "format": kind}, view.out(f"{out}-{kind}", "exports")))
        return view.start(f"Save {out}", *tasks)

    def take_share(event: gr.EventData) -> int:
        return round(100 * float(event.fraction))

    mixing: set[Any] = {*data.values(), share, by_class, floor, short, name}
    sweeping = {*data.values(), *more.fields}
    view.offer(real, synthetic, test)
    on([view.shown[0], *(field.change for field in mixing)], compose, mixing, composition)
    on([*view.shown, *(field.change for field in sweeping)], swept, sweeping, curve)
    on([floor.change], lambda filled: gr.update(visible=not (filled or "").strip()), [floor], share)
    on([curve.click], take_share, [], share)
    on([sweep.click], start_sweep, sweeping, problem)
    on([save.click], keep, mixing, problem)
    on([export.click], keep, {layout, *mixing}, problem)
