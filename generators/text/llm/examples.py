"""Drawing few-shot examples from the real training rows of a class."""

from collections.abc import Sequence

import numpy as np

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.lineage import id_keys
from synth.data.rows import Rows
from synth.engine.draws import Draws, StableChoice, scramble

SMALL_CLASS = 256
"""In a larger one, only some rows are candidates for each draw."""


def real_texts(source: Dataset) -> Rows:
    rows = source.training_rows
    return rows.subset(rows.equals("origin", "real") & ~rows.is_null("text"))


class ExamplePool:
    """Its choices change for few draws when rows come or go."""

    def __init__(self, source: Dataset) -> None:
        self._rows = real_texts(source)
        classes, labels = self._rows.codes("label")
        self._keys = id_keys(self._rows)
        members = np.split(np.argsort(classes), np.cumsum(np.bincount(classes))[:-1])
        self._classes = {
            label: (own, StableChoice(self._keys[own])) for label, own in zip(labels, members, strict=False)
        }

    def draw(
        self, draws: Draws, labels: Sequence[str | None], parents: Sequence[str], count: int
    ) -> list[list[dict[str, str]]]:
        """For each parent, the ids and texts of up to `count` other rows of its class.

        They come in a fixed order, so that many prompts begin alike.
        """
        chosen: list[Array] = []
        for row, (label, parent) in enumerate(zip(labels, self._rows.find(parents), strict=True)):
            candidates, choice = self._classes.get(label) or (np.zeros(0, int), None)
            if choice and len(candidates) > SMALL_CLASS:
                picks = choice.pick(draws[row : row + 1].at(np.arange(2 * count + 2)))
                candidates = candidates[np.unique(picks)]
            candidates = candidates[candidates != parent]
            own = candidates[np.argsort(scramble(self._keys[candidates] ^ draws.keys[row]))[:count]]
            chosen.append(own[np.argsort(self._keys[own])])
        found = iter(self._rows.take(np.concatenate(chosen), ["id", "text"]).to_pylist())
        return [[next(found) for _ in own] for own in chosen]
