"""What a task made: its reports, and a few samples for each reason to drop a row and each new score."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synth.data.dataset import Dataset
from synth.data.versions import latest_record
from synth.engine.stage import Stage
from synth.formats.files import EXPORT_MARK
from synth.report.cards import Card
from synth.report.overview import one_of_each
from synth.report.schema import Report, brief
from synth.ui.address import link
from synth.ui.cards import SIMILARITY, match_of, stored_card
from synth.ui.facets import facets_of
from synth.ui.markup import html
from synth.ui.rows import RowQuery, commonest_reasons, rejected_rows, scores_of
from synth.ui.workspace import Workspace

SHOWN, MOST_REASONS, MOST_SCORES = 10, 12, 3


@dataclass(frozen=True)
class Example:
    card: Card
    note: str = ""
    match: Card | None = None


@dataclass(frozen=True)
class Examples:
    title: str
    shown: list[Example]
    address: str
    """Of all such rows."""


def outcome(workspace: Workspace, out: str, stage: Stage | None = None) -> str:
    """Empty unless the folder holds a result, and if a stage is given, that very stage's."""
    if report := workspace.saved_report(workspace.root / out):
        return html("outcome", found=[report], notes=[])
    if (mark := workspace.root / out / EXPORT_MARK).is_file() and stage:
        return html("outcome", export=out, found=[], notes=[]) * (mark.read_text("utf-8") == stage.job())
    record = latest_record(workspace.root / out)
    if not record or (stage and not record.recipe and not stage.is_in(record)):
        return ""
    made = workspace.open(out)
    examples = _dropped(out, made) + (_extremes(out, made) if record.kind == "selector" else [])
    if record.kind != "selector" or record.recipe:
        some = _examples(made, one_of_each(made.rows, SHOWN), "")
        examples.insert(0, Examples("Some of its rows", some, link(view="browse", dataset=out)))
    return html(
        "outcome",
        name=out,
        made=made,
        dropped=len(rejected_rows(made)) if record.recipe else record.rejected,
        found=[*map(Report.model_validate, record.reports.values())],
        examples=[each for each in examples if each.shown],
        notes=[*record.notes, *record.summary],
    )


def _dropped(name: str, dataset: Dataset) -> list[Examples]:
    """The commonest reasons first. Of copies, the least alike are shown, since they are the doubtful ones."""
    rows, found = dataset.stored_rows, []
    for reason, count in commonest_reasons(dataset, MOST_REASONS):
        own, order = rows.subset(rows.equals("rejected", reason)), {}
        if SIMILARITY in own.column_names and not own.is_null(SIMILARITY).any():
            own = own.subset(np.argsort(scores_of(own, SIMILARITY), kind="stable"))
            order = {"score": SIMILARITY, "order": "lowest"}
        address = link(view="browse", dataset=name, show="rejected", reason=reason, **order)
        shown = _examples(dataset, own.slice(0, SHOWN), SIMILARITY)
        found.append(Examples(f"Dropped, {reason}: {count:,}", shown, address))
    return found


def _extremes(name: str, dataset: Dataset) -> list[Examples]:
    """The kept rows with the highest values of the scores that this stage wrote."""
    earlier, rows = {*dataset.inputs[0].stored_rows.column_names} - {"weight"}, dataset.rows
    return [
        Examples(
            f"Kept, highest {score}",
            _examples(dataset, rows.take(RowQuery({}, score).positions(rows)[:SHOWN]), score),
            link(view="browse", dataset=name, score=score),
        )
        for score in [score for score in facets_of(dataset).scores if score not in earlier][:MOST_SCORES]
    ]


def _examples(dataset: Dataset, rows: pa.Table, score: str) -> list[Example]:
    return [
        Example(
            stored_card(dataset, row | {"rejected": None}),
            "" if row.get(score) is None else brief(row[score]),
            match_of(dataset, row),
        )
        for row in rows.to_pylist()
    ]
