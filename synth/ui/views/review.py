"""Review: accept, reject or relabel a queue of samples, one key at a time."""

import uuid
from collections import Counter
from typing import Any

import gradio as gr
import numpy as np

from synth.curate.review import UNDO, Decision
from synth.curate.selection.columns import SUGGESTED, SUSPECT
from synth.data.columns import OWN
from synth.data.dataset import Dataset
from synth.errors import SynthError
from synth.ui.cards import card_of, cards, match_of, stored_card
from synth.ui.decisions import applying, decide, decided, said
from synth.ui.facets import facets_of
from synth.ui.markup import explained, failure, html, notice
from synth.ui.queues import TO_LABEL, queue, queues, twins_of
from synth.ui.view import View
from synth.ui.widgets import on, pane, picker

UPCOMING, RECENT, TWINS, MOST_LABELS = 8, 8, 4, 40


def build(view: View) -> None:
    workspace, own = view.workspace, gr.State([])
    with gr.Row(elem_classes="actions"):
        source = picker("Dataset to review")
        order = gr.Dropdown([], label="Queue", interactive=True, allow_custom_value=True)
        name = gr.Textbox(label="New dataset", placeholder="NAME-reviewed", max_lines=1)
        apply = gr.Button("Apply decisions", variant="primary", scale=0)
    view.place_problem()
    desk = pane("desk")

    @explained
    def show(reference: str | None, key: str | None, ids: list[str]) -> str:
        if not reference:
            return notice("Choose a dataset. Every decision is saved as you make it.")
        dataset = workspace.open(reference)
        return _desk(dataset, key or "all:", decided(workspace, dataset), ids)

    def choose(reference: str | None, key: str | None, ids: list[str]) -> Any:
        try:
            found = queues(workspace.open(reference))
        except (SynthError, OSError):
            found = {}
        key = key if key in found else next(iter(found), None)
        choices = [(title, key) for key, title in found.items()]
        return gr.update(choices=choices, value=key), show(reference, key, ids)

    def answer(event: gr.EventData, reference: str, key: str, ids: list[str]) -> str:
        """`ids` are this tab's decisions, which alone the key U takes back."""
        try:
            decision = Decision(event.id, event.act, event.label.strip() if event.act == "relabel" else None)
            decide(workspace, workspace.opened(event.dataset), [decision], {event.id: event.seen})
            ids[:] = [*(each for each in ids if each != event.id), *[event.id] * (event.act != UNDO)]
        except (SynthError, OSError) as error:
            return failure(error) + show(reference, key, ids)
        return show(reference, key, ids)

    view.offer(source)
    view.remember({"from": source, "queue": order, "save_as": name}, ["from"])
    on([view.shown, source.input], choose, [source, order, own], [order, desk])
    on([order.input], show, [source, order, own], desk)
    on([desk.click], answer, [source, order, own], desk, trigger_mode="multiple")
    view.act(apply.click, lambda *values: view.start(*applying(workspace, *values)), [source, name])


def _desk(dataset: Dataset, key: str, decisions: dict[str, Decision], own: list[str]) -> str:
    rows, positions = dataset.stored_rows, queue(dataset, key)
    waiting = positions[~np.isin(positions, rows.find([*decisions]))] if decisions else positions
    upcoming = rows.take(waiting[: UPCOMING + 1]).to_pylist()
    current = upcoming[0] if upcoming else {}
    shown = {"file", "group", "split", key.partition(":")[2]}
    hidden = {*OWN, SUGGESTED, SUSPECT, *dataset.record.drawn} - shown
    own = [each for each in own if each in decisions]
    recent = [*dict.fromkeys([*own[::-1], *reversed(decisions)])][:RECENT]
    return html(
        "desk",
        turn=uuid.uuid4().hex,
        dataset=dataset,
        card=current and stored_card(dataset, current, large=True),
        match=match_of(dataset, current, large=True),
        facts={n: v for n, v in current.items() if n not in hidden and isinstance(v, str | int | float)},
        suggested=current.get(SUGGESTED) if current.get(SUGGESTED) != current.get("label") else None,
        needs_label=key == TO_LABEL and not current.get("label"),
        twins=cards(dataset, rows.take(twins_of(dataset, waiting[:1])[:TWINS])),
        upcoming=[stored_card(dataset, row, large=True) for row in upcoming[1:]],  # and so ready in time
        recent=[(card_of(dataset, each), decisions[each], said(decisions[each])) for each in recent],
        can_undo=bool(own),
        labels=[*facets_of(dataset).values["label"]][:MOST_LABELS],
        tally=Counter(decision.decision for decision in decisions.values()),
        total=len(positions),
        left=len(waiting),
    )
