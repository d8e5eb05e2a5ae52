"""How often each word or label occurs before and after a filter."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, to_numpy
from synth.data.rows import Rows
from synth.measure.words import Texts, Words

BY_CHANCE = 1.96
LEAST_CHANGE = 0.01
"""In a large set, far smaller changes are beyond chance, and of no consequence."""
FIGURES = (
    "count_before",
    "count_after",
    "before",
    "after",
    "weighted",
    "change",
    "weighted_change",
    "chance",
)


@dataclass(frozen=True)
class TermCounts:
    """For each term, the rows that have it: their number, and their weight."""

    terms: pa.Array
    counts: Array
    weights: Array
    rows: int
    total_weight: float

    @classmethod
    def of_texts(cls, texts: Texts, weights: Array, keywords: list[str]) -> tuple["TermCounts", "TermCounts"]:
        """The counts of the keywords and of all words. Only a phrase or another spelling takes a search."""
        words, terms = Words.of(texts), pa.array(keywords, pa.string())
        present = words.presence()
        counts = np.bincount(present.indices, minlength=len(words.vocabulary))
        of_all = cls(words.vocabulary, counts, weights @ present, len(weights), weights.sum())
        counts, sums = of_all._of(pc.utf8_lower(terms))
        for place in np.flatnonzero(counts == 0):
            found = weights[words.containing([keywords[place]])]
            counts[place], sums[place] = len(found), found.sum()
        return replace(of_all, terms=terms, counts=counts, weights=sums), of_all

    @classmethod
    def of_labels(cls, rows: Rows, weights: Array) -> "TermCounts":
        which, labels = rows.codes("label")
        terms = pa.array(labels, pa.string())
        order = to_numpy(pc.sort_indices(terms))[: len(terms) - terms.null_count]
        counts, sums = (np.bincount(which, each)[order] for each in (None, weights))
        return cls(terms.take(order), counts, sums, len(weights), weights.sum())

    def __add__(self, other: "TermCounts") -> "TermCounts":
        terms = pa.concat_arrays([self.terms, other.terms]).dictionary_encode()
        counts, weights = (
            np.bincount(to_numpy(terms.indices), np.concatenate(pair))
            for pair in ((self.counts, other.counts), (self.weights, other.weights))
        )
        rows, total_weight = self.rows + other.rows, self.total_weight + other.total_weight
        return TermCounts(terms.dictionary, counts.astype(int), weights, rows, total_weight)

    def _of(self, terms: pa.Array) -> tuple[Array, Array]:
        places = to_numpy(pc.index_in(terms, self.terms).fill_null(len(self.terms)))
        return np.r_[self.counts, 0][places], np.r_[self.weights, 0.0][places]

    def shares(self, terms: pa.Array) -> tuple[Array, Array, Array]:
        """These terms' counts, their shares of the rows, and their shares of the weight."""
        counts, weights = self._of(terms)
        return counts, counts / self.rows, weights / (self.total_weight or 1)


class Shifts:
    """A change is relative: from 10% of the rows to 9% is -0.1."""

    def __init__(self, before: TermCounts, after: TermCounts) -> None:
        self.terms = pc.unique(pa.concat_arrays([before.terms, after.terms]))
        self.count_before, self.before, weighted_before = before.shares(self.terms)
        self.count_after, self.after, self.weighted = after.shares(self.terms)
        with np.errstate(divide="ignore", invalid="ignore"):
            self.change = self.after / self.before - 1
            self.weighted_change = self.weighted / weighted_before - 1
            thinning = abs(1 / after.rows - 1 / before.rows)
            self.chance = (
                BY_CHANCE * np.sqrt((1 - self.before) / self.before * thinning) + 1 / self.count_before
            )
            """A filter that dropped as many rows at random would stay within this, 19 times in 20."""

    def moved_most(self, top: int, min_count: int, weighted: bool = False) -> Array:
        """By the shift against chance, so that neither rare nor common words fill the list."""
        change = self.weighted_change if weighted else self.change
        usable = np.flatnonzero((self.count_before >= min_count) & np.isfinite(change))
        usable = usable[np.abs(change[usable]) >= LEAST_CHANGE]
        usable = usable[np.abs(change[usable]) > self.chance[usable]] if weighted else usable
        size = np.abs(change[usable]) / self.chance[usable]
        return np.asarray(usable[np.argsort(-size, kind="stable")[:top]])

    def listed(self, places: Array | None = None) -> dict[str, dict[str, Any]]:
        return {
            self.terms[i].as_py(): {name: _finite(getattr(self, name)[i]) for name in FIGURES}
            for i in (range(len(self.terms)) if places is None else places.tolist())
        }


def _finite(number: Any) -> Any:
    return number.item() if np.isfinite(number) else None
