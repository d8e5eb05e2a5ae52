"""Keyword: from typed words to a data set, its validation, and a model to speak to."""

from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import gradio as gr
import regex

from synth.data import audio
from synth.data.dataset import Dataset
from synth.engine import registry
from synth.errors import SynthError
from synth.report.overview import Composition, one_of_each
from synth.report.schema import Report
from synth.spotting.detector import MODEL, MODEL_FILES, KeywordDetector
from synth.training.spectrograms import RATE
from synth.ui import recordings
from synth.ui.cards import cards
from synth.ui.fields import MoreOptions
from synth.ui.forms import given
from synth.ui.jobs import Task
from synth.ui.markup import explained, failure, html, notice
from synth.ui.preview import preview
from synth.ui.rows import having
from synth.ui.shelf import summaries
from synth.ui.widgets import Values, View, heading, on, pane, picker, slowly
from synth.ui.worker import BY_JOB, settled

VOICES, EXAMPLES, LATEST = 6, 12, 6
USES = {"Test": "test", "Train": "train", "Both, by speaker": "split"}
OWN_FIELDS = ("words", "per_word", "real", "test")


def build(view: View) -> None:
    workspace = view.workspace
    with gr.Row():
        with gr.Column(elem_classes="side wide", scale=0):
            heading("Type your words", step=1)
            words = gr.Textbox(label="Words", placeholder="yes, no, hey computer", max_lines=1)
            more = MoreOptions(view, "kws", OWN_FIELDS, "Language, voices and noise")
            listen = gr.Button("Listen to a few voices")
            heading("Add real clips", "Optional. They measure how well the synthetic ones work.", step=2)
            real = _recorder(view, words)
            use = gr.Radio([*USES.items()], value="test", label="Use them to")
            heading("Build the data set", step=3)
            with gr.Row():
                per_word = gr.Number(
                    registry.stage_class("kws").model_fields["per_word"].default,
                    label="Clips for each word",
                    precision=0,
                    min_width=120,
                )
                name = gr.Textbox(label="Name", max_lines=1, min_width=120)
            make = gr.Button("Build", variant="primary")
            problem = pane("keyword-problem")
        with gr.Column():
            voices = pane("voices")
            built = _result(view)

    @explained
    def speak(values: Values) -> str:
        spoken = registry.stage_class("tts").model_fields
        options = {key: value for key, value in more.read(values).items() if key in spoken}
        options |= given({"words": _words(values[words])}) | {"negatives": [], "check": False}
        return html("voices", changes=preview(workspace, "tts", options, VOICES))

    def start(values: Values) -> Any:
        typed = _words(values[words])
        try:
            options = given({"words": typed, "per_word": values[per_word]}) | more.read(values)
            if folder := values[real]:
                options["test" if values[use] == "test" else "real"] = folder
                options |= {"hold_out": 0} if values[use] == "train" else {}
            out = view.out(values[name] or regex.sub(r"\W+", "-", " ".join(typed)).strip("-")[:60] or "words")
            return view.start(f"Build {out}", Task("kws", options, out), _training(view, out)), out
        except (SynthError, OSError) as error:
            return failure(error), gr.skip()

    view.offer(real)
    slowly([listen.click, words.submit], speak, {words, *more.fields}, voices, "Loading the voices…")
    on([make.click], start, {words, real, use, per_word, name, *more.fields}, [problem, built])


def _words(typed: str | None) -> list[str]:
    return [word.strip() for word in (typed or "").split(",") if word.strip()]


def _training(view: View, name: str) -> Task:
    return Task("spotter", {"from": name}, f"{view.out(Path(name).name, 'models')}/{BY_JOB}")


