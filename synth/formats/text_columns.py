"""A table of text alone, read by column: for measures that need no ids, and so no ingest."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import CORE
from synth.formats.conceptual import is_conceptual
from synth.formats.embedded import media_column
from synth.formats.file_column import KEY_COLUMNS, SAMPLE_ROWS, find_file_column
from synth.formats.files import FileIndex
from synth.formats.headings import HEADINGS, as_text, typed
from synth.formats.hub import class_column
from synth.formats.spreadsheets import SPREADSHEET_SUFFIXES
from synth.formats.tables import TABLE_SUFFIXES, declared_features, plain_name, read_columns, tidy

DEFAULTS = {"text": None, "label": None, "split": "train", "weight": 1.0}
PLAIN_NUMBER = r"^\d{1,20}(\.\d+)?([eE]-\d+)?$"


def read_text_columns(path: Path) -> pa.Table | None:
    """Text, label, split and weight as ingest would give them, or None if only ingest can tell."""
    suffix = path.suffix.lower()
    if (
        suffix not in TABLE_SUFFIXES
        or suffix in SPREADSHEET_SUFFIXES
        or is_conceptual(path)
        or media_column(path)
    ):
        return None
    columns = read_columns(path, KEY_COLUMNS)
    by_name = {plain_name(heading): cells for heading, cells in columns.items()}
    ours = {name: next((by_name[h] for h in HEADINGS[name] if h in by_name), None) for name in DEFAULTS}
    if not ours["text"] or len(columns) > sum(cells is not None for cells in ours.values()) + len(
        declared_features(path)
    ):
        return None
    if ours["label"] is None and (declared := class_column(declared_features(path))):
        ours["label"] = columns[declared]
    heads = zip(*(cells[:SAMPLE_ROWS] for cells in columns.values()), strict=True)
    if find_file_column(
        path, [tidy(dict(zip(columns, h, strict=True))) for h in heads], FileIndex(path.parent)
    ):
        return None
    rows = pa.table({name: _column(name, cells, len(ours["text"]), path) for name, cells in ours.items()})
    return rows.filter(pc.not_equal(rows["text"], ""))


def _column(name: str, cells: list[Any] | None, count: int, path: Path) -> pa.Array:
    kind = CORE.field(name).type
    if cells is None:
        return pa.repeat(pa.scalar(DEFAULTS[name], kind), count)
    if not {*map(type, cells)} <= {str, type(None)}:
        cells = [None if cell is None else as_text(cell) for cell in cells]
    written = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    if name == "text":
        return written if pc.all(pc.string_is_ascii(written)).as_py() else pc.utf8_normalize(written, "NFC")
    if name == "weight" and pc.all(pc.match_substring_regex(written, PLAIN_NUMBER)).as_py():
        return written.cast(kind).fill_null(DEFAULTS[name])
    distinct = written.dictionary_encode()
    values = [typed(tidy({name: cell}), str(path))[name] for cell in distinct.dictionary.to_pylist()]
    return pa.array(values, kind).take(distinct.indices).fill_null(pa.scalar(DEFAULTS[name], kind))
