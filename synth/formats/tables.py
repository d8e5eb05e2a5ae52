"""CSV, TSV, JSON Lines and Parquet files, as people really save them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from synth.data.columns import from_rows
from synth.errors import SynthError, some

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
DELIMITERS = ",\t;|"
LINES_ABOVE_HEADER = 50
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")

Row = dict[str, Any]
Lines = Iterator[tuple[int, list[str]]]
"""Rows of cells, each after the number of its first line."""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SynthError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.") from error


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, tidied as cells are."""
    return [*filter(None, map(tidy_cell, read_text(path).splitlines()))]


def plain_name(header: str) -> str:
    """`File Name`, `file-name` and `file_name` are one column."""
    return "_".join(header.lower().replace("-", " ").split())


def read_table(path: Path, key_columns: Collection[str]) -> Iterator[tuple[str, Row]]:
    """Each row that is not blank, after its place in the file. Cells of a CSV or TSV file stay text.

    The header is the first line that names one of `key_columns`.
    """
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        rows = parquet_rows(path)
    elif suffix in (".jsonl", ".ndjson"):
        rows = _json_rows(path)
    else:
        rows = _delimited_rows(path, key_columns)
    for place, row in rows:
        row = tidy(row)
        if any(value is not None for value in row.values()):
            yield f"{path}, {place}", row


def read_columns(path: Path, key_columns: Collection[str]) -> dict[str, list[Any]]:
    """The table by heading, several times faster than `read_table`. Cells are as written, not tidied."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        with open_parquet(path) as file:
            return dict(file.read().to_pydict())
    if suffix in (".jsonl", ".ndjson"):
        return from_rows([row for _, row in _json_rows(path)])
    header, lines = _delimited(path, key_columns)
    width = len(header)
    cells: list[str] = []
    for _, row in lines:
        cells += row if len(row) == width else [*row, *[""] * width][:width]
    return {name: cells[place::width] for place, name in enumerate(header) if name}


def tidy(row: Row) -> Row:
    return {tidy_cell(name) or "unnamed": tidy_cell(value) for name, value in row.items()}


def tidy_cell(value: Any) -> Any:
    return (unicodedata.normalize("NFC", value).strip() or None) if isinstance(value, str) else value


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise SynthError(f"{path} is not a readable Parquet file: {cause}") from error


def parquet_rows(path: Path, columns: list[str] | None = None) -> Iterator[tuple[str, Row]]:
    with open_parquet(path) as file:
        batches = file.iter_batches(1024, columns=columns)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield f"row {number}", row


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_json(text: str, place: object, line: int = 1, advice: str = "") -> Any:
    """`line` is that of the file on which the text starts."""
    try:
        value = json.loads(text)
        if SURROGATE_ESCAPE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except json.JSONDecodeError as error:
        raise SynthError(
            f"{place}, line {line + error.lineno - 1} is not JSON: {error.msg}.{advice}"
        ) from error
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise SynthError(
            f"{place}, line {line} holds {half}, which is half of a character. Remove it."
        ) from error
    except (ValueError, RecursionError) as error:
        raise SynthError(f"{place}, line {line} is nested too deeply, or holds too long a number.") from error


def _json_rows(path: Path) -> Iterator[tuple[str, Row]]:
    advice = " Write one object a line."
    for number, line in enumerate(read_text(path).split("\n"), 1):
        row = parse_json(line.strip() or "{}", path, number, advice)
        if not isinstance(row, dict):
            raise SynthError(f"{path}, line {number} is not a JSON object.{advice}")
        yield f"line {number}", row


def _delimited_rows(path: Path, key_columns: Collection[str]) -> Iterator[tuple[str, Row]]:
    header, lines = _delimited(path, key_columns)
    for number, cells in lines:
        yield (
            f"line {number}",
            {name: cell for name, cell in zip(header, cells, strict=False) if name or cell},
        )


def _delimited(path: Path, key_columns: Collection[str]) -> tuple[list[str], Lines]:
    text = read_text(path)
    with _parsing(path):
        skipped, delimiter, header = _find_header(path, text, key_columns)
    return header, split_lines(path, text, delimiter, header, skipped)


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


def _find_header(path: Path, text: str, key_columns: Collection[str]) -> tuple[int, str, list[str]]:
    """A header of one column fits any delimiter, so the one that the file's name implies goes first."""
    delimiters = "\t" * (path.suffix.lower() == ".tsv") + DELIMITERS
    for number, line in enumerate(islice(io.StringIO(text), LINES_ABOVE_HEADER), 1):
        for delimiter in delimiters:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [plain_name(cell) for cell in cells if cell.strip()]
            if any(name in key_columns for name in names):
                if twice := {name for name in names if names.count(name) > 1}:
                    raise SynthError(f"{path} has more than one column named {some(sorted(twice))}.")
                return number, delimiter, [cell.strip() for cell in cells]
    raise SynthError(f"{path} needs a header line with one of these columns: {', '.join(key_columns)}.")
