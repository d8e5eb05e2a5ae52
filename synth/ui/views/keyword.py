"""Keyword: from typed words to a data set, its validation, and a model to speak to."""

from contextlib import suppress
from typing import Any

import gradio as gr
import regex

from synth.data.versions import all_versions
from synth.data.words import plain
from synth.engine import registry
from synth.errors import SynthError
from synth.report.overview import one_of_each
from synth.report.schema import Report
from synth.ui.cards import cards
from synth.ui.facets import facets_of
from synth.ui.fields import MoreOptions
from synth.ui.forms import given
from synth.ui.jobs import Task
from synth.ui.markup import explained, html, notice
from synth.ui.preview import preview
from synth.ui.recordings import Recordings
from synth.ui.shelf import summaries
from synth.ui.view import View
from synth.ui.views import recorder, trial
from synth.ui.views.recorder import typed_words
from synth.ui.widgets import Values, heading, on, pane, picker, slowly
from synth.ui.workspace import Workspace

VOICES, EXAMPLES = 6, 12
USES = {"Test": "test", "Train": "train", "Train and test, split by speaker": "split", "Ignore": "none"}
OWN_FIELDS = ("words", "per_word", "real", "test")


def build(view: View) -> None:
    workspace, usual = view.workspace, registry.stage_class("kws").model_fields["per_word"].default
    with gr.Row():
        with gr.Column(elem_classes="side wide", scale=0):
            heading("Type your words", step=1)
            words = gr.Textbox(label="Words", placeholder="yes, no, hey computer", max_lines=1)
            more = MoreOptions(view, "kws", OWN_FIELDS, "Language, voices and noise")
            listen = gr.Button("Listen to a few voices")
            heading("Add real clips", "Optional. Use them to test the model on real voices.", step=2)
            of_the_clips = recorder.build(view, words)
            real = picker("Or other recordings", info="A folder for each word, in place of the clips above.")
            use = gr.Radio([*USES.items()], value="test", label="Use the real clips to")
            heading("Build the data set", step=3)
            with gr.Row():
                per_word = gr.Number(usual, label="Clips per word", precision=0, min_width=120)
                name = gr.Textbox(label="Name", max_lines=1, min_width=120)
            make = gr.Button("Build", variant="primary")
            view.place_problem()
        with gr.Column():
            voices = pane("voices")
            with gr.Row(elem_classes="actions"):
                built, train = picker("Keyword data set"), gr.Button("Train a model", scale=0)
            of_the_trial = trial.build(view, built)
            result = pane("keyword-result")

    @explained
    def speak(values: Values) -> str:
        spoken = registry.stage_class("tts").model_fields
        options = {key: value for key, value in more.read(values).items() if key in spoken}
        options |= given({"words": typed_words(values[words])}) | {"negatives": [], "check": False}
        return html("voices", changes=preview(workspace, "tts", options, VOICES))

    def start(values: Values) -> dict[Any, str]:
        typed = typed_words(values[words])
        options = given({"words": typed, "per_word": values[per_word]}) | more.read(values)
        options |= _with_real(workspace, values[real] or _clips_of(workspace, typed), values[use])
        out = workspace.out(values[name], regex.sub(r"\W+", "-", " ".join(typed))[:60] or "words", "kws")
        view.start(f"Build {out}", Task("kws", options, out), trial.training(workspace, out))
        return {built: out}

    def start_training(dataset: str) -> None:
        workspace.open(dataset)
        view.jobs.start(f"Train on {dataset}", trial.training(workspace, dataset))

    @explained
    def show(dataset: str | None) -> str:
        if dataset not in workspace.finished():
            return notice("Your data set, its validation and its model will appear here.")
        return _described(workspace, dataset)

    def heard() -> list[str]:
        return [key for key, summary in summaries(workspace).items() if summary.media == "audio"]

    def follow(dataset: str, values: dict[str, Any]) -> dict[str, Any]:
        return {"built": dataset} if dataset in heard() else {}

    fields = {"words": words, "real": real, "use": use, "per_word": per_word, "name": name} | more.fields
    view.offer(real)
    view.remember(fields | of_the_clips | of_the_trial | {"built": built}, ["built"], follow)
    on([view.shown], lambda: gr.update(choices=heard()), [], built)
    on([view.shown, built.change], show, [built], result)
    slowly([listen.click, words.submit], speak, {words, *more.fields.values()}, voices, "Loading the voices…")
    view.act(make.click, start, {*fields.values()}, [built])
    view.act(train.click, start_training, [built])


def _clips_of(workspace: Workspace, words: list[str]) -> str | None:
    """The folder of the page's clips, if it has any of these words."""
    recordings = Recordings(workspace)
    said = {plain(name.partition("/")[0]) for name in recordings.clips()}
    return recordings.name if said & {*map(plain, words)} else None


def _with_real(workspace: Workspace, folder: str | None, use: str) -> dict[str, Any]:
    if not folder or use == "none":
        return {}
    if use == "split" and len(workspace.open(folder).rows.unique("group")) < 2:
        raise SynthError(
            "All the clips are by one speaker, who cannot be both trained and tested on. "
            "If others spoke some of them, correct those clips' speaker. Otherwise choose Test or Train."
        )
    return (
        {"test": folder} if use == "test" else {"real": folder} | ({"hold_out": 0} if use == "train" else {})
    )


def _described(workspace: Workspace, name: str) -> str:
    dataset, validated = workspace.open(name), []
    with suppress(SynthError):
        validated = [each.record.version for each in all_versions(dataset.path) if each.record.reports]
    return html(
        "keyword",
        composition=facets_of(dataset).composition,
        cards=cards(dataset, one_of_each(dataset.rows, EXAMPLES)),
        notes=dataset.notes,
        found=[Report.model_validate(r) for key, r in dataset.record.reports.items() if key != "spotter"],
        validated=validated and f"{name}@{validated[-1]}",
    )
