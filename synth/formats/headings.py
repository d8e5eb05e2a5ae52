"""From a source's headings and cells to a dataset's columns."""

import json
import math
import re
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from synth.data.columns import OWN
from synth.data.objects import COLUMNS
from synth.errors import SynthError, unknown
from synth.formats.listing import Entry
from synth.formats.split_names import SPLIT_NAMES
from synth.formats.tables import Row, plain_name

RESERVED = OWN | {*COLUMNS}
HEADINGS = {
    "label": ("label", "class", "category", "keyword", "word"),
    "text": ("text", "transcript", "transcription", "sentence", "caption"),
    "group": ("group", "speaker", "speaker_id", "client_id"),
    "split": ("split",),
    "weight": ("weight",),
    "origin": ("origin",),
    "depth": ("depth",),
}
"""Our columns, and the headings that fill each, best first."""
ORIGINS = ("real", "augmented", "synthetic")
DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(\d{1,2}|\d{4,})")


def to_columns(rows: list[tuple[str, Row]], label_column: str | None) -> list[Row]:
    """Each row, given after its place in the source, with our columns under their names and types."""
    headings = {name: plain_name(name) for name in dict.fromkeys(name for _, row in rows for name in row)}
    names = _column_names(headings, label_column, rows) if rows else {}
    return [typed({names[heading]: value for heading, value in row.items()}, place) for place, row in rows]


def _column_names(headings: dict[str, str], label_column: str | None, rows: list[Any]) -> dict[str, str]:
    """What each heading is called in the dataset. One that would clash with ours gains `source_`."""
    wanted = dict(HEADINGS)
    if label_column:
        if plain_name(label_column) not in headings.values():
            raise unknown("label column", label_column, headings)
        wanted["label"] = (plain_name(label_column),)
    origins = {str(row[heading]) for _, row in rows for heading in row if headings[heading] == "origin"}
    if not origins or not origins <= set(ORIGINS):
        del wanted["origin"], wanted["depth"]
    ours: dict[str, str] = {}
    for column, choices in wanted.items():
        if chosen := next((c for c in choices if c in headings.values() and c not in ours), None):
            ours[chosen] = column
    return {
        heading: ours.get(plain) or (f"source_{plain}" if plain in RESERVED else heading)
        for heading, plain in headings.items()
    }


def typed(row: Row, place: str) -> Row:
    for name in ("label", "text", "group", "split"):
        if row.get(name) is not None:
            row[name] = as_text(row[name])
    if row.get("split"):
        if row["split"].lower() not in SPLIT_NAMES:
            raise SynthError(f"{place}: the split '{row['split']}' is not train, validation or test.")
        row["split"] = SPLIT_NAMES[row["split"].lower()]
    for name, kind in (("weight", float), ("depth", int)):
        if row.get(name) is not None:
            row[name] = kind(_number(str(row[name]), name, place))
    return row


def _number(written: str, column: str, place: str) -> float:
    try:
        number = float(written.replace(",", ".") if DECIMAL_COMMA.fullmatch(written) else written)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise SynthError(f"{place}: the {column} '{written}' is not a plain number from 0 up, such as 1.5.")
    return number


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def settle_types(entries: list[Entry]) -> None:
    """A column whose values have no common type that Parquet can hold becomes text."""
    for name in {name for entry in entries for name in entry.columns}:
        try:
            _try_storing(pa.array([entry.columns.get(name) for entry in entries]))
        except (pa.ArrowException, OverflowError, OSError):
            for entry in entries:
                if entry.columns.get(name) is not None:
                    entry.columns[name] = as_text(entry.columns[name])


def _try_storing(values: pa.Array) -> None:
    """Parquet writes no empty object, and does not read back lists that are nested very deep."""
    if pa.types.is_nested(values.type):
        pq.write_table(pa.table({"column": values[:0]}), stored := pa.BufferOutputStream())
        pq.read_schema(pa.BufferReader(stored.getvalue()))
