"""The teacher: a probe on a pretrained model's embeddings, fitted anew on each fold's labelled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from synth.data.columns import Array, rank_within
from synth.engine.executor import ranges
from synth.training.probe import Probe

TOP_CLASSES, BLOCK_CELLS = 10, 1 << 22


@dataclass(frozen=True)
class Opinions:
    """A teacher's likeliest classes for each row of a pool, as `[rows, k]`, the likeliest first."""

    seen: Array
    """False for a row that was not embedded."""
    classes: Array
    logits: Array

    def shares(self, temperature: float) -> Array:
        return np.asarray(softmax(self.logits / temperature, axis=1), np.float32)

    def surest(self, rows: Array, share: float) -> Array:
        """That share of the rows that it puts in each class."""
        rows = rows[self.seen[rows]]
        classes, order = self.classes[rows, 0], np.argsort(-self.shares(1)[rows, 0], kind="stable")
        return np.asarray(rows[rank_within(classes, order) < share * np.bincount(classes)[classes]])


@dataclass(frozen=True)
class Teacher:
    rows: Array
    """The positions in the pool that were embedded, in order."""
    vectors: Array
    about: dict[str, Any]
    """The embedder's description."""

    @property
    def name(self) -> str:
        return f"a probe on {self.about['name']}"

    def opinions(self, labelled: Array, classes: Array, count: int) -> Opinions:
        """Fit on those of the `labelled` rows that were embedded. `classes` are those of the whole pool."""
        known = np.isin(self.rows, labelled)
        probe = Probe.fit(self.vectors[known], classes[self.rows[known]], count)
        shape = (len(classes), min(TOP_CLASSES, count))
        found = Opinions(np.zeros(len(classes), bool), np.zeros(shape, np.int64), np.zeros(shape, np.float32))
        found.seen[self.rows] = True
        for block in ranges(len(self.rows), max(BLOCK_CELLS // count, 1)):
            logits, rows = probe.logits(self.vectors[block]), self.rows[block]
            found.classes[rows] = np.argsort(-logits, 1)[:, : shape[1]]
            found.logits[rows] = np.take_along_axis(logits, found.classes[rows], 1)
        return found
