"""How often each word or label occurs before and after a filter."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, to_numpy
from synth.measure.words import Words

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
class Tally:
    """For each term, the rows that have it: their number, and their weight."""

    terms: pa.Array
    counts: Array
    weights: Array
    rows: int
    total_weight: float

    @classmethod
    def of_words(cls, words: Words, weights: Array) -> "Tally":
        present = words.presence()
        counts = np.bincount(present.indices, minlength=len(words.vocabulary))
        return cls(words.vocabulary, counts, weights @ present, len(weights), weights.sum())

    @classmethod
    def of_labels(cls, labels: pa.ChunkedArray, weights: Array) -> "Tally":
        terms = pc.unique(labels).drop_null().sort()
        places = to_numpy(pc.index_in(labels, terms).fill_null(len(terms)))
        counts, sums = (np.bincount(places, each, len(terms) + 1)[:-1] for each in (None, weights))
        return cls(terms, counts, sums, len(weights), weights.sum())

    def of_keywords(self, words: Words, weights: Array, keywords: list[str]) -> "Tally":
        """From this tally of all words. Only a phrase, or a word spelled otherwise, takes a search."""
        terms = pa.array(keywords, pa.string())
        counts, sums = self._of(pc.utf8_lower(terms))
        for place in np.flatnonzero(counts == 0):
            found = weights[words.containing([keywords[place]])]
            counts[place], sums[place] = len(found), found.sum()
        return Tally(terms, counts, sums, self.rows, self.total_weight)

    def _of(self, terms: pa.Array) -> tuple[Array, Array]:
        places = to_numpy(pc.index_in(terms, self.terms).fill_null(len(self.terms)))
        return np.r_[self.counts, 0][places], np.r_[self.weights, 0.0][places]

    def shares(self, terms: pa.Array) -> tuple[Array, Array, Array]:
        """These terms' counts, their shares of the rows, and their shares of the weight."""
        counts, weights = self._of(terms)
        return counts, counts / self.rows, weights / (self.total_weight or 1)


class Shifts:
    """A change is relative: from 10% of the rows to 9% is -0.1."""

    def __init__(self, before: Tally, after: Tally) -> None:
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
