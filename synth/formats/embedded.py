"""Parquet files that hold their media, as Hugging Face's datasets do."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from synth.errors import SynthError, some
from synth.formats.annotations import Annotations
from synth.formats.headings import to_columns
from synth.formats.listing import Entry
from synth.formats.reading import Reading
from synth.formats.tables import open_parquet, parquet_rows, tidy

BINARY_NAMES = ("image", "img", "audio", "bytes")
MASKS = ("mask", "annotation", "label", "segmentation")
ROWS_AT_ONCE = 64


def media_column(path: Path) -> str | None:
    """The column that holds media. Of several, one with a usual name, or else the first."""
    if path.suffix.lower() != ".parquet":
        return None
    with open_parquet(path) as file:
        schema = file.schema_arrow
    usual = [f.name for f in schema if f.name.lower() in BINARY_NAMES and _holds_bytes(f.type)]
    return next(iter(usual + [f.name for f in schema if is_media_struct(f.type)]), None)


def is_media_struct(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def _holds_media(kind: pa.DataType) -> bool:
    return _holds_media(kind.value_type) if pa.types.is_list(kind) else is_media_struct(kind)


def _holds_bytes(kind: pa.DataType) -> bool:
    return is_media_struct(kind) or kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def read_embedded(path: Path, column: str, reading: Reading) -> list[Entry]:
    """One entry a row, named `<the shard>/<row number>/<the file name in the row>`."""
    with open_parquet(path) as file:
        schema = file.schema_arrow
    mask_column = next((f.name for f in schema if f.name in MASKS and is_media_struct(f.type)), None)
    further = [f.name for f in schema if f.name != column and _holds_media(f.type)]
    if unread := [name for name in further if name != mask_column]:
        reading.note(f"Media is read from the column {column}. Not used: the media in {some(unread)}.")
    others = [name for name in schema.names if name != column and name not in further]
    kind = schema.field(column).type
    named = [f"{column}.path"] if is_media_struct(kind) and kind.get_field_index("path") >= 0 else []
    files, rows = [], []
    for place, row in parquet_rows(path, others + named):
        files.append((row.pop(column, None) or {}).get("path") or "")
        rows.append((f"{path}, {place}", tidy(row)))
    cells, name = _Cells(path, column), reading.name_of(path)
    described = to_columns(rows, reading, path)
    entries = [
        Entry(f"{name}/{i}/{Path(file).name}".rstrip("/"), path, columns, extract=partial(cells.read, i))
        for i, (file, columns) in enumerate(zip(files, described, strict=True))
    ]
    if mask_column:
        masks = _Cells(path, mask_column)
        for i, entry in enumerate(entries):
            entry.annotations = Annotations(mask=Entry(entry.name, path, extract=partial(masks.read, i)))
    return entries


@dataclass
class _Cursor:
    """A place in one column of one file."""

    owner: "_Cells"
    rest: Iterator[pa.RecordBatch]
    start: int
    batch: Sequence[Any] = ()


_cursors = threading.local()
"""Each thread's, by column. Going on to another file closes the last."""


class _Cells:
    """One column's cells by row number. Reading forward is cheap, and holds a few rows in memory."""

    def __init__(self, path: Path, column: str) -> None:
        self.path, self.column = path, column

    def read(self, number: int) -> bytes:
        cursor = vars(_cursors).pop(self.column, None)
        try:
            if cursor is None or cursor.owner is not self or number < cursor.start:
                cursor = self._open(number)
            while number >= cursor.start + len(cursor.batch):
                cursor.start += len(cursor.batch)
                cells = next(cursor.rest).column(0)
                cursor.batch = pc.struct_field(cells, "bytes") if is_media_struct(cells.type) else cells
        except (pa.ArrowException, OSError) as error:
            raise SynthError("damaged Parquet data") from error
        vars(_cursors)[self.column] = cursor
        data: bytes | None = cursor.batch[number - cursor.start].as_py()
        if data is None:
            raise SynthError("the row holds no media")
        return data

    def _open(self, number: int) -> _Cursor:
        file = pq.ParquetFile(
            self.path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        start = group = 0
        while start + file.metadata.row_group(group).num_rows <= number:
            start, group = start + file.metadata.row_group(group).num_rows, group + 1
        groups = range(group, file.num_row_groups)
        return _Cursor(self, file.iter_batches(ROWS_AT_ONCE, groups, [self.column], use_threads=False), start)
