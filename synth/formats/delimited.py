"""CSV and TSV text, as people really save it, and the search for a table's header."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from synth.errors import SynthError, some
from synth.formats.listing import has_media_ending

DELIMITERS = ",\t;|"
LINES_ABOVE_HEADER = 50

Lines = Iterator[tuple[int, list[str]]]
"""Rows of cells, each after the number of its first line."""


def plain_name(header: str) -> str:
    """`File Name`, `file-name` and `file_name` are one column."""
    return "_".join(header.lower().replace("-", " ").split())


def read_delimited(
    path: Path, text: str, key_columns: Collection[str], any_header: bool = False
) -> tuple[list[str], Lines]:
    """A header of one column fits any delimiter, so the one that the file's name implies goes first."""
    top = [*islice(io.StringIO(text), LINES_ABOVE_HEADER)]
    with _parsing(path):
        readings = {
            mark: [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for line in top]
            for mark in "\t" * (path.suffix.lower() == ".tsv") + DELIMITERS
        }
    keyed = {mark: keyed_header(rows, key_columns) for mark, rows in readings.items()}
    found = {mark: place for mark, place in keyed.items() if place is not None}
    if found:
        delimiter = min(found, key=found.__getitem__)
        place = found[delimiter]
    elif any_header and top:
        delimiter = max(readings, key=lambda mark: _usual_width(readings[mark])[::-1])
        place = likely_header(readings[delimiter])
    else:
        raise no_header(path, key_columns)
    header = checked_header(path, readings[delimiter][place])
    return header, split_lines(path, text, delimiter, header, place + 1)


def keyed_header(rows: list[list[str]], key_columns: Collection[str]) -> int | None:
    """The place of the first row that names one of `key_columns`, and no file."""
    for place, cells in enumerate(rows[:LINES_ABOVE_HEADER]):
        if any(plain_name(cell) in key_columns for cell in cells) and not any(map(has_media_ending, cells)):
            return place
    return None


def likely_header(rows: list[list[str]]) -> int:
    """The place of the first row that is as wide as most are. A column of row numbers may have no heading."""
    width, _ = _usual_width(rows[:LINES_ABOVE_HEADER])
    return next((place for place, cells in enumerate(rows) if _width(cells) >= width), 0)


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest width of more than one cell, and how many rows have it."""
    widths = Counter(width for width in map(_width, rows) if width > 1)
    return max(widths.items(), key=lambda counted: counted[::-1], default=(1, 0))


def _width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def checked_header(path: Path, cells: list[str]) -> list[str]:
    names = Counter(plain_name(cell) for cell in cells if cell.strip())
    if twice := sorted(name for name, count in names.items() if count > 1):
        raise SynthError(f"{path} has more than one column named {some(twice)}.")
    return [cell.strip() for cell in cells]


def no_header(path: Path, key_columns: Collection[str]) -> SynthError:
    return SynthError(f"{path} needs a header line with one of these columns: {', '.join(key_columns)}.")


def split_lines(path: Path, text: str, delimiter: str, header: list[str], skipped: int = 0) -> Lines:
    """The cells of each row below the first `skipped` lines, less any repeat of the header."""
    quoting: Any = csv.QUOTE_NONE if delimiter == "\t" and not _quotes_cells(text) else csv.QUOTE_MINIMAL
    lines = islice(io.StringIO(text), skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting)
    start, width = skipped + 1, len(header)
    with _parsing(path):
        for cells in reader:
            number, start = start, skipped + reader.line_num + 1
            if not cells:
                continue
            if len(cells) > width and any(cell.strip() for cell in cells[width:]):
                raise SynthError(
                    f"{path}, line {number} has {len(cells)} cells under {width} headings. "
                    f"Put quotes around text that holds {delimiter!r}."
                )
            if cells[-1].endswith("\n") and text.endswith(cells[-1]):
                raise SynthError(f"{path}, line {number} opens a quote that is never closed.")
            if cells[0].strip() != header[0] or [cell.strip() for cell in cells] != header:
                yield number, cells


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise SynthError(f"{path} is not a readable table: {error}.") from error


def _quotes_cells(text: str) -> bool:
    """Whether a TSV file quotes as spreadsheets do. In most, a quote is part of the text."""
    if '"' not in text:
        return False
    try:
        rows = csv.reader(io.StringIO(text), delimiter="\t", strict=True)
        return not any("\t" in cell and "\n" in cell for cells in rows for cell in cells)
    except csv.Error:
        return False
