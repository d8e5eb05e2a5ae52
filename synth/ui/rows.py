"""Counting, filtering and ordering a dataset's rows for display."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import STORAGE, Array, among, codes, concatenate, rank_within, to_numpy
from synth.data.dataset import Dataset

NOT_SCORES = {*STORAGE.names, "seed", "index"}


def score_columns(dataset: Dataset) -> list[str]:
    """The columns of numbers that differ between rows. Any stage adds one by writing it."""
    rows = dataset.all_rows
    numeric = [f.name for f in rows.schema if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)]
    ranges = {name: pc.min_max(rows[name]).as_py() for name in numeric if name not in NOT_SCORES}
    scores = [name for name, ends in ranges.items() if ends["min"] != ends["max"]]
    return sorted(scores, key=lambda name: name in dataset.record.drawn)


def rejected_rows(dataset: Dataset) -> pa.Table:
    """What this dataset left out, and what those behind it did, less what came back."""
    tables = [member.rejected for member in dataset.lineage[::-1] if member.record.rejected]
    if not tables:
        return dataset.all_rows.slice(0, 0)
    types = {field.name: field.type for field in dataset.all_rows.schema}
    rows = concatenate(
        t.select([f.name for f in t.schema if types.get(f.name, f.type) == f.type]) for t in tables
    )
    rows = rows.take(np.sort(np.unique(to_numpy(rows["id"]), return_index=True)[1]))
    return rows.filter(~among(rows["id"], dataset.table["id"]))


def values_of(rows: pa.Table, column: str) -> dict[str, int]:
    counts = pc.value_counts(rows[column].drop_null()).to_pylist()
    return dict(sorted((count["values"], count["counts"]) for count in counts))


@dataclass(frozen=True)
class RowQuery:
    wanted: Mapping[str, Sequence[str]]
    """For each column, the values to keep. With none, every value is kept."""
    score: str | None = None
    low: float | None = None
    high: float | None = None
    descending: bool = True

    def positions(self, rows: pa.Table) -> Array:
        keep = np.ones(len(rows), bool)
        for column, values in self.wanted.items():
            if values:
                keep &= among(rows[column], pa.array(values, pa.string()))
        if self.score not in rows.column_names:
            return np.flatnonzero(keep)
        scores = to_numpy(rows[self.score]).astype(float)
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        found = np.flatnonzero(keep & (low <= scores) & (scores <= high))
        return found[np.argsort(-scores[found] if self.descending else scores[found], kind="stable")]


@dataclass(frozen=True)
class Composition:
    labels: dict[str, Counter[str]]
    """Each label's rows by origin."""

    @classmethod
    def of(cls, rows: pa.Table) -> "Composition":
        labels: dict[str, Counter[str]] = defaultdict(Counter)
        for cell in rows.group_by(["label", "origin"]).aggregate([([], "count_all")]).to_pylist():
            labels[cell["label"] or ""][cell["origin"]] += cell["count_all"]
        return cls(dict(sorted(labels.items())))

    @property
    def origins(self) -> Counter[str]:
        return sum(self.labels.values(), Counter())

    @property
    def largest(self) -> int:
        return max((counts.total() for counts in self.labels.values()), default=0)


def one_of_each(rows: pa.Table, count: int) -> pa.Table:
    """A few rows that take the labels in turn."""
    classes = codes(rows["label"])[0]
    ranks = rank_within(classes, np.random.default_rng(0).permutation(len(rows)))
    return rows.take(np.lexsort((classes, ranks))[:count])
