"""From a source's headings and cells to a dataset's columns."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synth.data.columns import OWN
from synth.data.objects import COLUMNS
from synth.errors import SynthError
from synth.formats.cell_table import ABSENT, Batch, CellTable
from synth.formats.files import FileIndex
from synth.formats.hub import card_features, class_column, with_class_names
from synth.formats.implied_columns import (
    divides_people,
    implied_groups,
    implied_labels,
    implied_splits,
    squeezed,
)
from synth.formats.listing import TEXT_HEADINGS, ChosenColumns
from synth.formats.reading import TOLD, Reading
from synth.formats.split_names import split_called
from synth.formats.tables import Row, declared_features, plain_name

RESERVED = OWN | {*COLUMNS}
HEADINGS = {
    "label": ("label", "class", "category", "keyword", "word"),
    "text": TEXT_HEADINGS,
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
    """Each row, given after its place in the source, as `settle_columns` leaves it."""
    own, columns = (
        reading or Reading(Path(), FileIndex(Path()), ChosenColumns()),
        [{**row} for _, row in rows],
    )
    settle_columns(CellTable.of(columns), lambda number: rows[number][0], own, path, lone_label)
    if own.refusals and not reading:
        raise SynthError(own.refusals[0])
    return columns


def settle_columns(
    table: CellTable, place_of: Callable[[int], str], reading: Reading, path: Path | None, lone_label: bool
) -> None:
    """Give our columns their names and types. A cell that makes no sense is a refusal, and empties the rows.

    Args:
        table: The source's cells, which are changed.
        place_of: Gives the place of a row in the source.
        reading: What the user chose, and where remarks go.
        path: The table's, whose class numbers Hugging Face may have named.
        lone_label: Whether a table's only column is its label, whatever the heading.
    """
    declared = declared_features(path) if path else {}
    stated = card_features(path, reading.root, reading.note) if path else {}
    for heading in stated.keys() - declared:
        table.change(heading, partial(with_class_names, feature=stated[heading]))
    chosen = reading.chosen
    reading.headings.update(table.headings)
    names = _column_names(table, chosen, class_column(declared) or class_column(stated))
    ours = {name: heading for heading, name in names.items() if name in TOLD}
    spare = [heading for heading, name in names.items() if name not in HEADINGS]
    implied = {"group": implied_groups(table, ours.get("group"), chosen.group, spare)}
    if chosen.group and table.size and not implied["group"]:
        reading.note(f"Some tables have no {chosen.group} values, so each of their rows is its own group.")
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
    for name in TOLD:
        if found := implied.get(name):
            if found.headings:
                reading.credit(name, found.origin)
            table.put(f" {name}", found.values)  # no heading starts with a space
            names[f" {name}"] = name
        elif name in ours and table.is_filled(ours[name]):
            reading.credit(name, f"the column {ours[name]}")
    if any(heading != name for heading, name in names.items()):
        table.rewrite(partial(_renamed, names))
    if fault := _convert(table, place_of):
        reading.refusals.append(fault)
        table.rewrite(lambda batch: {})


def _renamed(names: dict[str, str], batch: Batch) -> Batch:
    """Several headings may fill one column, as `Text` in some rows and `text` in others do."""
    renamed: Batch = {}
    for heading, cells in batch.items():
        if earlier := renamed.get(names[heading]):
            cells = [old if new is ABSENT else new for old, new in zip(earlier, cells, strict=True)]
        renamed[names[heading]] = cells
    return renamed


def _column_names(table: CellTable, chosen: ChosenColumns, class_column: str | None) -> dict[str, str]:
    """What each heading is called in the dataset. One that would clash with ours gains `source_`."""
    headings = {heading: plain_name(heading) for heading in table.headings}
    wanted = dict(HEADINGS)
    if chosen.text:  # first, so that no other of our columns takes its heading
        wanted = {"text": ()} | wanted | {"text": chosen.texts}
    if chosen.label:
        wanted["label"] = tuple(n for n in headings.values() if squeezed(n) == squeezed(chosen.label))
    elif class_column:
        wanted["label"] += (plain_name(class_column),)
    if chosen.group:
        wanted["group"] = tuple(name for name in wanted["group"] if squeezed(name) == squeezed(chosen.group))
    stated = [heading for heading, plain in headings.items() if plain == "origin" and table.size]
    if not stated or not all(cell in ORIGINS for heading in stated for cell in table.cells(heading)):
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


class _BadCell(Exception):
    """Its arguments are the cell as written, and what is wrong with it."""


def _convert(table: CellTable, place_of: Callable[[int], str]) -> str | None:
    """Give our columns their types, or say which cell cannot have its type."""
    for name in ("label", "text", "group", "split"):
        if table.types(name) - {str}:
            table.change(name, as_text)
    conversions = {"split": _split, "weight": _number, "depth": lambda cell: int(_number(cell))}
    with suppress(
        TypeError, ValueError, OverflowError
    ):  # weights seldom repeat, and plain ones are quicker all at once
        weights = np.fromiter(map(float, table.cells("weight")), float)
        if ((weights >= 0) & np.isfinite(weights)).all() and table.types("weight") <= {str, float}:
            table.put("weight", weights.data)
            del conversions["weight"]
    for name, convert in conversions.items():
        try:
            table.change(name, convert)
        except _BadCell as bad:
            written, fault = bad.args
            number = next(n for n, cell in enumerate(table.cells(name)) if str(cell) == written)
            return f"{place_of(number)}: the {name} '{written}' {fault}."
    return None


def _split(written: str) -> str:
    if not (split := split_called(written)):
        raise _BadCell(written, "is not train, validation or test")
    return split


def _number(cell: Any) -> float:
    written = str(cell)
    try:
        number = float(written.replace(",", ".") if DECIMAL_COMMA.fullmatch(written) else written)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise _BadCell(written, "is not a plain number of 0 or more, such as 1.5")
    return number


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def settle_types(table: CellTable) -> None:
    """A column whose values have no common type that Parquet can hold becomes text."""
    for name in table.headings:
        try:
            schemas = {pa.schema({name: pa.array(cells).type}) for cells in table.batches(name)}
            [common] = pa.unify_schemas([*schemas], promote_options="permissive").types
            for cells in table.batches(name) if len({s.types[0] for s in schemas} - {pa.null()}) > 1 else ():
                pa.array(cells, common)  # a float holds no very large whole number
            _try_storing(common)
        except (pa.ArrowException, OverflowError, OSError):
            table.change(name, as_text)


def _try_storing(kind: pa.DataType) -> None:
    """Parquet writes no empty object, and does not read back lists that are nested very deep."""
    if pa.types.is_nested(kind):
        pq.write_table(pa.schema({"column": kind}).empty_table(), stored := pa.BufferOutputStream())
        pq.read_schema(pa.BufferReader(stored.getvalue()))
