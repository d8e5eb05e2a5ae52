"""Curate and Tune: a selector or a measure, with a form from its options, and what it dropped or found."""

from typing import Any

import gradio as gr

from synth.engine import registry
from synth.engine.stage import Stage
from synth.errors import unknown
from synth.ui.fields import StageForm
from synth.ui.forms import equivalent, missing, options_of
from synth.ui.jobs import Task
from synth.ui.markup import explained, notice
from synth.ui.outcome import outcome
from synth.ui.view import View
from synth.ui.widgets import name_box, on, pane, picker
from synth.ui.workspace import EXPORTS, stem_of

FIRST = ("dedup", "regurgitation", "filter", "audit", "reweight", "select", "label-errors", "query")
TUNING = ("tune", "validate", "cost")
ELSEWHERE = "diff forget gap gc kws log mix review run similar spotter sweep update".split()  # noqa: SIM905
NOT_IN_A_PAGE = ("doctor", "info", "listen", "recipe", "replay", "trace", "ui")


def curate(view: View) -> None:
    steps = dict.fromkeys([*FIRST, *registry.registered(registry.COMMANDS)])
    hint = "Choose your data and a step: deduplicate, filter, reweight, pick a coreset, export."
    _build(view, [step for step in steps if step not in (*TUNING, *ELSEWHERE, *NOT_IN_A_PAGE)], None, hint)


def tune(view: View) -> None:
    _build(
        view,
        [*TUNING],
        "tune",
        "Choose labelled data, to find the augmentation and data mix that train best.",
    )


def _build(view: View, steps: list[str], first: str | None, hint: str) -> None:
    workspace = view.workspace
    with gr.Row():
        with gr.Column(elem_classes="side", scale=0):
            source = picker("Your data")
            name = gr.Dropdown(steps, value=first, label="Step")
            form = StageForm(view, name, source, _subject)
        with gr.Column():
            with gr.Row(elem_classes="actions"):
                out, run = name_box("Name of the result"), gr.Button("Run", variant="primary", scale=0)
            view.place_problem()
            result = pane(f"{view.name}-result")

    def task(step: str, dataset: str | None, held: str, saved_as: str | None) -> tuple[Task, Stage]:
        """With its stage, since building one can mean listing a large folder."""
        if step not in steps:
            raise unknown("step", step or "", steps)
        options = form.read(step, dataset, held)
        stage = workspace.stage(step, options)
        if step == "export":
            place = workspace.own(
                EXPORTS, saved_as or f"{stem_of(dataset)}-{options.get('format', 'folder')}"
            )
        elif stage.makes_dataset:
            place = workspace.out(saved_as, f"{stem_of(dataset)}-{step}", step)
        else:
            place = workspace.name_of(workspace.report_folder(stage))
        return Task(step, options, place), stage

    @explained
    def show(step: str | None, dataset: str | None, held: str, saved_as: str | None) -> str:
        if not (step and dataset):
            return notice(hint)
        if blank := missing(step, form.read(step, dataset, held)):
            return notice(f"Fill in: {', '.join(blank)}.")
        wanted, stage = task(step, dataset, held, saved_as)
        made = outcome(workspace, wanted.out, stage) or notice(f"Press Run. The result goes to {wanted.out}.")
        return made + equivalent(wanted, workspace.root)

    def start(*form_values: Any) -> None:
        wanted = task(*form_values)[0]
        view.start(f"{wanted.stage.capitalize()} into {wanted.out}", wanted)

    def offer(step: str | None) -> Any:
        if step in steps and _subject(registry.stage_class(step)) == "model":
            return gr.update(label="Your model", choices=workspace.models())
        return gr.update(label="Your data", choices=workspace.readable())

    state: dict[str, Any] = {"step": name, "from": source, "options": form.typed, "save_as": out}
    view.remember(state, ["from"])
    on([view.shown, name.change], offer, [name], source)
    on([view.shown, *(field.change for field in state.values())], show, [*state.values()], result)
    view.act(run.click, start, [*state.values()])


def _subject(kind: type[Stage]) -> str:
    """The option that a command takes first."""
    return next((o.key for o in options_of(kind) if o.is_positional), "from")
