"""A dataset's rows and media as every export writes them."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data import audio
from synth.data.columns import SPLITS, STORAGE, Array, sizes_of, to_numpy, with_columns
from synth.data.dataset import Dataset
from synth.data.digest import sha256
from synth.data.leakage import with_ancestor_hashes
from synth.data.media import Media, codec, require_files
from synth.data.parts import PLACE, are_lazy, read_all_media
from synth.data.rows import Rows
from synth.errors import SynthError, some
from synth.formats.class_order import in_class_order
from synth.parallel import thread_map

LOSSLESS = {"image": "png", "audio": "wav"}
TAKEN = {"image", "audio", "mask", "plan", "shard", "file_name", "source_file"}
"""Names that an export gives to columns of its own."""
BATCH_ROWS, BATCH_BYTES = 1000, 32 << 20
LAZY_ROWS = 32
"""Rendered by one thread at a time."""
BYTES_A_PIXEL = {"jpg": 0.3, "webp": 0.2, "png": 1.5}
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
    kept: Array | None = None
    """Which of the dataset's rows to write, if not all."""
    has_plan: bool = True
    """False leaves the drawn values in columns of their own."""

    @cached_property
    def rows(self) -> Rows:
        """The dataset's rows, each with the hashes that let a later split find its ancestors."""
        rows = with_ancestor_hashes(self.dataset)
        return rows if self.kept is None else rows.subset(self.kept)

    @cached_property
    def kind(self) -> str:
        kinds = sorted({kind or "text" for kind in self.rows.unique("media")})
        if len(kinds) != 1:
            raise SynthError(f"An export holds one kind of media, but this dataset has {some(kinds)}.")
        require_files(kinds[0], "export")
        return str(kinds[0])

    @cached_property
    def splits(self) -> dict[str, Rows]:
        masks = {split: self.rows.equals("split", split) for split in SPLITS}
        return {split: self.rows.subset(mask) for split, mask in masks.items() if mask.any()}

    @cached_property
    def labels(self) -> list[str]:
        return in_class_order([label for label in self.rows.unique("label") if label is not None])

    @cached_property
    def drawn(self) -> list[str]:
        """The plan's columns differ from generator to generator, so they travel as one JSON column."""
        drawn = {column for member in self.dataset.lineage for column in member.record.drawn} | {
            "seed",
            "index",
        }
        kept = {"label", "text", "group", "parents", "soft_labels", "soft_weights"}
        return [column for column in self.rows.column_names if column in drawn - kept and self.has_plan]

    @cached_property
    def names(self) -> dict[str, str]:
        """The columns to write, and what each is called in the export."""
        rows, hidden = self.rows, {*STORAGE.names, *self.drawn} - {"sha256"}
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
            hard = [[] if label is None else [label] for label in rows["label"].to_pylist()]
            own = {"soft_labels": hard, "soft_weights": [[1.0] * len(labels) for labels in hard]}
            for name, kind in zip(own, (pa.list_(pa.string()), pa.list_(pa.float64())), strict=True):
                columns[name] = pc.coalesce(rows[name].cast(kind), pa.array(own[name], kind))
        return pa.table(columns)

    def converts_some_audio(self) -> bool:
        """Whether a file that other loaders would not read in full becomes WAV."""
        for batch in self.rows.batches([*PLACE, "extension"]):
            files = map(Media, read_all_media(self.dataset.home, batch), batch["extension"].to_pylist())
            if any(audio.portable(file) is not file for file in files):
                return True
        return False

    def shards(self, rows: Rows) -> list[Rows]:
        return [rows.subset(np.arange(start, stop)) for start, stop in _runs(rows, self.shard_bytes)]

    def batches(self, rows: Rows, one_format: bool = False) -> Iterator[Batch]:
        """Described rows with their media. With `one_format`, all are PNG or WAV."""
        for table in rows.batches():
            if self.kind == "text":
                yield self.described(table), [None] * len(table)
                self.advance(len(table))
                continue
            for start, stop in _runs(Rows.of(table), BATCH_BYTES):
                for first in range(start, stop, BATCH_ROWS):
                    batch = table[first : min(first + BATCH_ROWS, stop)]
                    yield self._with_media(batch, one_format)
                    self.advance(len(batch))

    def samples(self, rows: Rows, one_format: bool = False) -> Iterator[tuple[dict[str, Any], Media | None]]:
        """As `batches`, a row at a time."""
        for batch, media in self.batches(rows, one_format):
            yield from zip(batch.to_pylist(), media, strict=True)

    def _with_media(self, batch: pa.Table, one_format: bool) -> Batch:
        """A lazy row gets the hash of its file."""
        if is_lazy := are_lazy(batch).any():
            pieces = (batch[start : start + LAZY_ROWS] for start in range(0, len(batch), LAZY_ROWS))
            files = [data for piece in thread_map(self.dataset.read, pieces) for data in piece]
        else:
            files = self.dataset.read(batch)
        stored = zip(files, batch["extension"].to_pylist(), strict=True)
        media = [self._converted(Media(*file), one_format) if file[0] else None for file in stored]
        changed = is_lazy or any(file and file.measured for file in media)
        return self.described(_remeasured(batch, media) if changed else batch), media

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
        return _STRICT_JSON.encode(value)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value, default=_as_text), parse_constant=lambda _: None))


def _as_text(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


_STRICT_JSON = json.JSONEncoder(allow_nan=False, check_circular=False, default=_as_text)


def _runs(rows: Rows, size: int) -> Iterable[tuple[int, int]]:
    """The start and stop of runs of rows that hold about so many bytes each."""
    first = rows.slice(0, BATCH_ROWS)
    starts, position, total, last = list[int](), 0, 0, -1
    for batch in rows.batches(["pack", "pack_bytes", "extension", "height", "width"]):
        sizes = _media_bytes(batch) + first.nbytes // len(first)
        runs = (total + np.cumsum(sizes) - sizes) // size
        starts += (position + np.flatnonzero(np.diff(runs, prepend=last))).tolist()
        position, total, last = position + len(batch), total + sizes.sum(), runs[-1]
    return pairwise([*starts, len(rows)])


def _media_bytes(rows: pa.Table) -> Array:
    """Those of a lazy row are estimated, as for a photo."""
    sizes = to_numpy(rows["pack_bytes"].fill_null(0)).copy()
    if (which := are_lazy(rows)).any():
        lazy = rows.filter(which)
        sizes[which] = sizes_of(lazy).prod(1) * [
            BYTES_A_PIXEL[name] for name in lazy["extension"].to_pylist()
        ]
    return sizes


def _remeasured(rows: pa.Table, media: list[Media | None]) -> pa.Table:
    changes = [file.measured | {"sha256": sha256(file.data)} if file else {} for file in media]
    columns = {}
    for name in {name for change in changes for name in change}:
        values = [change.get(name, old) for change, old in zip(changes, rows[name].to_pylist(), strict=True)]
        columns[name] = pa.array(values, rows[name].type)
    return with_columns(rows, columns)
