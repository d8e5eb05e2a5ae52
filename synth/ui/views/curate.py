"""Curate: any selector or measure, with a form from its options, and what it dropped or found."""

from itertools import count
from pathlib import Path
from typing import Any

import gradio as gr

from synth.data.record import holds_record, read_record
from synth.engine import registry
from synth.engine.stage import Stage
from synth.errors import unknown
from synth.report.schema import Report
from synth.ui import outcome
from synth.ui.fields import StageForm
from synth.ui.forms import equivalent, missing, options_of
from synth.ui.jobs import Task
from synth.ui.markup import explained, html, notice
from synth.ui.widgets import View, on, pane, picker

FIRST = ("dedup", "regurgitation", "filter", "audit", "reweight", "select", "label-errors", "query")
ELSEWHERE = ("gap", "kws", "mix", "review", "spotter", "sweep")
NOT_IN_A_PAGE = ("doctor", "info", "listen", "recipe", "replay", "run", "trace", "ui")


def build(view: View) -> None:
    workspace = view.workspace
    steps = [*dict.fromkeys([*FIRST, *registry.registered(registry.COMMANDS)])]
    steps = [step for step in steps if step not in ELSEWHERE + NOT_IN_A_PAGE]
    with gr.Row():
        with gr.Column(elem_classes="side", scale=0):
            source = picker("Your data")
            name = gr.Dropdown(steps, value=None, label="Step")
            form = StageForm(view, name, _subject)
        with gr.Column():
            with gr.Row(elem_classes="actions"):
                out = gr.Textbox(
                    label="Save as", placeholder="Name of the result", show_label=False, max_lines=1
                )
                run = gr.Button("Run", variant="primary", scale=0)
            problem, result = pane("curate-problem"), pane("curate-result")

    def task(step: str, dataset: str | None, held: str, saved_as: str | None) -> tuple[Task, str]:
        """With its job, since building a stage can mean listing a large folder."""
        if step not in steps:
            raise unknown("step", step or "", steps)
        options = form.read(step, dataset, held)
        stage, usual = workspace.stage(step, options), f"{Path(dataset or '').stem[:50]}-{step}"
        job = stage.job()
        if step == "export":
            place = view.out(saved_as or f"{usual}-{options.get('format', 'folder')}", "exports")
        elif not stage.makes_dataset:
            place = workspace.name_of(workspace.report_folder(stage))
        else:
            numbered = (view.out(usual if number == 1 else f"{usual}-{number}") for number in count(1))
            free = (each for each in numbered if not (workspace.root / each).exists() or job_in(each) == job)
            place = view.out(saved_as) if saved_as else next(free)
        return Task(step, options, place), job

    def job_in(folder: str) -> str | None:
        path = workspace.root / folder
        return read_record(path).job if holds_record(path) else None

    @explained
    def show(step: str | None, dataset: str | None, held: str, saved_as: str | None) -> str:
        if not (step and dataset):
            return notice(
                "Choose your data and a step: drop copies, filter, reweight, pick a coreset, export."
            )
        options = form.read(step, dataset, held)
        if blank := missing(step, options):
            return notice(f"Fill in: {', '.join(blank)}.")
        wanted, job = task(step, dataset, held, saved_as)
        return made_by(wanted, job) + equivalent(wanted, workspace.root)

    def made_by(wanted: Task, job: str) -> str:
        if report := workspace.saved_report(workspace.root / wanted.out):
            return html("outcome", found=[report], notes=[])
        if job_in(wanted.out) != job or not read_record(workspace.root / wanted.out).fingerprint:
            return notice(f"Press Run. The result goes to {wanted.out}.")
        made = workspace.open(wanted.out)
        reports = [*map(Report.model_validate, made.record.reports.values())]
        examples = outcome.dropped(made) | outcome.extremes(made) if made.record.kind == "selector" else {}
        notes = [*made.record.notes, *made.record.summary]
        return html("outcome", name=wanted.out, made=made, found=reports, examples=examples, notes=notes)

    @explained
    def start(*form_values: Any) -> str:
        wanted = task(*form_values)[0]
        return view.start(f"{wanted.stage.capitalize()} into {wanted.out}", wanted)

    def offer(step: str | None) -> Any:
        if step in steps and _subject(registry.stage_class(step)) == "model":
            return gr.update(label="Your model", choices=workspace.models())
        return gr.update(label="Your data", choices=workspace.readable())

    def go_on(event: gr.EventData) -> str:
        return str(event.name)

    state: list[Any] = [name, source, form.typed, out]
    on([*view.shown, name.change], offer, [name], source)
    on([result.click], go_on, [], source)
    on([*view.shown, *(field.change for field in state)], show, state, result)
    on([run.click], start, state, problem)


def _subject(kind: type[Stage]) -> str:
    """The option that a command takes first."""
    return next((o.key for o in options_of(kind) if o.is_positional), "from")
