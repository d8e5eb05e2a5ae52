"""Reading a finished dataset."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from synth.data.columns import Array
from synth.data.deltas import DeltaRows
from synth.data.keys import IdIndex
from synth.data.media import codec
from synth.data.parts import are_lazy, read_all_media
from synth.data.record import Record, damaged_record, is_cached, read_record, unfinished
from synth.data.rows import Rows
from synth.data.shards import StoredRows
from synth.data.storage import Location
from synth.errors import SynthError

ANCESTORS = "ancestors"
LAZY_RENDERER = "synth.engine.lazy"
"""It runs generators, so it lies above this layer, and is loaded by name."""


@dataclass(frozen=True)
class Sample:
    """One row and its stored media. `sample["label"]` reads a column."""

    row: dict[str, Any]
    data: bytes | None

    def __getitem__(self, column: str) -> Any:
        return self.row[column]

    def decode(self) -> Array:
        """Return the media as a NumPy array.

        An image is uint8 `[H, W, 3]`, or `[H, W]` if grey. Audio is mono float32 at `sample["sample_rate"]`.
        """
        if self.data is None:
            raise SynthError(f"Sample {self['id']} has no media.")
        return codec(self["media"]).decode(self.data)


class Dataset:
    """A finished dataset. Rows and media are read, and checked, as they are needed.

    Args:
        path: Its folder, on a disk or in a store.
        holder: For an ancestor, the dataset within which it lies.
        record: For another version than the latest, its record.
    """

    def __init__(self, path: Location, holder: "Dataset | None" = None, record: Record | None = None) -> None:
        self.path = path.absolute()
        self.home: Location = holder.home if holder is not None else self.path
        """The folder that holds the media and the ancestors: `path`, unless this is an ancestor."""
        self.record = record or read_record(path)
        self.suffix = ""
        """What followed the path where the user named this dataset, such as `@2`."""
        self._ancestors: dict[str, Dataset] = holder._ancestors if holder is not None else {}
        if not self.record.fingerprint:
            raise unfinished(path)

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self):,} rows)"

    def __len__(self) -> int:
        return self.record.rows

    def __getitem__(self, key: int | str) -> Sample:
        """A sample by position or by id."""
        position = self.positions([key])[0] if isinstance(key, str) else range(len(self))[key]
        return self.samples(self.rows.slice(position, 1))[0]

    def __iter__(self) -> Iterator[Sample]:
        for batch in self.rows.batches(size=16):
            yield from self.samples(batch)

    @property
    def name(self) -> str:
        """The dataset's path. For a plain folder that was ingested into the cache, that folder's path."""
        cached = self.record.kind == "ingest" and is_cached(self.path)
        return f"{self.record.options['from'] if cached else self.path}{self.suffix}"

    @property
    def fingerprint(self) -> str:
        """A hash of the dataset's content, which changes when its samples, labels or splits do."""
        return self.record.fingerprint

    @cached_property
    def stored_rows(self) -> Rows:
        """Kept and rejected rows, as a lazy table. The column `rejected` holds the reason, or null."""
        parts, columns = StoredRows(self.path, self.record.parts), self.record.columns
        rows = DeltaRows(parts, columns, [each.rows for each in self.inputs]) if columns else parts
        if len(rows) != self.record.rows + self.record.rejected:
            raise damaged_record(self.path)
        return rows

    @cached_property
    def rows(self) -> Rows:
        """The kept rows, as a lazy table that is read in batches. `rows["label"]` loads one column."""
        rows = self.stored_rows.select(name for name in self.stored_rows.column_names if name != "rejected")
        return rows.subset(self.stored_rows.is_null("rejected")) if self.record.rejected else rows

    @cached_property
    def training_rows(self) -> Rows:
        """The kept rows of the training split, as a lazy table."""
        return self.rows.subset(self.rows.equals("split", "train"))

    @cached_property
    def table(self) -> pa.Table:
        """The kept rows, loaded into memory as a `pyarrow.Table`."""
        return self.rows.load()

    @cached_property
    def all_rows(self) -> pa.Table:
        """Kept and rejected rows, loaded into memory as a `pyarrow.Table`."""
        return self.stored_rows.load()

    @property
    def rejected(self) -> pa.Table:
        """The rows that the last stage dropped, as a `pyarrow.Table`. The column `rejected` says why."""
        return self.stored_rows.subset(~self.stored_rows.is_null("rejected")).load()

    def positions(self, ids: Sequence[str] | pa.Array | pa.ChunkedArray) -> Array:
        """Return the position in `rows` of each of these sample ids."""
        found = self.rows.find(ids)
        if (found < 0).any():
            raise SynthError(f"{self.name} has no sample '{ids[int(found.argmin())]}'.")
        return found

    def read(self, rows: pa.Table) -> list[bytes]:
        """Return the encoded media file of each row in a table, or empty bytes for a row that has none."""
        media = list(read_all_media(self.home, rows))
        if b"" in media and len(lazy := np.flatnonzero(are_lazy(rows))):
            rendered = import_module(LAZY_RENDERER).render_lazy(self, rows["sha256"].take(lazy))
            for place, data in zip(lazy.tolist(), rendered, strict=True):
                media[place] = data
        return media

    @cached_property
    def hash_index(self) -> IdIndex:
        """An index from a row's `sha256` to its position in `stored_rows`, for rendering lazy rows."""
        return IdIndex(batch["sha256"] for batch in self.stored_rows.batches(["sha256"]))

    def samples(self, rows: pa.Table) -> list[Sample]:
        """Return the rows of a table, such as a batch of `rows`, as samples with their media."""
        return [
            Sample(row, data or None) for row, data in zip(rows.to_pylist(), self.read(rows), strict=True)
        ]

    @property
    def notes(self) -> list[str]:
        """The notes and warnings of the stages that made this dataset."""
        return [
            *dict.fromkeys(
                [*self.record.summary, *(n for member in self.lineage for n in member.record.notes)]
            )
        ]

    @cached_property
    def packs(self) -> list[str]:
        """The names of the media files that its rows point into. Format 1 does not list a selector's."""
        if self.record.kind == "selector" and not self.record.columns:
            return [*filter(None, self.stored_rows.unique("pack"))]
        return self.record.packs

    @property
    def inputs(self) -> list["Dataset"]:
        """The datasets that this one was directly made from."""
        return [*map(self.ancestor, self.record.inputs)]

    def ancestor(self, fingerprint: str) -> "Dataset":
        """Return the dataset with this fingerprint from the lineage, which is stored inside this one."""
        if fingerprint not in self._ancestors:
            path = self.home / ANCESTORS / fingerprint
            if not path.is_dir():
                raise SynthError(f"{path} is missing. Restore it from a copy.")
            self._ancestors[fingerprint] = Dataset(path, self)
        return self._ancestors[fingerprint]

    @cached_property
    def lineage(self) -> list["Dataset"]:
        """Every dataset that this one descends from, each after its inputs, and finally this one."""
        return [*lineage_of(self.inputs), self]


def lineage_of(datasets: Iterable[Dataset]) -> list[Dataset]:
    """These datasets and all that are behind them, each once and after its inputs."""
    return [*{member.fingerprint: member for dataset in datasets for member in dataset.lineage}.values()]
