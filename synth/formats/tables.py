"""The rows of a CSV, TSV, JSON, Parquet or spreadsheet file."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from synth.data.columns import from_rows
from synth.errors import SynthError, some
from synth.formats.delimited import checked_header, keyed_header, likely_header, no_header, read_delimited
from synth.formats.delimited import plain_name as plain_name
from synth.formats.hub import class_features, with_class_names
from synth.formats.split_names import split_called
from synth.formats.spreadsheets import SPREADSHEET_SUFFIXES, read_sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", *SPREADSHEET_SUFFIXES)
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
FIRST_RECORD_CHARACTERS = 1 << 20

Row = dict[str, Any]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SynthError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.") from error


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, tidied as cells are."""
    return [*filter(None, map(tidy_cell, read_text(path).splitlines()))]


def read_table(
    path: Path,
    key_columns: Collection[str],
    any_header: bool = False,
    note: Callable[[str], object] = lambda sentence: None,
) -> Iterator[tuple[str, Row]]:
    """Each row that is not blank, after its place in the file. Cells of CSV files and workbooks stay text.

    The header is the first line that names one of `key_columns`. With `any_header`, there need be none.
    """
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        rows = parquet_rows(path)
    elif suffix in JSON_SUFFIXES:
        rows = _json_rows(path)
    elif suffix in SPREADSHEET_SUFFIXES:
        rows = _sheet_rows(path, key_columns, any_header, note)
    else:
        rows = _under(*read_delimited(path, read_text(path), key_columns, any_header), "line")
    for place, row in rows:
        row = tidy(row)
        if any(value is not None for value in row.values()):
            yield f"{path}, {place}", row


def read_columns(path: Path, key_columns: Collection[str]) -> dict[str, list[Any]]:
    """The table by heading, several times faster than `read_table`. Cells are as written, not tidied."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        with open_parquet(path) as file:
            columns, classed = dict(file.read().to_pydict()), class_features(file.schema_arrow)
        return columns | {n: with_class_names(columns[n], classed[n]) for n in columns.keys() & classed}
    if suffix in JSON_SUFFIXES:
        return from_rows([row for _, row in _json_rows(path)])
    header, lines = read_delimited(path, read_text(path), key_columns, any_header=True)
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


def declared_features(path: Path) -> dict[str, Any]:
    """The columns of a Parquet file that Hugging Face has marked as holding classes."""
    if path.suffix.lower() != ".parquet":
        return {}
    with open_parquet(path) as file:
        return class_features(file.schema_arrow)


def parquet_rows(path: Path, columns: list[str] | None = None) -> Iterator[tuple[str, Row]]:
    with open_parquet(path) as file:
        batches, classed = file.iter_batches(1024, columns=columns), class_features(file.schema_arrow)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            for heading in row.keys() & classed:
                row[heading] = with_class_names(row[heading], classed[heading])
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


def is_json_table(path: Path) -> bool:
    """Whether a `.json` file is one: JSON Lines, or a list of objects that hold plain values."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(FIRST_RECORD_CHARACTERS).lstrip()
    if '"audio_filepath"' in start:  # a manifest, so any fault in it must be told
        return True
    is_list = start.startswith("[")
    start = start.removeprefix("[").lstrip()
    try:
        record, end = json.JSONDecoder().raw_decode(start)
    except (ValueError, RecursionError):
        return False
    if not isinstance(record, dict):
        return False
    is_flat = not any(isinstance(value, dict | list) for value in record.values())
    is_line = "\n" not in start[:end] and start[end:].lstrip().startswith("{")
    return is_flat if is_list else is_line


def _json_rows(path: Path) -> Iterator[tuple[str, Row]]:
    text, advice = read_text(path), " Write one object a line."
    if path.suffix.lower() == ".json" and text.lstrip().startswith("["):
        rows = ((f"item {number}", row) for number, row in enumerate(parse_json(text, path), 1))
    else:
        lines = enumerate(text.split("\n"), 1)
        rows = ((f"line {n}", parse_json(line.strip() or "{}", path, n, advice)) for n, line in lines)
    for place, row in rows:
        if not isinstance(row, dict):
            raise SynthError(f"{path}, {place} is not a JSON object.{advice}")
        yield place, row


def _sheet_rows(
    path: Path, key_columns: Collection[str], any_header: bool, note: Callable[[str], object]
) -> Iterator[tuple[str, Row]]:
    """The sheets that are named for splits, or else the first that has the header, or else the largest."""
    sheets = read_sheets(path)
    keyed = {name: keyed_header(rows, key_columns) for name, rows in sheets.items()}
    tables = [name for name in sheets if keyed[name] is not None]
    if any_header and not tables:
        tables = sorted(sheets, key=lambda name: -len(sheets[name]) * len(sheets[name][0]))
    if not tables:
        raise no_header(path, key_columns)
    splits = {name: split for name in tables if (split := split_called(name))}
    read = [*splits] if len(splits) > 1 else tables[:1]
    if len(read) == 1 and splits.keys() - read:  # as in `data` and `test`
        read = [*dict.fromkeys([*read, *splits])]
    if unread := [name for name in sheets if name not in read]:
        note(f"Of the sheets in {path.name}, Synth read {some(read)}, and not {some(unread)}.")
    for name in read:
        rows, place = sheets[name], keyed[name]
        place = likely_header(rows) if place is None else place
        header = checked_header(path, rows[place])
        lines = [(n, cells) for n, cells in enumerate(rows[place + 1 :], place + 2) if cells != rows[place]]
        stated = len(read) == 1 or "split" in map(plain_name, header)
        for where, row in _under(header, lines, f"sheet {name}, row"):
            if any(row.values()):
                yield where, row if stated else row | {"split": splits.get(name, "train")}


def _under(header: list[str], lines: Iterable[tuple[int, list[str]]], unit: str) -> Iterator[tuple[str, Row]]:
    for number, cells in lines:
        yield (
            f"{unit} {number}",
            {name: cell for name, cell in zip(header, cells, strict=False) if name or cell},
        )
