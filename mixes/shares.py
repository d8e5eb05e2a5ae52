"""The arithmetic of a mix: which rows to keep for a share or a floor."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synth.data.columns import Array, rank_within
from synth.data.rows import Rows
from synth.engine.draws import random_keys


def generated_for(real: Array, fraction: float) -> Array:
    """How many generated rows make up `fraction` beside so many real ones."""
    if fraction == 1:
        return np.full(len(real), np.inf)
    return np.asarray(np.rint(real * (fraction / (1 - fraction))))


def mix_keys(rows: Rows | pa.Table, seed: int) -> Array:
    return random_keys(rows, f"mix/{seed}")


def queue(strata: Array, keys: Array, pace: Array | None = None) -> Array:
    """Rows in a random order of which every start holds the strata in proportion to `pace`, or to their size.

    A larger share therefore only ever adds rows to a smaller one.
    """
    pace = np.bincount(strata) if pace is None else pace
    turns = rank_within(_narrow(strata), np.argsort(keys).astype(np.int32)) + keys
    turns /= pace[strata]
    return np.argsort(turns).astype(np.int32)


def _narrow(numbers: Array) -> Array:
    """NumPy sorts small integers by radix, several times faster."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


@dataclass(frozen=True)
class MixPool:
    """The training rows that a mix may choose from."""

    real: Array
    generated: Array
    """Both hold positions. The arrays below have a value for every row."""
    classes: Array
    units: Array
    """The share is met within each unit: a class, or the whole mix."""
    labels: list[str | None]
    rows: Rows
    seed: int

    @classmethod
    def of(cls, rows: Rows, training: Array, by_class: bool, seed: int) -> "MixPool":
        is_real, (classes, labels) = rows.equals("origin", "real"), rows.codes("label")
        real, generated = (np.flatnonzero(training & own).astype(np.int32) for own in (is_real, ~is_real))
        classes = _narrow(classes)
        return cls(
            real, generated, classes, classes if by_class else np.zeros_like(classes), labels, rows, seed
        )

    def random_keys(self, positions: Array) -> Array:
        return mix_keys(self.rows.subset(positions), self.seed)

    def by_label(self, positions: Array) -> Array:
        return np.bincount(self.classes[positions], minlength=len(self.labels))

    def by_unit(self, positions: Array, weights: Array | None = None) -> Array:
        return np.bincount(self.units[positions], weights, int(self.units.max()) + 1)

    def choose(self, order: Array, fraction: float, floor: int) -> Array:
        """Generated rows, taken in order: first those that the floor needs, then up to the fraction."""
        classes, units = self.classes[self.generated], self.units[self.generated]
        needed = np.zeros(len(order), bool)
        if floor:
            needed = rank_within(classes, order) < floor - self.by_label(self.real)[classes]
            order = order[np.argsort(~needed[order], kind="stable")]
        wanted = generated_for(self.by_unit(self.real), fraction)
        return np.asarray(self.generated[needed | (rank_within(units, order) < wanted[units])])

    def real_beyond(self, room: Array) -> Array:
        """The real rows that exceed each unit's room, even across classes."""
        units, order = self.units[self.real], queue(self.classes[self.real], self.random_keys(self.real))
        return np.asarray(self.real[rank_within(units, order) >= room[units]])

    def reweighted(self, weights: Array, raised: Array, fraction: float) -> Array:
        """Weights with which the `raised` rows carry `fraction` of their unit."""
        of_real, of_raised = (self.by_unit(rows, weights[rows]) for rows in (self.real, raised))
        factors = of_real * fraction / (1 - fraction) / np.where(of_raised > 0, of_raised, 1)
        changed = weights.copy()
        changed[raised] *= factors[self.units[raised]]
        return changed
