"""The rows of a CSV, TSV, JSON, Parquet or spreadsheet file."""

import io
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import json as arrow_json

from synth.data.lineage import ANCESTOR_HASHES
from synth.errors import SynthError, some
from synth.formats.cell_table import ABSENT, BATCH_ROWS, Batch, batch_of, batches_of, rows_of, size_of
from synth.formats.cell_table import Row as Row
from synth.formats.delimited import (
    BLOCK_BYTES,
    checked_header,
    keyed_header,
    likely_header,
    no_header,
    open_delimited,
    open_text,
    under,
)
from synth.formats.formulas import unguarded
from synth.formats.hub import class_features, with_class_names
from synth.formats.listing import plain_name as plain_name
from synth.formats.split_names import split_called
from synth.formats.spreadsheets import SPREADSHEET_SUFFIXES, read_sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", *SPREADSHEET_SUFFIXES)
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
FIRST_RECORD_CHARACTERS = 1 << 20
ONE_A_LINE = " Write one object per line."
EXACT_IN_ARROW = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}
"""Arrow's JSON reader does not tell 1 from 1.0, or a null from a key that is absent."""


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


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
        file = open_delimited(path, key_columns, any_header)
        rows = ((f"line {number}", under(file.header, cells)) for number, cells in file.lines())
        if ANCESTOR_HASHES in file.header:  # one of our exports
            rows = ((place, {name: unguarded(cell) for name, cell in row.items()}) for place, row in rows)
    for place, row in rows:
        row = tidy(row)
        if any(value is not None for value in row.values()):
            yield f"{path}, {place}", row


def read_batches(path: Path, key_columns: Collection[str], note: Callable[[str], object]) -> Iterator[Batch]:
    """The rows of `read_table` with any header, by column and many times faster."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        batches = _parquet_batches(path)
    elif suffix in JSON_SUFFIXES:
        batches = _json_batches(path)
    elif suffix in SPREADSHEET_SUFFIXES:
        batches = batches_of(row for _, row in _sheet_rows(path, key_columns, True, note))
    else:
        file = open_delimited(path, key_columns, any_header=True)
        batches = file.batches()
        if ANCESTOR_HASHES in file.header:
            batches = ({name: [*map(unguarded, cells)] for name, cells in b.items()} for b in batches)
    return filter(size_of, map(_tidy_batch, batches))


def _tidy_batch(batch: Batch) -> Batch:
    tidied = {tidy_cell(name) or "unnamed": tidy_cells(cells) for name, cells in batch.items()}
    if len(tidied) < len(batch):
        tidied = batch_of([*map(tidy, rows_of(batch))])
    if any(all(cells) and ABSENT not in cells for cells in tidied.values()):
        return tidied
    rows = rows_of(tidied)
    return batch_of([row for row in rows if any(value is not None for value in row.values())])


def tidy_cells(cells: list[Any]) -> list[Any]:
    with suppress(TypeError):  # unless all are text
        return [cell.strip() or None for cell in map(partial(unicodedata.normalize, "NFC"), cells)]
    return [*map(tidy_cell, cells)]


def tidy(row: Row) -> Row:
    return {tidy_cell(name) or "unnamed": tidy_cell(value) for name, value in row.items()}


def tidy_cell(value: Any) -> Any:
    return (unicodedata.normalize("NFC", value).strip() or None) if isinstance(value, str) else value


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            path, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file:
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
        count = file.metadata.num_rows
    rows = (row for batch in _parquet_batches(path, columns) for row in rows_of(batch))
    return ((f"row {number + 1}", next(rows, {})) for number in range(count))


def _parquet_batches(path: Path, columns: list[str] | None = None) -> Iterator[Batch]:
    with open_parquet(path) as file:
        classed = class_features(file.schema_arrow)
        for block in file.iter_batches(BATCH_ROWS, columns=columns, use_threads=False):
            batch = block.to_pydict()
            for heading in batch.keys() & classed:
                batch[heading] = [with_class_names(cell, classed[heading]) for cell in batch[heading]]
            yield batch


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
            f"{place}, line {line} holds {half}, an unpaired Unicode surrogate. Remove it."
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


def _is_json_list(path: Path) -> bool:
    with open_text(path) as file:
        return path.suffix.lower() == ".json" and file.read(FIRST_RECORD_CHARACTERS).lstrip().startswith("[")


def _json_rows(path: Path) -> Iterator[tuple[str, Row]]:
    if _is_json_list(path):
        for number, row in enumerate(read_json(path), 1):
            yield f"item {number}", _as_row(row, path, f"item {number}")
        return
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            yield f"line {number}", _json_line(line, path, number)


def _json_line(line: str, path: Path, number: int) -> Row:
    return _as_row(parse_json(line.strip() or "{}", path, number, ONE_A_LINE), path, f"line {number}")


def _as_row(value: Any, path: Path, place: str) -> Row:
    if not isinstance(value, dict):
        raise SynthError(f"{path}, {place} is not a JSON object.{ONE_A_LINE}")
    return value


def _json_batches(path: Path) -> Iterator[Batch]:
    if _is_json_list(path):
        yield from batches_of(row for _, row in _json_rows(path))
        return
    with open_text(path) as file:
        start = 1
        while lines := [*islice(file, BATCH_ROWS)]:
            rows = (_json_line(line, path, number) for number, line in enumerate(lines, start))
            yield _like_first(first := next(rows), lines) or batch_of([first, *rows])
            start += len(lines)


def _like_first(first: Row, lines: list[str]) -> Batch | None:
    """The lines as Arrow reads them, if each has the keys and the plain types of the first."""
    with suppress(KeyError, ValueError):
        schema = pa.schema({name: EXACT_IN_ARROW[type(value)] for name, value in first.items()})
        if all(line[0] == "{" and line.endswith("}\n") for line in lines):
            text = "".join(lines).encode()
            parsing = arrow_json.ParseOptions(schema, unexpected_field_behavior="error")
            rows = arrow_json.read_json(io.BytesIO(text), arrow_json.ReadOptions(False, len(text)), parsing)
            if len(rows) == len(lines) and not any(column.null_count for column in rows.columns):
                return dict(rows.to_pydict())
    return None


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
        for number, cells in lines:
            if any((row := under(header, cells)).values()):
                own = row if stated else row | {"split": splits.get(name, "train")}
                yield f"sheet {name}, row {number}", own
