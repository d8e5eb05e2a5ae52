"""Reading a finished dataset."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, concatenate
from synth.data.media import codec
from synth.data.parts import read_all_media, read_rows
from synth.data.record import damaged_record, read_record
from synth.errors import SynthError

ANCESTORS = "ancestors"


@dataclass(frozen=True)
class Sample:
    """One row and its stored media. `sample["label"]` reads a column."""

    row: dict[str, Any]
    data: bytes | None

    def __getitem__(self, column: str) -> Any:
        return self.row[column]

    def decode(self) -> Array:
        """The media as an array. Audio is mono float32 at `sample["sample_rate"]`."""
        if self.data is None:
            raise SynthError(f"Sample {self['id']} has no media.")
        return codec(self["media"]).decode(self.data)


class Dataset:
    """A finished dataset. Its rows load on first use; media is read, and checked, one sample at a time."""

    def __init__(self, path: Path, home: Path | None = None) -> None:
        self.path = path.absolute()
        self.home = home or self.path
        """The folder that holds the media and the ancestors: `path`, unless this is an ancestor."""
        self.record = read_record(path)
        if not self.record.fingerprint:
            raise SynthError(f"{path} is unfinished. Run the command that started it again to finish it.")

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r}, {len(self):,} rows)"

    def __len__(self) -> int:
        return self.record.rows

    def __getitem__(self, key: int | str) -> Sample:
        """A sample by position or by id."""
        position = self.positions([key])[0] if isinstance(key, str) else range(len(self))[key]
        return self.samples(self.table.slice(position, 1))[0]

    def __iter__(self) -> Iterator[Sample]:
        for start in range(0, len(self), 16):
            yield from self.samples(self.table.slice(start, 16))

    @property
    def name(self) -> str:
        """The path that the user gave, even if it was a plain folder that now lies in the cache."""
        cached = self.record.kind == "ingest" and self.path.name == self.record.job
        return str(self.record.options["from"] if cached else self.path)

    @property
    def fingerprint(self) -> str:
        return self.record.fingerprint

    @cached_property
    def all_rows(self) -> pa.Table:
        """Kept and rejected rows. The column `rejected` holds the reason, or null."""
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            parts = pool.map(lambda part: read_rows(self.path, *part), self.record.parts.items())
            rows = concatenate(parts).combine_chunks()
        if len(rows) != self.record.rows + self.record.rejected:
            raise damaged_record(self.path)
        return rows

    @cached_property
    def table(self) -> pa.Table:
        """The kept rows."""
        rows = self.all_rows.drop_columns("rejected")
        return rows.filter(pc.is_null(self.all_rows["rejected"])) if self.record.rejected else rows

    @property
    def rejected(self) -> pa.Table:
        return self.all_rows.filter(pc.is_valid(self.all_rows["rejected"]))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {sample_id: position for position, sample_id in enumerate(self.table["id"].to_pylist())}

    def positions(self, ids: Iterable[str]) -> list[int]:
        """Where these ids are in `table`."""
        try:
            return [self._positions[sample_id] for sample_id in ids]
        except KeyError as error:
            raise SynthError(f"{self.name} has no sample {error}.") from None

    def read(self, rows: pa.Table) -> list[bytes]:
        """The stored media of these rows. A row that has none gives no bytes."""
        return list(read_all_media(self.home, rows))

    def samples(self, rows: pa.Table) -> list[Sample]:
        return [
            Sample(row, data or None) for row, data in zip(rows.to_pylist(), self.read(rows), strict=True)
        ]

    @property
    def notes(self) -> list[str]:
        """What the stages behind this dataset had to say."""
        return [
            *dict.fromkeys(
                [*self.record.summary, *(n for member in self.lineage for n in member.record.notes)]
            )
        ]

    def ancestor(self, fingerprint: str) -> "Dataset":
        """This dataset's own copy of a dataset that it was made from."""
        path = self.home / ANCESTORS / fingerprint
        if not path.is_dir():
            raise SynthError(f"{path} is missing. Restore it from a copy.")
        return Dataset(path, self.home)

    @cached_property
    def lineage(self) -> list["Dataset"]:
        """Every dataset behind this one, each after its inputs, and lastly this one."""
        found: dict[str, Dataset] = {}

        def visit(dataset: Dataset) -> None:
            for fingerprint in dataset.record.inputs:
                if fingerprint not in found:
                    visit(self.ancestor(fingerprint))
            found[dataset.fingerprint] = dataset

        visit(self)
        return list(found.values())
