"""What a split's last version held out, so that it stays held out as the data changes."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import SPLITS, Array, among
from synth.data.dataset import Dataset
from synth.data.keys import KeySet, hash_keys
from synth.data.leakage import IDENTITY, related_to
from synth.data.rows import Rows
from synth.errors import SynthError

NEW, TRAINED = -1, 0
ABSENT = "held out, and no longer in the source"
NO_PARENTS = pa.scalar([], pa.list_(pa.string()))
REMEMBERED = (*IDENTITY, "file", "label", "split", "origin")


class LastSplit:
    """A row is known again by its id, content or group, or by its name if it was edited in place.

    Args:
        earlier: The last version.
    """

    def __init__(self, earlier: Dataset) -> None:
        self._earlier, rows = earlier, earlier.stored_rows
        self._rows = rows.subset(rows.equals("origin", "real"))

    def share(self, split: str) -> float:
        return float(self._earlier.record.options[split])

    def _in(self, split: str) -> Rows:
        return self._rows.subset(self._rows.equals("split", split))

    def of_units(self, rows: Rows, units: Array, source: Dataset) -> Array:
        """For each unit, the number of the strictest split that it was in, or `NEW`."""
        was = np.full(units.max() + 1, NEW, np.int8)
        trained = self._in("train").find
        had_trained = rows.compute(lambda batch: trained(batch["id"]) >= 0, "id")
        for number, split in enumerate(SPLITS):
            if number == TRAINED or self.share(split):
                known = related_to(rows, self._in(split), [source, self._earlier]) | self._edited(rows, split)
                was[units[known]] = number
        if (was[units[had_trained]] != TRAINED).sum() > had_trained.sum() / 2:
            raise SynthError(
                "Most training rows now share a group with a row that the last version held out, so they "
                "would be held out too. To make a new split, give another --seed."
            )
        return was

    def _edited(self, rows: Rows, split: str) -> Array:
        """The rows with new content under the name, or the table's id, of a row whose content is gone."""
        gone, found = _without_contents_of(rows, self._in(split)), np.zeros(len(rows), bool)
        for name in {"file", "source_id"} & {*rows.column_names} & {*gone.column_names} if len(gone) else ():
            if rows.schema.field(name).type == gone.schema.field(name).type:
                found |= among(rows[name], gone[name])
        found[found] = ~_contents(self._rows).contains(_content_keys(rows.subset(found)))
        return found

    def with_absent(self, rows: Rows, shares: Mapping[str, float]) -> Rows:
        """The rows, and as rejected ones those held-out rows that are gone, in case they come back."""
        absent = []
        for split in (split for split, share in shares.items() if 0 < self.share(split) <= share):
            earlier, held = self._in(split).select(REMEMBERED), rows.subset(~rows.equals("split", "train"))
            absent.append(
                earlier.subset(~related_to(earlier.with_columns({"parents": NO_PARENTS}), held)).with_columns(
                    {"rejected": pa.scalar(ABSENT)}
                )
            )
        return Rows.stack([rows, *absent]) if any(map(len, absent)) else rows


def _content_keys(rows: Rows) -> Array:
    return rows.compute(lambda batch: hash_keys(pc.coalesce(batch["sha256"], batch["id"])), "sha256", "id")


def _contents(rows: Rows) -> KeySet:
    return KeySet([_content_keys(rows)])


def _without_contents_of(others: Rows, rows: Rows) -> Rows:
    return rows.subset(~_contents(others).contains(_content_keys(rows)))
