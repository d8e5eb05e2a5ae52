"""From a source's headings and cells to a dataset's columns."""

import json
import math
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from synth.data.columns import OWN
from synth.data.objects import COLUMNS
from synth.errors import SynthError
from synth.formats.files import FileIndex
from synth.formats.hub import card_features, class_column, with_class_names
from synth.formats.implied_columns import (
    HeadedRows,
    divides_people,
    implied_groups,
    implied_labels,
    implied_splits,
    squeezed,
)
from synth.formats.listing import ChosenColumns, Entry
from synth.formats.reading import TOLD, Reading
from synth.formats.split_names import split_called
from synth.formats.tables import Row, declared_features, plain_name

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


def to_columns(
    rows: list[tuple[str, Row]],
    reading: Reading | None,
    path: Path | None = None,
    lone_label: bool = False,
) -> list[Row]:
    """Each row, given after its place in the source, with our columns under their names and types.

    `path` is the table's, whose class numbers Hugging Face may have named. With `lone_label`, a table's only
    column is its label, whatever the heading.
    """
    if reading is None:
        reading = Reading(Path(), FileIndex(Path()), ChosenColumns())
        columns = to_columns(rows, reading)
        if reading.refusals:
            raise SynthError(reading.refusals[0])
        return columns
    declared = declared_features(path) if path else {}
    stated = card_features(path, reading.root, reading.note) if path else {}
    for heading in stated.keys() - declared:
        for row in (row for _, row in rows if heading in row):
            row[heading] = with_class_names(row[heading], stated[heading])
    table, chosen = HeadedRows([row for _, row in rows]), reading.chosen
    reading.headings.update(table.headings)
    names = _column_names(table, chosen, class_column(declared) or class_column(stated))
    ours = {name: heading for heading, name in names.items() if name in TOLD}
    spare = [heading for heading, name in names.items() if name not in HEADINGS]
    implied = {"group": implied_groups(table, ours.get("group"), chosen.group, spare)}
    if chosen.group and rows and not implied["group"]:
        reading.note(f"Some tables give no {chosen.group}, so each of their rows is its own group.")
    if "split" not in ours:
        implied["split"] = implied_splits(table, spare, reading.note)
    if "label" not in ours and not chosen.label:
        taken = {heading for found in implied.values() if found for heading in found.headings}
        label = implied_labels(
            table, [heading for heading in spare if heading not in taken], lone_label, reading.note
        )
        # A test table lacks the label that its training table has, and must not offer another.
        if label and label.origin in reading.origins.get("label", [label.origin]):
            implied["label"], reading.label_is_guessed = label, True
    renamed = [{names[heading]: value for heading, value in row.items()} for row in table.rows]
    for name in TOLD:
        if found := implied.get(name):
            if found.headings:
                reading.credit(name, found.origin)
            for row, value in zip(renamed, found.values, strict=True):
                row[name] = value
        elif name in ours and any(cell is not None for cell in table.cells(ours[name])):
            reading.credit(name, f"the column {ours[name]}")
    try:
        return [typed(row, place) for (place, _), row in zip(rows, renamed, strict=True)]
    except SynthError as error:
        reading.refusals.append(str(error))
        return [{} for _ in rows]


def _column_names(table: HeadedRows, chosen: ChosenColumns, class_column: str | None) -> dict[str, str]:
    """What each heading is called in the dataset. One that would clash with ours gains `source_`."""
    headings = {heading: plain_name(heading) for heading in table.headings}
    wanted = dict(HEADINGS)
    if chosen.label:
        wanted["label"] = tuple(n for n in headings.values() if squeezed(n) == squeezed(chosen.label))
    elif class_column:
        wanted["label"] += (plain_name(class_column),)
    if chosen.group:
        wanted["group"] = tuple(name for name in wanted["group"] if squeezed(name) == squeezed(chosen.group))
    stated = (table.cells(heading) for heading, plain in headings.items() if plain == "origin")
    origins = {str(cell) for cells in stated for cell in cells}
    if not origins or not origins <= set(ORIGINS):
        del wanted["origin"], wanted["depth"]
        arms = [heading for heading, plain in headings.items() if plain == "group"]
        if arms and not chosen.group and divides_people(table, arms[0]):
            wanted["group"] = tuple(name for name in wanted["group"] if name != "group")
    ours: dict[str, str] = {}
    for column, choices in wanted.items():
        if found := next((c for c in choices if c in headings.values() and c not in ours), None):
            ours[found] = column
    names = {heading: ours.get(plain) or heading for heading, plain in headings.items()}
    for heading, plain in headings.items():
        if plain in RESERVED and plain not in ours:
            _give_name(names, heading, f"source_{plain}")
    return names


def _give_name(names: dict[str, str], heading: str, name: str) -> None:
    """A column that has the name already, as in an export of an export, gains a further `source_`."""
    for other in [other for other in names if names[other] == name and other != heading]:
        _give_name(names, other, f"source_{name}")
    names[heading] = name


def typed(row: Row, place: str) -> Row:
    for name in ("label", "text", "group", "split"):
        if row.get(name) is not None:
            row[name] = as_text(row[name])
    if row.get("split"):
        if not (split := split_called(row["split"])):
            raise SynthError(f"{place}: the split '{row['split']}' is not train, validation or test.")
        row["split"] = split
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
