"""A competition's tables of test rows: its solution, and submissions, whose labels are made up."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

from synth.formats.cell_table import CellTable
from synth.formats.implied_columns import plain_value
from synth.formats.listing import Listing
from synth.formats.reading import Reading
from synth.formats.split_names import SOLUTION, SUBMISSION
from synth.formats.tables import Row, plain_name, read_table

MADE_UP = re.compile(
    rf"{SUBMISSION.pattern}|prediction|\bpreds?\b|(sample|example)[ _-]?(sub\b|solution|answer|output)",
    re.IGNORECASE,
)
SAMPLE = re.compile(r"sample|example|template|baseline|sub", re.IGNORECASE)
NO_ANSWER = {"-1", "?", "-", "unknown", "none", "nan", "tbd"}


def is_solution(name: str) -> bool:
    return bool(SOLUTION.fullmatch(name.rpartition("/")[2].rpartition(".")[0]))


def is_made_up(name: str, rows: list[Row]) -> bool:
    """By its name, or as a `sample.csv` that gives every row the same answer."""
    if MADE_UP.search(PurePosixPath(name).name):
        return True
    return (
        bool(SAMPLE.fullmatch(PurePosixPath(name).stem)) and len({str([*r.values()][1:]) for r in rows}) == 1
    )


def answers(rows: list[Row], key: str) -> list[Row]:
    """A solution's only answer is the label, whatever its heading. Rows that are not scored have none."""
    headings = [heading for heading in CellTable.of(rows).headings if heading != key]
    usage = next((heading for heading in headings if plain_name(heading) == "usage"), "")
    given = [heading for heading in headings if heading != usage]
    if len(given) == 1 and plain_name(given[0]) in ("expected", "predicted", "prediction", "answer", "y"):
        rows = [{"label" if name == given[0] else name: cell for name, cell in row.items()} for row in rows]
    scored = ({key: row.get(key)} if row.get(usage) == "Ignored" else row for row in rows)
    return [{name: cell for name, cell in row.items() if name != usage} for row in scored]


def add_solutions(listing: Listing, tables: list[str], reading: Reading) -> None:
    """One that names no files labels the test rows that have its ids."""
    table = listing.table
    for name in tables if tables and ("test", None) in _labels_by_split(table) else ():
        rows = [row for _, row in read_table(reading.root / name, ("id",), any_header=True)]
        key = next((heading for row in rows for heading in row), "")
        rows = answers(rows, key)
        given = [heading for heading in CellTable.of(rows).headings if heading != key]
        if len(given := [heading for heading in given if plain_name(heading) == "label"] or given) != 1:
            continue
        labels = {plain_value(row.get(key)): plain_value(row.get(given[0])) for row in rows}
        if not {*table.cells("label")}.isdisjoint(labels.values()):
            table.edit(partial(_label_test_row, labels, key, partial(listing.used.add, name)))
        listing.notes += [f"The test rows' labels come from {name}."] * (name in listing.used)


def _label_test_row(labels: dict[str, str], key: str, on_use: Callable[[], object], row: Row) -> None:
    if row.get("split") == "test" and not row.get("label"):
        names = (plain_name(key), f"source_{plain_name(key)}")
        own_id = next((cell for name, cell in row.items() if plain_name(name) in names), None)
        if label := labels.get(plain_value(own_id)):
            row["label"] = label
            on_use()


def _labels_by_split(table: CellTable) -> set[tuple[str | None, str | None]]:
    """Empty if no row is a test row."""
    has_tests = "test" in table.cells("split")
    return {*zip(table.cells("split"), table.cells("label"), strict=True)} if has_tests else set()


def drop_placeholders(listing: Listing) -> None:
    """Such as the -1 of every test row, where training has no such class."""
    pairs = _labels_by_split(table := listing.table)
    labels = {label for split, label in pairs if split == "test"} - {None}
    if len(labels) != 1 or str(*labels).lower() not in NO_ANSWER:
        return
    others = {label for split, label in pairs if split != "test"}
    if others - {None} and labels.isdisjoint(others):
        table.edit(lambda row: row.get("split") == "test" and row.pop("label", None))
        listing.notes.append(f"The test rows have no labels: {labels.pop()} is a placeholder.")
