"""A distance beside its floor: half of the real rows against the other set, and against the other half."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from synth.data.columns import Array
from synth.data.numbering import number_keys, own_group_keys
from synth.data.rows import Rows

MIN_GROUPS = 10
Scores = dict[str, float]


@dataclass(frozen=True)
class Halves:
    """Positions, equally many of each, with a group's rows side by side."""

    reference: Array
    floor: Array
    """Both of these are real rows."""
    other: Array

    def cut(self, size: int, random: np.random.Generator) -> "Halves":
        kept = np.sort(random.permutation(len(self.other))[:size])
        return Halves(self.reference[kept], self.floor[kept], self.other[kept])


def draw_halves(real: Array, other: Array, random: np.random.Generator) -> Halves:
    """Halve rows by the numbers of their units. The other set's rows go with the real rows of their unit,
    so that no child meets its own parent, which would make it look more real than real rows do.
    """
    units, inverse = np.unique(real, return_inverse=True)
    places = random.random(len(units))
    own = np.minimum(np.searchsorted(units, other), len(units) - 1)
    real_order = np.argsort(places[inverse], kind="stable")
    other_order = np.argsort(
        np.where(units[own] == other, places[own], random.random(len(other))), kind="stable"
    )
    size = min(len(real), len(other)) // 2
    halves = real_order[: len(real) // 2], real_order[-(len(real) // 2) :], other_order[-(len(other) // 2) :]
    random_keys = random.random(max(map(len, halves)))
    return Halves(*(half[np.sort(np.argsort(random_keys[: len(half)])[:size])] for half in halves))


def numbered(tables: Sequence[Rows | pa.Table], column: str) -> list[Array]:
    """One numbering of a column's values for both sets. A row with no group is a group of its own."""
    rows = Rows.stack(Rows.of(each).select(["id", column]) for each in tables)
    if column == "group":
        return np.split(number_keys(rows.compute(own_group_keys, "group", "id"))[0], [len(tables[0])])
    return np.split(rows.codes(column)[0], [len(tables[0])])


def contents(vectors: Array) -> Array:
    """A number for each float32 row, equal for copies."""
    factors = np.random.default_rng(0).integers(1 << 63, size=vectors.shape[1], dtype=np.uint64) | 1
    return np.asarray(np.einsum("ij,j->i", np.ascontiguousarray(vectors).view(np.uint32), factors))


@dataclass(frozen=True)
class RowGroups:
    """For the real set and the other set: a number a row, equal for copies, and one equal within a group."""

    contents: Sequence[Array]
    groups: Sequence[Array] | None = None

    def units(self, real: Array, other: Array) -> tuple[Array, Array]:
        """What must not be on both sides of a comparison: groups if there are enough, else copies."""
        numbers = self.contents
        if self.groups and len(np.unique(self.groups[0][real])) >= MIN_GROUPS:
            numbers = self.groups
        return numbers[0][real], numbers[1][other]


def estimate(values: Sequence[float], floors: Sequence[float], limits: tuple[float, float]) -> Scores:
    """Means over the repeats. The spread of half-samples estimates the whole sample's error."""
    t = stdtrit(len(values) - 1, 0.975) * (1 + 1 / len(values)) ** 0.5
    scores: Scores = {}
    for name, prefix, found in (("value", "", values), ("floor", "floor_", floors)):
        mean, margin = np.mean(found), t * np.std(found, ddof=1)
        low, high = np.clip([mean - margin, mean + margin], *limits)
        scores |= {name: float(mean), f"{prefix}low": float(low), f"{prefix}high": float(high)}
    return scores
