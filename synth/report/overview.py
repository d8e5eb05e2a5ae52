"""A dataset at a glance: its counts, and a few rows to show."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synth.data.columns import rank_within
from synth.data.rows import Rows


def values_of(rows: Rows, column: str) -> dict[str, int]:
    """Each value of a column, in order, with its number of rows."""
    counted = rows.count_by(column)
    return dict(sorted((cell[column], cell["count"]) for cell in counted if cell[column] is not None))


@dataclass(frozen=True)
class Composition:
    labels: dict[str, Counter[str]]
    """Each label's rows by origin."""

    @classmethod
    def of(cls, rows: Rows) -> "Composition":
        labels: dict[str, Counter[str]] = defaultdict(Counter)
        for cell in rows.count_by("label", "origin"):
            labels[cell["label"] or ""][cell["origin"]] += cell["count"]
        return cls(dict(sorted(labels.items())))

    @property
    def origins(self) -> Counter[str]:
        return sum(self.labels.values(), Counter())

    @property
    def largest(self) -> int:
        return max((counts.total() for counts in self.labels.values()), default=0)


def one_of_each(rows: Rows, count: int) -> pa.Table:
    """A few rows that take the labels in turn."""
    classes = rows.codes("label")[0]
    ranks = rank_within(classes, np.random.default_rng(0).permutation(len(rows)))
    return rows.take(np.lexsort((classes, ranks))[:count])
