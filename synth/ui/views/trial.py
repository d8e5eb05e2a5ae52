"""The part of Keyword that tries a model: on a clip, live, and on hours of sound."""

from pathlib import Path
from typing import Any

import gradio as gr

from synth.errors import SynthError
from synth.report.schema import Report
from synth.spotting.detector import MODEL, MODEL_FILES
from synth.ui import listening
from synth.ui.forms import given
from synth.ui.jobs import Task
from synth.ui.markup import explained, html, notice
from synth.ui.view import View
from synth.ui.widgets import heading, microphone, on, pane, picker
from synth.ui.worker import BY_JOB, settled
from synth.ui.workspace import MODELS, Workspace


def training(workspace: Workspace, name: str) -> Task:
    return Task("spotter", {"from": name}, f"{workspace.own(MODELS, name)}/{BY_JOB}")


def model_of(workspace: Workspace, name: str | None) -> tuple[str, Report] | None:
    """The folder and the report of the model of this version of a dataset. A recipe may hold its own."""
    if name not in workspace.finished():
        return None
    task = training(workspace, name)
    folders = (settled(task.out, workspace.stage(task.stage, task.options)), f"{name}/stages/spotter")
    reports = ((folder, workspace.saved_report(workspace.root / folder)) for folder in folders)
    return next(((folder, report) for folder, report in reports if report), None)


def build(view: View, built: gr.Dropdown) -> dict[str, Any]:
    """Returns the fields to remember."""
    workspace = view.workspace
    with gr.Column(elem_classes="sheet", visible="hidden") as sheet:
        heading("Try the model", "Say one of the words, or something else.")
        with gr.Row():
            with gr.Column(min_width=200):
                recorder, upload = microphone("Speak to the model"), gr.UploadButton("Try a clip")
            with gr.Column(min_width=200):
                live, heard = pane("live"), pane("heard")
        heading(
            "Streaming test",
            "False rejects against false alarms per hour, on real audio that the model was not trained on.",
        )
        with gr.Row(elem_classes="actions"):
            positives, negatives = picker("Clips of the words"), picker("Audio without the words")
            test = gr.Button("Test", scale=0)
        tested, about = pane("stream-result"), pane("keyword-model")

    def folder_of(name: str | None) -> str:
        if not (model := model_of(workspace, name)):
            raise SynthError("Train a model first.")
        return model[0]

    def show(name: str | None) -> Any:
        try:
            model = model_of(workspace, name)
        except (SynthError, OSError):
            model = None
        if not model:
            return gr.update(visible="hidden"), "", ""
        files = {
            file: f"{model[0]}/{file}" for file in MODEL_FILES if (workspace.root / model[0] / file).exists()
        }
        described = html("model", report=model[1], files=files, name=Path(name or "").name)
        return gr.update(visible=True), html("live", model=files[MODEL]), described

    @explained
    def answer(name: str, clip: str | None) -> str:
        if not clip:
            raise SynthError("Nothing was recorded.")
        return listening.heard_in(workspace, f"{folder_of(name)}/{MODEL}", Path(clip))

    def saved(name: str, said: str | None, talk: str | None) -> tuple[Report | None, Task]:
        return view.saved("stream", given({"model": folder_of(name), "positives": said, "negatives": talk}))

    @explained
    def show_test(name: str, said: str | None, talk: str | None) -> str:
        if not (said and talk and model_of(workspace, name)):
            return ""
        report = saved(name, said, talk)[0]
        return html("outcome", found=[report], notes=[]) if report else notice("Press Test.")

    testing = [built, positives, negatives]
    view.offer(positives, negatives)
    on([view.shown, built.change], show, [built], [sheet, live, about])
    on([built.change, about.change], None, [], heard, js="() => ''")
    on([view.shown, *(field.change for field in testing)], show_test, testing, tested)
    view.act(test.click, lambda *values: view.start(f"Test {values[0]}", saved(*values)[1]), testing)
    for trigger, field in ((recorder.stop_recording, recorder), (upload.upload, upload)):
        on([trigger], lambda *clip: (answer(*clip), None), [built, field], [heard, field])
    return {"positives": positives, "negatives": negatives}
