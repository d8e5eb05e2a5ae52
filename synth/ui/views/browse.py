"""Browse: the workspace's datasets, and one of them: its samples, lineage, versions and exports."""

from itertools import count
from typing import Any

import gradio as gr

from synth.data.dataset import Dataset
from synth.errors import SynthError
from synth.ui.address import Address, link
from synth.ui.decisions import applying
from synth.ui.facets import facets_of
from synth.ui.forms import given
from synth.ui.graph import graph_of
from synth.ui.grid import Grid
from synth.ui.housekeeping import Housekeeping
from synth.ui.jobs import Task
from synth.ui.markup import explained, failure, html, notice
from synth.ui.shelf import summaries
from synth.ui.transfers import keep_upload
from synth.ui.view import View
from synth.ui.widgets import on, pane
from synth.ui.workspace import Workspace, stem_of

PANELS = ("samples", "lineage", "versions", "export", "manage")
COLUMN_OPTIONS = ("label_column", "text_column", "group_column")
MOST_SIMILAR = 240
ONE_VOICE = {"engines": ["piper"], "voices": ["en_US-ljspeech-medium"], "check": False}
DEMO = (
    Task("tts", {"words": ["yes", "no", "stop"], "per_class": 12} | ONE_VOICE, "demo-speech"),
    Task("audio", {"from": "demo-speech", "views": 4, "duration": 1}, "demo-augmented"),
)


def build(view: View) -> None:
    workspace = view.workspace
    with gr.Row():
        with gr.Column(elem_classes="side narrow", scale=0):
            shelf, adding = pane("shelf"), pane("add")
        with gr.Column():
            about = pane("about")
            view.place_problem()
            last_decided, body = pane("last-decided"), pane("panel")

    def show(event: gr.EventData) -> dict[Any, Any]:
        address, listed = Address.parse(event.query), summaries(workspace)
        name = address["dataset"]
        if not name and (newest := next((each for each in listed if listed[each].origins), None)):
            return view.go(link(view="browse", dataset=newest))
        shown: dict[Any, Any] = {
            shelf: html("shelf", datasets=listed, chosen=name.partition("@")[0]),
            adding: html("add", sources=workspace.plain_sources(), columns=COLUMN_OPTIONS),
        }
        shown |= {last_decided: ""} if event.entered else {}
        if not name:
            return shown | {about: html("welcome", root=workspace.root), body: ""}
        try:
            dataset = workspace.open(name, address["stage"])
            return shown | {
                about: _about(address, dataset),
                body: _panel(view, address, event.entered),
            }
        except (SynthError, OSError) as error:
            manage = explained(Housekeeping(workspace, view.jobs, address).manage)
            return shown | {about: failure(error), body: manage() if name in listed else ""}

    def act(event: gr.EventData) -> dict[Any, Any]:
        address, fields = Address.parse(event.query), Address.parse(event.fields)
        keeping = Housekeeping(workspace, view.jobs, address)
        match event.act:
            case "relabel" | "reject" | "accept":
                done = explained(_grid(view, address).decide)(event.act, fields)
                return {last_decided: done, body: _panel(view, address, False)}
            case "take-back":
                _grid(view, address).take_back(event.earlier, event.said)
                return {last_decided: "", body: _panel(view, address, False)}
            case "rename":
                return view.go(keeping.rename(fields["name"]))
            case "delete":
                return view.go(keeping.delete(event.title))
            case "update" | "gc" | "forget":
                view.start(*keeping.job(event.act))
                return view.go(link(view="browse", dataset=keeping.name, panel=address["panel"]))
            case "export":
                view.start(*keeping.export(fields))
            case "apply":
                view.start(*applying(workspace, address["dataset"], None))
            case "demo":
                view.start("Demo", *DEMO)
            case "add" | "uploaded":
                _add(view, event, fields)
        return {}

    on([view.arrived], show, [], [view.navigator, shelf, adding, about, last_decided, body])
    for each in (adding, about, last_decided, body):
        view.act(each.click, act, outputs=[last_decided, body])


def _about(address: Address, dataset: Dataset) -> str:
    facets, panel = facets_of(dataset), address["panel"] or PANELS[0]
    stage = address["stage"] and dataset.record.stage
    return html(
        "about",
        name=address["dataset"],
        stages=[member.record.stage for member in dataset.lineage],
        composition=facets.composition,
        splits=facets.values["split"],
        reasons=facets.reasons,
        notes=dataset.notes,
    ) + html("panels", name=address["dataset"], panels=PANELS, panel=panel, stage=stage)


def _panel(view: View, address: Address, entered: bool) -> str:
    """Its buttons act on the address that it was drawn for, and not on a filter that is still being typed."""
    return html("panel", address=address, content=_content(view, address, entered))


@explained
def _content(view: View, address: Address, entered: bool) -> str:
    keeping = Housekeeping(view.workspace, view.jobs, address)
    match address["panel"]:
        case "lineage":
            return html(
                "lineage", name=address["dataset"], graph=graph_of(view.workspace.open(address["dataset"]))
            )
        case "versions":
            return keeping.versions()
        case "export":
            return keeping.exports()
        case "manage":
            return keeping.manage()
    if address["similar"]:
        found, task = _similar(view, address)
        if found is None and entered and task.out not in view.jobs.busy():
            view.start(f"Find samples like {address['similar'][:8]}", task)
        if found is None:
            is_running = task.out in view.jobs.busy()
            return (
                notice("Comparing the samples…", "busy") if is_running else notice("The search has stopped.")
            )
    return _grid(view, address).draw()


def _similar(view: View, address: Address) -> tuple[dict[str, float] | None, Task]:
    options = {"from": address["dataset"], "id": address["similar"], "count": MOST_SIMILAR}
    report, task = view.saved("similar", options)
    if report is None:
        return None, task
    return {report["id"]: 1.0} | {row["id"]: row["cosine"] for row in report["nearest"]}, task


def _grid(view: View, address: Address) -> Grid:
    dataset = view.workspace.open(address["dataset"], address["stage"])
    return Grid(view.workspace, dataset, address, _similar(view, address)[0] if address["similar"] else None)


def _add(view: View, event: gr.EventData, fields: Address) -> None:
    workspace, source, settle = view.workspace, fields["source"].strip(), None
    if event.act == "uploaded":
        out = workspace.out(fields["name"], stem_of(event.top) or _unused(workspace), "ingest")
        view.jobs.check_free({out})
        source, settle = keep_upload(workspace, event.batch, out)
    elif not source:
        raise SynthError("Drop some files, or name a folder or a list on the server.")
    else:
        out = workspace.out(fields["name"], f"{stem_of(source)}-data", "ingest")
    options = given({"from": source} | {key: fields[key].strip() for key in COLUMN_OPTIONS})
    view.jobs.start(f"Add {out}", Task("ingest", options, out), settle=settle)


def _unused(workspace: Workspace) -> str:
    """Loose files have no name by which to be the next version of anything."""
    names = (f"upload-{number}" for number in count(1))
    return next(name for name in names if not (workspace.root / name).exists())
