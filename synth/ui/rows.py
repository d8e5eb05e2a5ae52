"""Counting, filtering and ordering a dataset's rows for display."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, among, to_numpy
from synth.data.dataset import Dataset
from synth.data.lineage import id_keys
from synth.data.rows import Rows
from synth.report.overview import values_of


def rejected_rows(dataset: Dataset) -> Rows:
    """What this dataset left out, and what those behind it did, less what came back."""
    tables = [member.stored_rows for member in dataset.lineage[::-1] if member.record.rejected]
    if not tables:
        return Rows.of(dataset.stored_rows.slice(0, 0))
    types = {field.name: field.type for field in dataset.stored_rows.schema}
    rows = Rows.stack(
        t.subset(~t.is_null("rejected")).select(
            f.name for f in t.schema if types.get(f.name, f.type) == f.type
        )
        for t in tables
    )
    keys, firsts = np.unique(id_keys(rows), return_index=True)
    return rows.subset(np.sort(firsts[~np.isin(keys, id_keys(dataset.rows))]))


def commonest_reasons(dataset: Dataset, count: int) -> list[tuple[str, int]]:
    if not dataset.record.rejected:
        return []
    return Counter(values_of(dataset.stored_rows, "rejected")).most_common(count)


def scores_of(rows: Rows, column: str) -> Array:
    """NaN where a row has none."""
    return rows.compute(lambda batch: to_numpy(batch[column]).astype(float), column)


def having(rows: Rows, column: str, values: Sequence[str]) -> Array:
    """Whether each row has one of these values, as its cell or in its list."""
    wanted = pa.array(values, pa.string())

    def has(batch: pa.Table) -> Array:
        cells = batch[column].combine_chunks()
        if not pa.types.is_list(cells.type):
            return among(cells, wanted)
        owners = to_numpy(pc.list_parent_indices(cells))[among(pc.list_flatten(cells), wanted)]
        return np.asarray(np.bincount(owners, minlength=len(cells)) > 0)

    return rows.compute(has, column) if column in rows.column_names else np.zeros(len(rows), bool)


@dataclass(frozen=True)
class RowQuery:
    wanted: Mapping[str, Sequence[str]]
    """For each column, the values to keep. With none, every value is kept."""
    score: str | None = None
    low: float | None = None
    high: float | None = None
    descending: bool = True

    def positions(self, rows: Rows) -> Array:
        keep = np.ones(len(rows), bool)
        for column, values in self.wanted.items():
            if values:
                keep &= having(rows, column, values)
        if not self.score or self.score not in rows.column_names:
            return np.flatnonzero(keep)
        scores = scores_of(rows, self.score)
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        found = np.flatnonzero(keep & (low <= scores) & (scores <= high))
        return found[np.argsort(-scores[found] if self.descending else scores[found], kind="stable")]
