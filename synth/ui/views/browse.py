"""Browse: the workspace's datasets, and a filtered, paged grid of one."""

from pathlib import Path
from typing import Any

import gradio as gr

from synth.commands.export import WRITERS
from synth.data.condition import Condition
from synth.data.dataset import Dataset
from synth.errors import SynthError
from synth.report.overview import Composition, values_of
from synth.ui.cards import cards
from synth.ui.forms import given
from synth.ui.jobs import Task
from synth.ui.markup import explained, failure, html
from synth.ui.rows import RowQuery, rejected_rows, score_columns
from synth.ui.shelf import summaries
from synth.ui.widgets import View, on, pane, picker

PAGE, MOST_CHOICES = 48, 2000
FACETS = ("label", "origin", "generator", "split")
NO_SCORE = ("none", "")
ONE_VOICE = {"engines": ["piper"], "voices": ["en_US-ljspeech-medium"], "check": False}
DEMO = (
    Task("tts", {"words": ["yes", "no", "stop"], "per_class": 12} | ONE_VOICE, "demo-speech"),
    Task("audio", {"from": "demo-speech", "views": 4, "duration": 1}, "demo-augmented"),
)


def build(view: View) -> None:
    workspace, chosen = view.workspace, gr.State("")
    with gr.Row():
        with gr.Column(elem_classes="side narrow", scale=0):
            shelf = pane("shelf")
            _add_and_export(view, chosen)
        with gr.Column():
            about = pane("about")
            with gr.Row(elem_id="filters", visible=False) as filters:
                which = gr.Dropdown(["kept", "rejected"], label="Show", filterable=False, min_width=100)
                facets = [gr.Dropdown([], label=f.title(), multiselect=True, min_width=130) for f in FACETS]
                score = gr.Dropdown([NO_SCORE], label="Score", min_width=130)
                order = gr.Dropdown(["highest", "lowest"], label="First", filterable=False, min_width=100)
                bounds = [
                    gr.Textbox("", label=end, max_lines=1, min_width=70, scale=0) for end in ("Min", "Max")
                ]
                where = gr.Textbox("", label="Where", placeholder="width > 200", max_lines=1, min_width=200)
            grid = pane("grid")
    controls = [which, where, score, order, *bounds, *facets]

    @explained
    def page(
        number: int,
        name: str,
        show: str,
        condition: str,
        column: str,
        first: str,
        low: str,
        high: str,
        *wanted: Any,
    ) -> str:
        dataset = workspace.open(name)
        rows = dataset.rows if show == "kept" else rejected_rows(dataset)
        if condition and condition.strip():
            rows = rows.subset(*Condition(condition).masks([rows]))
        query = RowQuery(
            dict(zip(FACETS, wanted, strict=True)), column, _number(low), _number(high), first == "highest"
        )
        found = query.positions(rows)
        pages = max(-(-len(found) // PAGE), 1)
        number = min(max(number, 0), pages - 1)
        shown = cards(dataset, rows.take(found[number * PAGE : (number + 1) * PAGE]))
        return html("grid", cards=shown, total=len(found), page=number, pages=pages, size=PAGE, score=column)

    def select(name: str) -> dict[Any, Any]:
        listed = summaries(workspace)
        name = name if name in listed else next((n for n in listed if listed[n].origins), "")
        shown: dict[Any, Any] = {chosen: name, shelf: html("shelf", datasets=listed, chosen=name)}
        blank = shown | {filters: gr.update(visible=False), grid: ""}
        if not name:
            return blank | {about: html("welcome", root=workspace.root)}
        try:
            dataset = workspace.open(name)
            shown |= {about: _about(name, dataset), filters: gr.update(visible=True)}
            for facet, column in zip(facets, FACETS, strict=True):
                choices = [*values_of(dataset.stored_rows, column)][:MOST_CHOICES]
                shown[facet] = gr.update(choices=choices, value=[])
        except (SynthError, OSError) as error:
            return blank | {about: failure(error)}
        shown[score] = gr.update(choices=[NO_SCORE, *score_columns(dataset)], value="")
        shown |= zip((which, where, *bounds), ("kept", "", "", ""), strict=True)
        return shown | {grid: page(0, name, "kept", "", "", "", "", "", *[[]] * len(FACETS))}

    def look_again(name: str) -> dict[Any, Any]:
        listed = summaries(workspace)
        if name in listed and listed[name].origins:
            return {shelf: html("shelf", datasets=listed, chosen=name)}
        return select(name)

    def pick(event: gr.EventData) -> dict[Any, Any]:
        return select(event.name)

    def turn(event: gr.EventData, *values: Any) -> str:
        return page(int(event.page), *values)

    def demo() -> Any:
        return explained(view.start)("Demo", *DEMO) or gr.skip()

    everything = [chosen, shelf, about, filters, grid, *controls]
    changed = [*(field.input for field in (which, score, order, *facets)), *(end.change for end in bounds)]
    changed += [where.submit, where.blur]
    on(view.shown, look_again, [chosen], everything)
    on([shelf.click], pick, [], everything)
    on(changed, lambda *values: page(0, *values), [chosen, *controls], grid)
    on([grid.click], turn, [chosen, *controls], grid)
    on([about.click], demo, [], about)


def _number(typed: str | None) -> float | None:
    try:
        return float(typed) if typed and typed.strip("-. ") else None
    except ValueError:
        raise SynthError(f"'{typed}' is not a number.") from None


def _about(name: str, dataset: Dataset) -> str:
    return html(
        "about",
        name=name,
        stages=[member.record.stage for member in dataset.lineage],
        composition=Composition.of(dataset.rows),
        splits=values_of(dataset.rows, "split"),
        reasons=values_of(rejected_rows(dataset), "rejected"),
        notes=dataset.notes,
    )


def _add_and_export(view: View, chosen: gr.State) -> None:
    with gr.Accordion("Add your data", open=False):
        source = picker("Folder or list", info="In the workspace, or in a folder given to --allow.")
        name = gr.Textbox(label="Dataset name", max_lines=1)
        add = gr.Button("Add")
    with gr.Accordion("Export this dataset", open=False):
        layout = gr.Dropdown([*WRITERS], label="Layout", filterable=False)
        export = gr.Button("Export")
    problem = pane("browse-problem")

    @explained
    def ingest(path: str | None, out: str | None) -> str:
        out = view.out(out or f"{Path(path or '').stem}-data")
        return view.start(f"Add {out}", Task("ingest", given({"from": path}), out))

    @explained
    def write(dataset: str, kind: str) -> str:
        out = view.out(f"{Path(dataset).name}-{kind}", "exports")
        return view.start(f"Export {dataset}", Task("export", given({"from": dataset, "format": kind}), out))

    on(view.shown, lambda: gr.update(choices=view.workspace.plain_sources()), [], source)
    on([add.click], ingest, [source, name], problem)
    on([export.click], write, [chosen, layout], problem)