def _recorder(view: View, words: gr.Textbox) -> gr.Dropdown:
    """Returns the picker of real recordings, which turns to the clips that are added here."""
    with gr.Accordion("Record or upload", open=False):
        with gr.Row():
            word = gr.Dropdown([], label="Word said", allow_custom_value=True, min_width=120)
            speaker = gr.Textbox("me", label="Speaker", max_lines=1, min_width=120)
        microphone = _microphone("Record a clip")
        uploads = gr.UploadButton("Upload clips", file_count="multiple")
        kept = pane("recordings")
    real = picker("Real recordings", info="The clips added above, or any folder with a folder for each word.")

    @explained
    def listed() -> str:
        if not (names := recordings.latest(view.workspace, LATEST)):
            return ""
        clips = view.workspace.open(recordings.FOLDER)
        shown = cards(clips, clips.rows.subset(having(clips.rows, "file", names)).load())
        return html("recordings", composition=Composition.of(clips.rows), cards=shown)

    def add(said: str, who: str, files: Any) -> Any:
        try:
            files = files if isinstance(files, list) else [files] * bool(files)
            recordings.keep(view.workspace, said, who, [*map(Path, files)])
        except (SynthError, OSError) as error:
            return failure(error), gr.skip(), None
        return listed(), recordings.FOLDER, None

    def remove(event: gr.EventData) -> str:
        recordings.remove(view.workspace, event.file)
        return listed()

    def follow(typed: str, said: str | None) -> Any:
        choices = _words(typed)
        return gr.update(choices=choices, value=said if said in choices else next(iter(choices), None))

    on([words.change], follow, [words, word], word)
    on(view.shown[:1], listed, [], kept)
    on([kept.click], remove, [], kept)
    for trigger, field in ((microphone.stop_recording, microphone), (uploads.upload, uploads)):
        on([trigger], add, [word, speaker, field], [kept, real, field])
    return real


def _microphone(label: str) -> gr.Audio:
    return gr.Audio(label=label, sources=["microphone"], type="filepath", editable=False, elem_classes="mic")


def _result(view: View) -> gr.Dropdown:
    workspace = view.workspace
    with gr.Row(elem_classes="actions"):
        built = picker("Keyword data set")
        train = gr.Button("Train a model", scale=0)
    with gr.Column(elem_classes="sheet", visible=False) as trial:
        heading("Try the model", "Say one of the words, or something else.")
        with gr.Row():
            microphone, heard = _microphone("Speak to the model"), pane("heard")
        model = pane("keyword-model")
    result = pane("keyword-result")

    def model_of(name: str) -> tuple[Path, Report | None]:
        task = _training(view, name)
        folder = workspace.root / settled(task.out, workspace.stage(task.stage, task.options))
        return folder, workspace.saved_report(folder)

    def offered(name: str) -> tuple[Any, str]:
        folder, trained = model_of(name)
        if not trained:
            return gr.update(visible=False), ""
        paths = (
            folder.relative_to(workspace.root) / file for file in MODEL_FILES if (folder / file).exists()
        )
        links = {path.name: f"studio/model?{urlencode({'path': path})}" for path in paths}
        return gr.update(visible=True), html("model", report=trained, links=links, name=Path(name).name)

    def show(name: str | None) -> Any:
        if name not in workspace.finished():
            hint = notice("Your data set, its validation and its model will appear here.")
            return hint, gr.update(visible=False), ""
        try:
            return _described(workspace.open(name)), *offered(name)
        except (SynthError, OSError) as error:
            return failure(error), gr.update(visible=False), ""

    def offer(name: str | None) -> Any:
        heard = {key: s for key, s in summaries(workspace).items() if s.media == "audio"}
        usual = next((key for key, summary in heard.items() if summary.maker.startswith("kws")), None)
        return gr.update(choices=[*heard], value=name or usual), *show(name or usual)

    @explained
    def answer(name: str, clip: str | None) -> str:
        folder, trained = model_of(name)
        if not trained or not clip:
            raise SynthError("Train a model, then record a clip.")
        detector = KeywordDetector.open(workspace.allowlist.check(folder / MODEL))
        best = detector.best(audio.decode(Path(clip).read_bytes(), RATE))[detector.columns].tolist()
        odds = dict(sorted(zip(detector.keywords, best, strict=True), key=lambda pair: -pair[1]))
        return html("heard", odds=odds, fired=max(best) >= detector.threshold, threshold=detector.threshold)

    @explained
    def start(name: str) -> str:
        workspace.open(name)
        view.jobs.start(f"Train on {name}", _training(view, name))
        return ""

    on(view.shown, offer, [built], [built, result, trial, model])
    on([built.change], show, [built], [result, trial, model])
    on([train.click], lambda name: start(name) or gr.skip(), [built], result)
    on(
        [microphone.stop_recording],
        lambda *clip: (answer(*clip), None),
        [built, microphone],
        [heard, microphone],
    )
    return built


def _described(dataset: Dataset) -> str:
    return html(
        "keyword",
        composition=Composition.of(dataset.rows),
        cards=cards(dataset, one_of_each(dataset.rows, EXAMPLES)),
        notes=dataset.notes,
        found=[Report.model_validate(report) for report in dataset.record.reports.values()],
    )
