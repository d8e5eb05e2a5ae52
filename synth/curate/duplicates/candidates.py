"""The rows that are searched for copies, in the order in which they deserve to stay."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.duplicates.lineage_graph import LineageGraph, only
from synth.data.columns import MEASURED, STORAGE, Array, among, codes, concatenate, equals, to_numpy
from synth.data.dataset import Dataset, Sample
from synth.data.lineage import makers
from synth.models.embedding import Part, kind_of

COLUMNS = ["id", "label", "text", "split", "origin", "depth", "file", *STORAGE.names, *MEASURED]


class Tier(IntEnum):
    AGAINST = 0
    TEST = 1
    VALIDATION = 2
    TRAIN = 3
    ANCESTOR = 4
    """Not in the dataset, but if it copies a held-out row, its descendants must go."""


class Candidates:
    """Row `i` is row `place[i]` of `parts[part[i]]`. Rows with equal `content` are exact copies."""

    def __init__(
        self, source: Dataset, against: Dataset | None, by_text: bool, with_ancestors: bool, extra: list[str]
    ) -> None:
        self.source, self.graph = source, LineageGraph(source, [*COLUMNS, *extra])
        members, size = self.graph.members, len(source)
        theirs = members[:0] if against is None else only(_to_avoid(against, source), COLUMNS + extra)
        splits = members["split"][:size]
        tiers = np.select([equals(splits, "test"), equals(splits, "validation")], [1, 2], Tier.TRAIN)
        self.kind = "text" if by_text else kind_of([members[:size], theirs])
        ancestors = np.unique(self.graph.ancestors[:size].indices)
        ancestors = ancestors[
            (ancestors >= size) & (with_ancestors and bool(len(theirs) or tiers.min() < Tier.TRAIN))
        ]
        if len(ancestors):
            usable = to_numpy(members["text"].is_valid()) if by_text else equals(members["media"], self.kind)
            ancestors = ancestors[usable[ancestors]]
        own = np.r_[np.arange(size), ancestors]
        self.parts: list[Part] = [(source, members.take(own))]
        self.parts += [] if against is None else [(against, theirs)]
        rows = concatenate(only(table, COLUMNS) for _, table in self.parts)
        tiers = np.r_[tiers, np.full(len(ancestors), Tier.ANCESTOR), np.full(len(theirs), Tier.AGAINST)]
        order = np.lexsort([*_merits(rows)[::-1], tiers])
        self.rows, self.tier = rows.take(order).combine_chunks(), tiers[order]
        self.part = (order >= len(own)).astype(int)
        self.place = order - self.part * len(own)
        self.member = np.r_[own, np.full(len(theirs), -1)][order]
        """Each row's number in the family. For the source's rows, that is their position."""
        keys = self.rows["text" if by_text else "sha256"]
        self.content = to_numpy(
            pc.coalesce(keys, self.rows["id"]).combine_chunks().dictionary_encode().indices
        )
        self.firsts = np.unique(self.content, return_index=True)[1]
        """The best row of each content. Contents are numbered in the order of these."""

    def __len__(self) -> int:
        return len(self.rows)

    def values(self, column: str) -> Array:
        """A number for each row's value in a column of the source, or -1 if it has none."""
        values = self.graph.members[column][: len(self.source)]
        hashable = pa.array(map(repr, values.to_pylist())) if pa.types.is_nested(values.type) else values
        numbers = np.where(to_numpy(values.is_valid()), codes(hashable)[0], -1)
        own = (self.member >= 0) & (self.member < len(numbers))
        return np.where(own, numbers[np.where(own, self.member, 0)], -1)

    def are_views(self, first: Array, second: Array) -> Array:
        """Whether two training rows are alike by design: views of one sample, identical siblings aside."""
        found = (self.tier[first] >= Tier.TRAIN) & (self.tier[second] >= Tier.TRAIN)
        found[found] = self.graph.are_views(self.member[first[found]], self.member[second[found]])
        if (same := found & (self.content[first] == self.content[second])).any():
            found[same] = self.graph.are_in_line(self.member[first[same]], self.member[second[same]])
        return np.asarray(found)

    def read(self, row: int) -> bytes:
        return self.parts[int(self.part[row])][0].read(self.rows.slice(row, 1))[0]

    def sample(self, row: int) -> Sample:
        return self.parts[int(self.part[row])][0].samples(self.rows.slice(row, 1))[0]


def _to_avoid(against: Dataset, source: Dataset) -> pa.Table:
    """Every row, except that of a split dataset, the training rows that the source was made from are not."""
    rows = against.table
    training = equals(rows["split"], "train")
    if training.all():
        return rows
    shared = np.logical_or.reduce([among(rows["id"], maker.table["id"]) for maker in makers(source)])
    return rows.filter(~(training & shared))


def _merits(rows: pa.Table) -> list[Array]:
    """Real before made, labelled before not, then the most pixels or samples, then the least compressed."""

    def amount(name: str) -> Array:
        return to_numpy(rows[name].fill_null(0)) if name in rows.column_names else np.zeros(len(rows))

    size = amount("width") * amount("height") + np.rint(amount("sample_rate") * amount("duration"))
    unlabelled = to_numpy(rows["label"].is_null())
    return [~equals(rows["origin"], "real"), amount("depth"), unlabelled, -size, -amount("pack_bytes")]
