"""Keeping a spreadsheet from running a cell of a CSV file as a formula."""

import re

FORMULA = re.compile(r"'*\s*(?![+-]\d+(\.\d+)?\Z)[=+@-]")
"""A plain number is none. Text that is guarded already counts, so that guarding can be undone."""


def inert(text: str | None) -> str | None:
    return f"'{text}" if text and FORMULA.match(text) else text


def unguarded(cell: object) -> object:
    """The text that `inert` was given."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and FORMULA.match(cell) else cell
