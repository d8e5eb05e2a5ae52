"""A dataset's rows and media as every export writes them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data import audio
from synth.data.columns import SPLITS, STORAGE, equals, to_numpy, with_columns
from synth.data.dataset import Dataset
from synth.data.digest import sha256
from synth.data.leakage import with_ancestor_hashes
from synth.data.media import VIEWS, Media, codec
from synth.data.parts import read_all_media
from synth.errors import SynthError, some

LOSSLESS = {"image": "png", "audio": "wav"}
TAKEN = {"image", "audio", "mask", "plan", "shard", "file_name", "source_file"}
"""Names that an export gives to columns of its own."""
BATCH_ROWS, BATCH_BYTES = 1000, 32 << 20
Batch = tuple[pa.Table, list[Media | None]]


@dataclass(frozen=True)
class ExportLayout:
    """What a writer wrote."""

    format: str
    schema: pa.Schema
    patterns: dict[str, str]
    """For each split, a glob of its files."""
    files: dict[str, list[str]]
    """For each split, the files that hold its rows. Unless they are Parquet, the first lists every row."""
    notes: list[str] = field(default_factory=list)
    usage: str = 'from datasets import load_dataset\n\ndataset = load_dataset("path/to/this/folder")'
    """Python that reads it, for the card."""
    box_classes: dict[int, str] = field(default_factory=dict)


@dataclass
class ExportRows:
    dataset: Dataset
    advance: Callable[[int], None]
    sample_rate: int | None
    shard_bytes: int
    keyword: str | None = None

    @cached_property
    def table(self) -> pa.Table:
        """The dataset's rows, each with the hashes that let a later split find its ancestors."""
        return with_ancestor_hashes(self.dataset).load()

    @cached_property
    def kind(self) -> str:
        kinds = sorted(pc.unique(self.dataset.table["media"].fill_null("text")).to_pylist())
        if len(kinds) != 1:
            raise SynthError(f"An export holds one kind of media, but this dataset has {some(kinds)}.")
        if kinds == [VIEWS]:
            raise SynthError(
                "A teacher cache has no files to export. Copy its folder, or read it with synth.loader."
            )
        return str(kinds[0])

    @cached_property
    def splits(self) -> dict[str, pa.Table]:
        rows = self.table
        return {split: rows.filter(mask) for split in SPLITS if (mask := equals(rows["split"], split)).any()}

    @cached_property
    def labels(self) -> list[str]:
        return sorted(pc.unique(self.dataset.table["label"]).drop_null().to_pylist())

    @cached_property
    def drawn(self) -> list[str]:
        """The plan's columns differ from generator to generator, so they travel as one JSON column."""
        drawn = {column for member in self.dataset.lineage for column in member.record.drawn} | {
            "seed",
            "index",
        }
        kept = {"label", "text", "group", "parents", "soft_labels", "soft_weights"}
        return [column for column in self.dataset.table.column_names if column in drawn - kept]

    @cached_property
    def names(self) -> dict[str, str]:
        """The columns to write, and what each is called in the export."""
        rows, hidden = self.table, {*STORAGE.names, *self.drawn} - {"sha256"}
        names = {"file": "source_file"} if "file" in rows.column_names else {}
        for column in rows.column_names:
            if column not in hidden and column not in names:
                name = column + "_" * column.endswith(("_file_name", "file_names"))
                while (
                    name in TAKEN or (name != column and name in rows.column_names) or name in names.values()
                ):
                    name = f"source_{name}"
                names[column] = name
        return {column: names[column] for column in rows.column_names if column in names}

    def described(self, rows: pa.Table) -> pa.Table:
        columns = {name: rows[column] for column, name in self.names.items()}
        if self.drawn:
            plans = (
                {k: v for k, v in row.items() if v is not None} for row in rows.select(self.drawn).to_pylist()
            )
            columns["plan"] = pa.array([to_json(plan) if plan else None for plan in plans], pa.string())
        if "soft_labels" in columns:
            own = {
                "soft_labels": [[label] for label in rows["label"].to_pylist()],
                "soft_weights": [[1.0]] * len(rows),
            }
            columns |= {name: pc.coalesce(rows[name], pa.array(own[name], rows[name].type)) for name in own}
        return pa.table(columns)

    def converts_some_audio(self) -> bool:
        """Whether a file that other loaders would not read in full becomes WAV."""
        rows = self.dataset.table
        files = map(Media, read_all_media(self.dataset.home, rows), rows["extension"].to_pylist())
        return any(audio.portable(file) is not file for file in files)

    def shards(self, rows: pa.Table) -> list[pa.Table]:
        return _cut(rows, self.shard_bytes)

    def batches(self, rows: pa.Table, one_format: bool = False) -> Iterator[Batch]:
        """Described rows with their media. With `one_format`, all are PNG or WAV."""
        for piece in _cut(rows, BATCH_BYTES):
            for start in range(0, len(piece), BATCH_ROWS):
                batch = piece.slice(start, BATCH_ROWS)
                stored = zip(self.dataset.read(batch), batch["extension"].to_pylist(), strict=True)
                media = [self._converted(Media(*file), one_format) if file[0] else None for file in stored]
                if any(file and file.measured for file in media):
                    batch = _remeasured(batch, media)
                yield self.described(batch), media
                self.advance(len(batch))

    def _converted(self, media: Media, one_format: bool) -> Media:
        unusual = one_format and media.extension != LOSSLESS[media.kind]
        if media.kind == "audio" and (self.sample_rate or unusual):
            rate = self.sample_rate or audio.inspect(media.data, media.extension).measured["sample_rate"]
            return audio.encode(audio.decode(media.data, rate), rate)
        if unusual:
            from synth.data import image

            return image.encode(image.decode(media.data))
        return codec(media.kind).portable(media)


def to_json(value: Any) -> str:
    """Strict JSON: NaN becomes null, bytes become hex, and dates become text."""
    try:
        return json.dumps(value, allow_nan=False, default=_as_text)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value, default=_as_text), parse_constant=lambda _: None))


def _as_text(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _cut(rows: pa.Table, size: int) -> list[pa.Table]:
    """Runs of rows that hold about so many bytes each."""
    sizes = to_numpy(rows["pack_bytes"].fill_null(0)) + rows.nbytes // len(rows)
    starts = np.unique((np.cumsum(sizes) - sizes) // size, return_index=True)[1]
    return [rows[start:stop] for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True)]


def _remeasured(rows: pa.Table, media: list[Media | None]) -> pa.Table:
    changes = [file.measured | {"sha256": sha256(file.data)} if file else {} for file in media]
    columns = {}
    for name in {name for change in changes for name in change}:
        values = [change.get(name, old) for change, old in zip(changes, rows[name].to_pylist(), strict=True)]
        columns[name] = pa.array(values, rows[name].type)
    return with_columns(rows, columns)
