"""Generate: any registered generator, with a form from its options, a preview and a full run."""

from pathlib import Path
from typing import Any

import gradio as gr

from synth.engine import registry
from synth.engine.generator import Generator
from synth.engine.stage import Stage
from synth.ui.fields import StageForm
from synth.ui.forms import equivalent, missing
from synth.ui.jobs import Task
from synth.ui.markup import explained, html, notice
from synth.ui.preview import preview
from synth.ui.shelf import summaries
from synth.ui.widgets import View, on, pane, picker, slowly

SOURCE = "from"
SUGGESTED = {"image": "randaugment", "audio": "audio", "text": "edits"}
QUICK_ROWS, SLOW_ROWS = 6, 3


def build(view: View) -> None:
    workspace = view.workspace
    with gr.Row():
        with gr.Column(elem_classes="side", scale=0):
            source = picker("Your data")
            name = gr.Dropdown([*registry.registered(registry.GENERATORS)], value=None, label="Generator")
            form = StageForm(view, name, lambda kind: SOURCE)
        with gr.Column():
            with gr.Row(elem_classes="actions"):
                look = gr.Button("Preview", scale=0)
                out = gr.Textbox(
                    label="Save as", placeholder="Name of the new dataset", show_label=False, max_lines=1
                )
                run = gr.Button("Run in full", variant="primary", scale=0)
            problem = pane("generate-problem")
            changes = pane("preview", value=notice("Rendering a few samples…", "busy"))
            same = pane("equivalent")
    typed = form.typed

    def task(generator: str, dataset: str | None, held: str, saved_as: str | None) -> Task:
        registry.load(generator or "", registry.GENERATORS)
        options = form.read(generator, dataset, held)
        usual = f"{Path(dataset or '').stem}-{generator}" if SOURCE in options else generator
        return Task(generator, options, view.out(saved_as or usual))

    @explained
    def show(*form_values: Any) -> str:
        wanted = task(*form_values)
        count = QUICK_ROWS if _is_quick(registry.stage_class(wanted.stage)) else SLOW_ROWS
        return html("preview", changes=preview(workspace, wanted.stage, wanted.options, count))

    @explained
    def show_if_quick(*form_values: Any) -> str:
        if not form_values[0]:
            return notice("Choose your data and a generator to see what it does.")
        wanted = task(*form_values)
        kind = registry.stage_class(wanted.stage)
        if blank := missing(wanted.stage, wanted.options):
            return notice(f"Fill in: {', '.join(blank).replace(SOURCE, 'your data')}.")
        return show(*form_values) if _is_quick(kind) else notice("This one loads a model. Press Preview.")

    def written(*form_values: Any) -> str:
        try:
            return equivalent(task(*form_values), workspace.root)
        except ValueError:
            return ""

    @explained
    def start(*form_values: Any) -> str:
        wanted = task(*form_values)
        return view.start(f"Generate {wanted.out}", wanted)

    def suggest(dataset: str | None, generator: str | None) -> Any:
        listed = {key: summary for key, summary in summaries(workspace).items() if summary.origins}
        dataset = dataset or max(listed, key=lambda key: listed[key].origins["real"] > 0, default=None)
        usual = SUGGESTED.get(listed[dataset].media) if dataset in listed else None
        return dataset, usual if generator in (None, *SUGGESTED.values()) and usual else generator

    state = [name, source, typed, out]
    view.offer(source)
    on([view.shown[0], source.input], suggest, [source, name], [source, name])
    # One listener for all, so that a slow preview cannot arrive after the one that should replace it.
    on([view.shown[0], name.change, source.change, typed.change], show_if_quick, state, changes)
    slowly([look.click], show, state, changes, "Rendering a few samples…")
    on([name.change, source.change, typed.change, out.change], written, state, same)
    on([run.click], start, state, problem)


def _is_quick(kind: type[Stage]) -> bool:
    return issubclass(kind, Generator) and not kind.learned and "model" not in kind.model_fields
