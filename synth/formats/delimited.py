"""CSV and TSV text, as people really save it, and the search for a table's header."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from synth.errors import SynthError, some
from synth.formats.cell_table import BATCH_ROWS, Batch, Row, batches_of
from synth.formats.listing import has_media_ending, plain_name

DELIMITERS = ",\t;|"
LINES_ABOVE_HEADER = 50
BLOCK_BYTES = 1 << 20
FENCE = "```"
"""It ends a table that was copied from a chat or a Markdown page."""

Lines = Iterator[tuple[int, list[str]]]
"""Rows of cells, each after the number of its first line."""


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise SynthError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.") from error
    except csv.Error as error:
        raise SynthError(f"{path} is not a readable table: {error}.") from error


@dataclass
class Delimited:
    """A file whose delimiter and header are known."""

    path: Path
    delimiter: str
    header: list[str]
    skipped: int = 0
    """The lines above the rows."""

    def lines(self) -> Lines:
        """The cells of each row, less any repeat of the header."""
        path, header, start, has_ended = self.path, self.header, self.skipped + 1, False

        def below(file: TextIO) -> Iterator[str]:
            nonlocal has_ended
            yield from islice(file, self.skipped, None)
            has_ended = True

        quoting: Any = csv.QUOTE_MINIMAL if self._quotes_cells else csv.QUOTE_NONE
        with open_text(path) as file:
            reader = csv.reader(below(file), delimiter=self.delimiter, skipinitialspace=True, quoting=quoting)
            for cells in reader:
                number, start = start, self.skipped + reader.line_num + 1
                if not cells or cells == [FENCE]:
                    continue
                if len(cells) > len(header) and any(cell.strip() for cell in cells[len(header) :]):
                    raise SynthError(
                        f"{path}, line {number} has {len(cells)} cells under {len(header)} headings. "
                        f"Put quotes around text that holds {self.delimiter!r}."
                    )
                if has_ended and "\n" in cells[-1]:
                    raise SynthError(f"{path}, line {number} opens a quote that is never closed.")
                if cells[0].strip() != header[0] or [cell.strip() for cell in cells] != header:
                    yield number, cells

    def batches(self) -> Iterator[Batch]:
        """The rows of `lines`. Arrow reads them several times faster, for as long as they are regular."""
        done, last_cell = 0, ""
        with suppress(pa.ArrowInvalid):
            for block in self._blocks():
                if self.header.count("") > 1 or not self._is_regular(block):
                    break
                for start in range(0, len(block), BATCH_ROWS):
                    yield block.slice(start, BATCH_ROWS).to_pydict()
                done, last_cell = done + len(block), block[-1][-1].as_py() if len(block) else last_cell
            else:
                if "\n" not in last_cell:  # or else its quote may never be closed
                    return
        yield from batches_of(under(self.header, cells) for _, cells in islice(self.lines(), done, None))

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        reading = arrow_csv.ReadOptions(
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=self.skipped, column_names=self.header
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self.delimiter, quote_char=self._quotes_cells and '"', newlines_in_values=True
        )
        as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(self.header, pa.string()))
        with pa.OSFile(bytes(self.path)) as file:
            yield from arrow_csv.open_csv(file, reading, parsing, as_text)

    def _is_regular(self, block: pa.RecordBatch) -> bool:
        """Whether `lines` gives the same rows. Arrow itself stops at one that is ragged.

        It has no limit on a cell, misses a quote after a space, keeps a blank cell that has no heading,
        keeps the line endings of Windows within a cell, and takes a repeat of the header for a row.
        """
        is_header = pa.scalar(True)
        for name, cells in zip(self.header, block.columns, strict=True):
            text, trimmed = bytes(cells.buffers()[2] or b""), pc.utf8_trim_whitespace(cells)
            doubts = [pc.greater(pc.binary_length(cells), csv.field_size_limit())]
            doubts += [pc.match_substring_regex(cells, '^ +"')] if b'"' in text else []
            doubts += [] if name else [pc.equal(trimmed, "")]
            if b"\r" in text or any(pc.any(doubt).as_py() for doubt in doubts):
                return False
            is_header = pc.and_(is_header, pc.equal(trimmed, name))
        return not pc.any(is_header).as_py()

    @cached_property
    def _quotes_cells(self) -> bool:
        """A TSV file may quote as spreadsheets do. In most, a quote is part of the text."""
        if self.delimiter != "\t":
            return True
        with open_text(self.path) as file:
            if not any('"' in text for text in iter(lambda: file.read(BLOCK_BYTES), "")):
                return False
            file.seek(0)
            try:
                rows = csv.reader(file, delimiter="\t", strict=True)
                return not any("\t" in cell and "\n" in cell for cells in rows for cell in cells)
            except csv.Error:
                return False


def under(header: list[str], cells: list[str]) -> Row:
    return {name: cell for name, cell in zip(header, cells, strict=False) if name or cell}


def open_delimited(path: Path, key_columns: Collection[str], any_header: bool = False) -> Delimited:
    """A header of one column fits any delimiter, so the one that the file's name implies goes first."""
    with open_text(path) as file:
        top = [*islice(file, LINES_ABOVE_HEADER)]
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
    return Delimited(path, delimiter, checked_header(path, readings[delimiter][place]), place + 1)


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
