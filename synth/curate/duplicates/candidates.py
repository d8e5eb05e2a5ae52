"""The rows that are searched for copies, sorted so that the best copy comes first."""

from enum import IntEnum
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.duplicates.relatives import Relatives
from synth.data.columns import MEASURED, STORAGE, Array, equals, to_numpy
from synth.data.dataset import Dataset, Sample
from synth.data.keys import KeySet, hash_keys
from synth.data.lineage import id_keys, makers
from synth.data.numbering import number_keys, value_keys
from synth.data.rows import Rows
from synth.models.embedding import kind_of

COLUMNS = ["id", "label", "text", "split", "origin", "depth", "file", *STORAGE.names, *MEASURED]


class Tier(IntEnum):
    """Of two copies, the one in the lower tier stays."""

    AGAINST = 0
    TEST = 1
    VALIDATION = 2
    TRAIN = 3
    ANCESTOR = 4
    """Not in the dataset, but if it copies a held-out row, its descendants must go."""


class Candidates:
    """A lazy table, and a few numbers for each row. Rows with equal `content` are exact copies.

    Args:
        source: The dataset to deduplicate.
        against: Rows that the source's must not match.
        by_text: Whether the column `text` is compared, and not the media.
        with_ancestors: Whether ancestors outside the source are compared with held-out rows too.
        extra: Further columns to carry.
    """

    def __init__(
        self, source: Dataset, against: Dataset | None, by_text: bool, with_ancestors: bool, extra: list[str]
    ) -> None:
        self.source, self.against, self.relatives = source, against, Relatives(source)
        columns = [*dict.fromkeys([*COLUMNS, *extra])]
        members = self.relatives.members.select(columns)
        theirs = Rows.of(members.slice(0, 0)) if against is None else _to_avoid(against, source)
        self.kind = "text" if by_text else kind_of_rows(source.rows, theirs)
        tiers = source.rows.compute(_tiers, "split")
        needs_ancestors = with_ancestors and (len(theirs) or tiers.min() < Tier.TRAIN)
        ancestors = self._ancestors(by_text) if needs_ancestors else np.zeros(0, np.int32)
        own = np.concatenate([np.arange(len(source), dtype=np.int32), ancestors], dtype=np.int32)
        rows = Rows.stack([members.subset(own), theirs.select(columns)])
        others = np.repeat(np.array([Tier.ANCESTOR, Tier.AGAINST], np.int8), [len(ancestors), len(theirs)])
        tiers = np.r_[tiers, others]
        order = np.lexsort([*_merits(rows)[::-1], tiers])
        self.rows, self.tier = rows.subset(order), tiers[order]
        self.member = np.r_[own, np.full(len(theirs), -1, np.int32)][order]
        """Each row's position in `relatives.members`, where the source's rows are first; -1 for --against."""
        keys = rows.compute(_content_keys, "text" if by_text else "sha256", "id")
        self.content, self.firsts = number_keys(keys[order])
        """`firsts` has the best row of each content. Contents are numbered in the order of these."""

    def __len__(self) -> int:
        return len(self.rows)

    def _ancestors(self, by_text: bool) -> Array:
        """The members outside the source that lie behind one of its rows, and can be compared."""
        members, size = self.relatives.members, len(self.source)
        found = np.zeros(len(members), bool)
        for _, ancestors in self.relatives.ancestors(np.arange(size)):
            found[ancestors[ancestors >= size]] = True
        if found.any():
            found &= ~members.is_null("text") if by_text else members.equals("media", self.kind)
        return np.flatnonzero(found)

    @cached_property
    def source_positions(self) -> Array:
        """Where each row of the source is among the candidates."""
        return self.positions()[: len(self.source)]

    def positions(self) -> Array:
        """Where each of `relatives.members` is among the candidates, or -1."""
        positions, own = np.full(len(self.relatives.members), -1, np.int32), self.member >= 0
        positions[self.member[own]] = np.flatnonzero(own)
        return positions

    def values(self, column: str) -> Array:
        """A number for each row's value in a column of the source, or -1 if it has none."""
        rows, values = self.source.rows, np.full(len(self), -1, np.int32)
        numbers = number_keys(rows.compute(lambda batch: value_keys(batch[column]), column))[0]
        values[self.source_positions] = np.where(rows.is_null(column), -1, numbers)
        return values

    def are_views(self, first: Array, second: Array) -> Array:
        """Whether two training rows are alike by design: views of one sample, identical siblings aside."""
        found = (self.tier[first] >= Tier.TRAIN) & (self.tier[second] >= Tier.TRAIN)
        found[found] = self.relatives.are_views(self.member[first[found]], self.member[second[found]])
        if (same := found & (self.content[first] == self.content[second])).any():
            found[same] = self.relatives.are_in_line(self.member[first[same]], self.member[second[same]])
        return np.asarray(found)

    def dataset_of(self, row: int) -> Dataset:
        return self.source if self.against is None or self.member[row] >= 0 else self.against

    def sample(self, row: int) -> Sample:
        return self.dataset_of(row).samples(self.rows.slice(row, 1))[0]


def kind_of_rows(*tables: Rows) -> str:
    """image, audio or text. Rows of several kinds are an error."""
    return kind_of([pa.table({"media": pa.array(rows.unique("media"), pa.string())}) for rows in tables])


def _tiers(batch: pa.Table) -> Array:
    held_out = [equals(batch["split"], split) for split in ("test", "validation")]
    return np.select(held_out, [Tier.TEST, Tier.VALIDATION], Tier.TRAIN).astype(np.int8)


def _content_keys(batch: pa.Table) -> Array:
    contents = pc.coalesce(*batch.columns)
    return value_keys(contents) if "text" in batch.column_names else hash_keys(contents)


def _to_avoid(against: Dataset, source: Dataset) -> Rows:
    """All of its rows. If it is split, the training rows that the source was made from are left out."""
    rows = against.rows
    training = rows.equals("split", "train")
    if training.all():
        return rows
    shared = KeySet(id_keys(maker.rows) for maker in makers(source)).contains(id_keys(rows))
    return rows.subset(~(training & shared))


def _merits(rows: Rows) -> list[Array]:
    """Real before generated, labelled before not, the most pixels or samples, the least compressed."""

    def amount(name: str) -> Array:
        if name not in rows.column_names:
            return np.zeros(len(rows), np.int8)
        return rows.compute(lambda batch: to_numpy(batch[name].fill_null(0)), name)

    size = amount("width") * amount("height") + np.rint(amount("sample_rate") * amount("duration"))
    merits = [
        ~rows.equals("origin", "real"),
        amount("depth"),
        rows.is_null("label"),
        -size,
        -amount("pack_bytes"),
    ]
    return [merit for merit in merits if (merit != merit[0]).any()]
