"""What a dataset's rows can be filtered by, counted once for each dataset."""

from collections import Counter
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import STORAGE
from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.report.overview import Composition, values_of
from synth.ui.rows import rejected_rows

BOXES = "box_labels"
COLUMNS = {"label": "label", "box": BOXES, "origin": "origin", "generator": "generator", "split": "split"}
"""By their keys in the address."""
NOT_SCORES = {*STORAGE.names, "seed", "index"}
_known: WeakKeyDictionary[Dataset, "Facets"] = WeakKeyDictionary()


@dataclass(frozen=True)
class Facets:
    composition: Composition
    values: dict[str, dict[str, int]]
    """For each key of `COLUMNS`, its values with their numbers of kept rows, or of boxes."""
    reasons: dict[str, int]
    """Why rows were left out, here or by a stage behind."""
    scores: list[str]
    """The columns of numbers that differ between rows. Any stage adds one by writing it."""


def facets_of(dataset: Dataset) -> Facets:
    if dataset not in _known:
        rows, composition = dataset.rows, Composition.of(dataset.rows)
        values = {
            "label": {label: counts.total() for label, counts in composition.labels.items() if label},
            "box": _boxes(rows),
            "origin": dict(composition.origins),
        } | {key: values_of(rows, key) for key in ("generator", "split")}
        reasons = values_of(rejected_rows(dataset), "rejected")
        _known[dataset] = Facets(composition, values, reasons, _scores(dataset))
    return _known[dataset]


def _boxes(rows: Rows) -> dict[str, int]:
    counts = Counter[str]()
    for batch in rows.batches([BOXES]) if BOXES in rows.column_names else ():
        for found in pc.value_counts(pc.list_flatten(batch[BOXES]).drop_null()).to_pylist():
            counts[found["values"]] += found["counts"]
    return dict(sorted(counts.items()))


def _scores(dataset: Dataset) -> list[str]:
    rows = dataset.stored_rows
    numeric = [f.name for f in rows.schema if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)]
    ends: dict[str, set[float]] = {name: set() for name in numeric if name not in NOT_SCORES}
    for start in range(0, len(rows), rows.batch_rows):
        if not (unsure := [name for name in ends if len(ends[name]) < 2]):
            break
        batch = rows.slice(start, rows.batch_rows, unsure)
        for name in unsure:
            ends[name] |= {*pc.min_max(batch[name]).as_py().values()} - {None}
    return sorted(
        (name for name in ends if len(ends[name]) > 1), key=lambda name: name in dataset.record.drawn
    )
