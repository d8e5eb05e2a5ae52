"""Parquet files that hold their media, as Hugging Face's datasets do."""

import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from synth.errors import SynthError
from synth.formats.annotations import Marks
from synth.formats.headings import HEADINGS, to_columns
from synth.formats.listing import Entry
from synth.formats.tables import Row, open_parquet, parquet_rows, plain_name, tidy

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
    return next(iter(usual + [f.name for f in schema if _is_media_struct(f.type)]), None)


def _is_media_struct(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def _holds_bytes(kind: pa.DataType) -> bool:
    return _is_media_struct(kind) or kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def read_embedded(path: Path, name: str, column: str, label_column: str | None) -> list[Entry]:
    """One entry a row, named `<name>/<row number>/<the file name in the row>`."""
    with open_parquet(path) as file:
        schema = file.schema_arrow
    others = [f.name for f in schema if f.name != column and not _is_media_struct(f.type)]
    kind = schema.field(column).type
    named = [f"{column}.path"] if _is_media_struct(kind) and kind.get_field_index("path") >= 0 else []
    classed = {name: f for name, f in _features(schema).items() if '"names"' in json.dumps(f)}
    files, rows = [], []
    for place, row in parquet_rows(path, others + named):
        files.append((row.pop(column, None) or {}).get("path") or "")
        for heading in row.keys() & classed:
            row[heading] = _named(row[heading], classed[heading])
        rows.append((f"{path}, {place}", tidy(row)))
    if not label_column and not {*map(plain_name, others)} & {*HEADINGS["label"]}:
        label_column = next((name for name in others if "names" in classed.get(name, ())), None)
    cells = _Cells(path, column)
    entries = [
        Entry(f"{name}/{i}/{Path(file).name}".rstrip("/"), path, columns, extract=partial(cells.read, i))
        for i, (file, columns) in enumerate(zip(files, to_columns(rows, label_column), strict=True))
    ]
    if mask_column := next((f.name for f in schema if f.name in MASKS and _is_media_struct(f.type)), None):
        masks = _Cells(path, mask_column)
        for i, entry in enumerate(entries):
            entry.marks = Marks(mask=Entry(entry.name, path, extract=partial(masks.read, i)))
    return entries


def _features(schema: pa.Schema) -> Row:
    try:
        return dict(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}


def _named(value: Any, feature: Any) -> Any:
    """The value with each class number, however deep, as its name. -1 means that there is none."""
    if not isinstance(feature, dict):
        return value
    if isinstance(value, int) and isinstance(names := feature.get("names"), list):
        return None if value < 0 else names[value] if value < len(names) else str(value)
    inner = feature.get("feature", feature)
    if isinstance(value, dict) and isinstance(inner, dict):
        return {key: _named(item, inner.get(key)) for key, item in value.items()}
    return [_named(item, inner) for item in value] if isinstance(value, list) else value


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
                cursor.batch = pc.struct_field(cells, "bytes") if _is_media_struct(cells.type) else cells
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
