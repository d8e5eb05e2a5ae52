"""A dataset's rows and their ancestors, by position."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from synth.data.columns import Array, to_numpy
from synth.data.dataset import Dataset
from synth.data.keys import KeySet
from synth.data.lineage import KeyIndex, LineageGraph, Link, id_keys, makers
from synth.data.rows import Rows

ROWS_AT_ONCE = 1 << 18


class Relatives:
    """`members` holds the dataset's rows, and after them the other rows of its lineage, if any are linked."""

    def __init__(self, dataset: Dataset) -> None:
        self._graph, self.members = LineageGraph([dataset]), dataset.rows
        if self._graph.has_links:
            own = KeySet([id_keys(dataset.rows)])
            others = (maker.rows.subset(~own.contains(id_keys(maker.rows))) for maker in makers(dataset))
            self.members = Rows.stack([dataset.rows, *others])

    @cached_property
    def _keys(self) -> Array:
        return id_keys(self.members)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self._keys)

    @cached_property
    def _depths(self) -> Array:
        return self.members.compute(lambda batch: to_numpy(batch["depth"]), "depth")

    def ancestors(self, members: Array, through: Link = Link.MIXED_IN) -> Iterator[tuple[Array, Array]]:
        """Batches of pairs: a position in `members`, and that member itself or one of its ancestors."""
        for start in range(0, len(members) or 1, ROWS_AT_ONCE):
            own = members[start : start + ROWS_AT_ONCE]
            places, ancestors = np.arange(len(own)), own
            if self._graph.has_links:
                owners, keys = self._graph.ancestors(self._keys[own], through)
                asked, found = self._index.matches(keys[len(own) :])
                places, ancestors = np.r_[places, owners[len(own) + asked]], np.r_[own, found]
            yield start + places, ancestors

    def descendants(self, members: Array) -> tuple[Array, Array]:
        """All pairs of a member that is or descends from one of these, and that one's position among them."""
        if not len(members) or not self._graph.has_links:
            return members, np.arange(len(members))
        places = np.full(len(self.members), -1, np.int32)
        places[members] = np.arange(len(members))
        pairs = (np.array([rows, places[found]]) for rows, found in self.ancestors(np.arange(len(places))))
        rows, ancestors = np.hstack([pair[:, pair[1] >= 0] for pair in pairs])
        return rows, ancestors

    def first_ancestors(self, members: Array) -> tuple[Array, Array]:
        """As `descendants`, but each descendant once, with the first of these members behind it."""
        rows, ancestors = self.descendants(members)
        order = np.lexsort((ancestors, rows))
        distinct, firsts = np.unique(rows[order], return_index=True)
        return distinct, ancestors[order[firsts]]

    def are_views(self, first: Array, second: Array) -> Array:
        """Whether one is an augmentation of the other, or both are of a third. A model's output is not."""
        found = np.zeros(len(first), bool)
        sides = (self._unaugmented(side) for side in (first, second))
        for ours, theirs in zip(*sides, strict=True) if self._graph.has_links else ():
            found[np.intersect1d(ours, theirs) >> 32] = True
        return found

    def _unaugmented(self, members: Array) -> Iterator[Array]:
        """Pairs of a position and an ancestor of equal depth, each packed into one number."""
        for places, ancestors in self.ancestors(members, Link.PARENT):
            yield (places << 32 | ancestors)[self._depths[members[places]] == self._depths[ancestors]]

    def are_in_line(self, first: Array, second: Array) -> Array:
        """Whether one descends from the other."""
        found = np.zeros(len(first), bool)
        for ours, theirs in ((first, second), (second, first)):
            for places, ancestors in self.ancestors(ours):
                found[places[ancestors == theirs[places]]] = True
        return found
