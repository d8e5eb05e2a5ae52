"""What a selector did to its rows, as a few samples for each reason and each new score."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synth.data.dataset import Dataset
from synth.report.cards import Card
from synth.report.schema import brief
from synth.ui.cards import card_of, stored_card
from synth.ui.rows import RowQuery, commonest_reasons, score_columns, scores_of

SHOWN, MOST_REASONS, MOST_SCORES = 10, 12, 3
MATCH, SIMILARITY = "duplicate_of", "similarity"


@dataclass(frozen=True)
class Example:
    card: Card
    note: str = ""
    match: Card | None = None


def dropped(dataset: Dataset) -> dict[str, list[Example]]:
    """The commonest reasons first. Of copies, the least alike are shown, since they are the doubtful ones."""
    rows, found = dataset.stored_rows, {}
    for reason, count in commonest_reasons(dataset, MOST_REASONS):
        own = rows.subset(rows.equals("rejected", reason))
        if SIMILARITY in own.column_names:
            own = own.subset(np.argsort(scores_of(own, SIMILARITY), kind="stable"))
        found[f"Dropped, {reason}: {count:,}"] = _examples(dataset, own.slice(0, SHOWN), SIMILARITY)
    return found


def extremes(dataset: Dataset) -> dict[str, list[Example]]:
    """The kept rows with the highest values of the scores that this stage wrote."""
    source = dataset.ancestor(dataset.record.inputs[0])
    earlier, rows = {*score_columns(source), *source.stored_rows.column_names} - {"weight"}, dataset.rows
    names = [name for name in score_columns(dataset) if name not in earlier][:MOST_SCORES]
    highest = {name: rows.take(RowQuery({}, name).positions(rows)[:SHOWN]) for name in names}
    return {f"Kept, highest {name}": _examples(dataset, top, name) for name, top in highest.items() if top}


def _examples(dataset: Dataset, rows: pa.Table, score: str) -> list[Example]:
    return [
        Example(
            stored_card(dataset, row | {"rejected": None}),
            "" if row.get(score) is None else brief(row[score]),
            card_of(dataset, row[MATCH]) if row.get(MATCH) else None,
        )
        for row in rows.to_pylist()
    ]
