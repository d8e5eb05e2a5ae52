"""Review: accept, reject or relabel a queue of samples, one key at a time."""

from collections import Counter
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np

from synth.curate.review import Decision
from synth.curate.selection.columns import SUGGESTED, SUSPECT
from synth.data.columns import OWN
from synth.data.dataset import Dataset
from synth.errors import SynthError
from synth.report.overview import values_of
from synth.ui.cards import card_of, cards, stored_card
from synth.ui.jobs import Task
from synth.ui.markup import explained, html, notice
from synth.ui.queues import TO_LABEL, decided, decisions_file, queue, queues, record
from synth.ui.widgets import View, on, pane, picker

UPCOMING, RECENT, TWINS, MOST_LABELS = 8, 8, 4, 40


def build(view: View) -> None:
    workspace = view.workspace
    with gr.Row(elem_classes="actions"):
        source = picker("Dataset to review")
        order = gr.Dropdown([], label="Queue", interactive=True)
        name = gr.Textbox(label="New dataset", placeholder="NAME-reviewed", max_lines=1)
        apply = gr.Button("Apply decisions", variant="primary", scale=0)
    problem, desk = pane("review-problem"), pane("desk")

    @explained
    def show(reference: str | None, key: str | None) -> str:
        if not reference:
            return notice("Choose a dataset. Every decision is saved as you make it.")
        dataset = workspace.open(reference)
        return _desk(dataset, key or "all:", decided(workspace, dataset))

    def choose(reference: str | None, key: str | None = None) -> Any:
        try:
            found = queues(workspace.open(reference))
        except (SynthError, OSError):
            found = {}
        key = key if key in found else next(iter(found), None)
        return gr.update(choices=[(title, key) for key, title in found.items()], value=key), show(
            reference, key
        )

    @explained
    def save(event: gr.EventData) -> str:
        label = event.label.strip() if event.act == "relabel" else None
        rows = workspace.opened(event.dataset).stored_rows
        found = rows.find([event.id])
        content = next(iter(rows.take(found[found >= 0], ["sha256"])["sha256"].to_pylist()), None)
        record(decisions_file(workspace), Decision(event.id, event.act, label, content))
        return ""

    def decide(event: gr.EventData, reference: str, key: str) -> tuple[str, str]:
        return save(event), show(reference, key)

    @explained
    def start(reference: str, out: str | None) -> str:
        if not decided(workspace, workspace.open(reference)):
            raise SynthError("Nothing has been decided about this dataset yet.")
        out = view.out(out or f"{Path(reference).stem}-reviewed")
        options = {"from": reference, "decisions": workspace.name_of(decisions_file(workspace).parent)}
        return view.start(f"Review into {out}", Task("review", options, out))

    view.offer(source)
    on(view.shown[:1], choose, [source, order], [order, desk])
    on([source.change], lambda reference: choose(reference), [source], [order, desk])
    on([order.input], show, [source, order], desk)
    on([desk.click], decide, [source, order], [problem, desk], trigger_mode="multiple")
    on([apply.click], start, [source, name], problem)


def _desk(dataset: Dataset, key: str, decisions: dict[str, Decision]) -> str:
    rows, positions = dataset.stored_rows, queue(dataset, key)
    waiting = positions[~np.isin(positions, rows.find([*decisions]))]
    upcoming = rows.take(waiting[: UPCOMING + 1]).to_pylist()
    current = upcoming[0] if upcoming else {}
    twins = np.setdiff1d(np.flatnonzero(rows.equals("sha256", current.get("sha256"))), waiting[:1])
    shown = {"file", "group", "split", key.partition(":")[2]}
    hidden = {*OWN, SUGGESTED, SUSPECT, *dataset.record.drawn} - shown
    return html(
        "desk",
        dataset=dataset,
        card=current and stored_card(dataset, current, large=True),
        facts={n: v for n, v in current.items() if n not in hidden and isinstance(v, str | int | float)},
        suggested=current.get(SUGGESTED) if current.get(SUGGESTED) != current.get("label") else None,
        needs_label=key == TO_LABEL and not current.get("label"),
        twins=cards(dataset, rows.take(twins[:TWINS])),
        upcoming=[stored_card(dataset, row, large=True) for row in upcoming[1:]],  # and so ready in time
        recent=[(card_of(dataset, d.id), d) for d in [*decisions.values()][: -RECENT - 1 : -1]],
        labels=[*values_of(rows, "label")][:MOST_LABELS],
        tally=Counter(decision.decision for decision in decisions.values()),
        total=len(positions),
        left=len(waiting),
    )
