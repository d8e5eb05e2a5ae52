"""Generate: any registered generator, with a form from its options, a preview and a full run."""

from contextlib import suppress
from typing import Any

import gradio as gr

from synth.engine import registry
from synth.engine.generator import Generator
from synth.engine.stage import Stage
from synth.errors import SynthError
from synth.ui.fields import StageForm
from synth.ui.forms import equivalent, missing
from synth.ui.jobs import Task
from synth.ui.markup import explained, html, notice
from synth.ui.outcome import outcome
from synth.ui.preview import preview
from synth.ui.view import View
from synth.ui.widgets import name_box, on, pane, picker, slowly
from synth.ui.workspace import stem_of

SOURCE, NO_DATA = "from", ("None: from prompts or noise", "")
SUGGESTED = {"image": "randaugment", "audio": "audio", "text": "edits"}
QUICK_ROWS, SLOW_ROWS = 6, 3


def build(view: View) -> None:
    workspace = view.workspace
    with gr.Row():
        with gr.Column(elem_classes="side", scale=0):
            source = picker("Your data")
            name = gr.Dropdown([*registry.registered(registry.GENERATORS)], value=None, label="Generator")
            form = StageForm(view, name, source, lambda kind: SOURCE)
        with gr.Column():
            with gr.Row(elem_classes="actions"):
                look, out = gr.Button("Preview", scale=0), name_box("Name of the new dataset")
                run = gr.Button("Run in full", variant="primary", scale=0)
            view.place_problem()
            changes = pane("preview", value=notice("Rendering a few samples…", "busy"))
            result, same = pane("generate-result"), pane("equivalent")
    typed = form.typed

    def task(generator: str, dataset: str | None, held: str, saved_as: str | None) -> Task:
        registry.load(generator or "", registry.GENERATORS)
        options = form.read(generator, dataset, held)
        usual = f"{stem_of(dataset)}-{generator}" if SOURCE in options else generator
        return Task(generator, options, workspace.out(saved_as, usual, generator))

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

    def written(*form_values: Any) -> tuple[str, str]:
        """What these options have made, if they have been run, and the same as a command."""
        made = command = ""
        with suppress(SynthError, OSError):
            wanted = task(*form_values)
            command = equivalent(wanted, workspace.root)
            if (workspace.root / wanted.out).exists():
                made = outcome(workspace, wanted.out, workspace.stage(wanted.stage, wanted.options))
        return made, command

    def start(*form_values: Any) -> None:
        wanted = task(*form_values)
        view.start(f"Generate {wanted.out}", wanted)

    def suited(dataset: str | None, generator: str | None) -> str | None:
        """A generator for the data's kind of media, unless the user has chosen a less usual one."""
        with suppress(SynthError, OSError, IndexError):
            if generator in (None, *SUGGESTED.values()):
                media = workspace.open(dataset).rows.slice(0, 1, ["media"])["media"][0].as_py()
                return SUGGESTED.get(media, generator)
        return generator

    def follow(dataset: str, values: dict[str, Any]) -> dict[str, Any]:
        return {SOURCE: dataset, "generator": suited(dataset, values["generator"])}

    state: list[Any] = [name, source, typed, out]
    on([view.arrived], lambda: gr.update(choices=[NO_DATA, *workspace.readable()]), [], source)
    view.remember(
        dict(zip(("generator", SOURCE, "options", "save_as"), state, strict=True)), [SOURCE], follow
    )
    on([source.input], suited, [source, name], name)
    # One listener for all, so that a slow preview cannot arrive after the one that should replace it.
    on([view.shown_anew, name.change, source.change, typed.change], show_if_quick, state, changes)
    slowly([look.click], show, state, changes, "Rendering a few samples…")
    on([view.shown, *(field.change for field in state)], written, state, [result, same])
    view.act(run.click, start, state)


def _is_quick(kind: type[Stage]) -> bool:
    return issubclass(kind, Generator) and not kind.learned and "model" not in kind.model_fields
