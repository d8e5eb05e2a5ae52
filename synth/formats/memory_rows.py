"""The entries of tables in memory or from `save_to_disk`. Their columns are read as a Parquet file's are."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Any

import pyarrow as pa

from synth.data.columns import SPLITS
from synth.data.digest import sha256
from synth.data.file_hashes import file_hashes
from synth.errors import SynthError, some
from synth.formats.annotations import Annotations
from synth.formats.arrow_cells import SplitTable
from synth.formats.cell_table import ABSENT, Batch, CellTable, size_of
from synth.formats.embedded import BINARY_NAMES, MASKS
from synth.formats.file_column import find_file_column
from synth.formats.headings import HEADINGS, settle_columns
from synth.formats.hub import class_column, with_class_names
from synth.formats.listing import Entry, Listing, tidy_name
from synth.formats.lists import SourceTable, lacks_text, read_list
from synth.formats.memory_cells import AUDIO_NAMES, IMAGE_NAMES, RATE_NAMES, as_file, plain
from synth.formats.reading import Reading
from synth.formats.segments import group_segments
from synth.formats.source_file import SourceFile
from synth.formats.split_names import split_called, split_mentioned, strictest
from synth.formats.tables import plain_name, tidy_cell, tidy_cells

NAME = "rows"
"""A row's `file` is this, a slash and its number."""
FOR_TRAINING = re.compile("extra|augmented|unsupervised|unlabell?ed", re.IGNORECASE)
PLAIN = {str, int, bool, NoneType, type(ABSENT)}


def read_tables(tables: list[SplitTable], reading: Reading, title: str) -> Listing:
    """The tables end to end, training rows first. Relative paths start from the reading's root."""
    cells = _Cells(reading, title)
    splits = _splits_of(tables, title)
    ordered = sorted(tables, key=lambda table: splits[table.key] not in (None, "train"))
    table = CellTable.spilled(
        (batch for t in ordered for batch in cells.batches(t, splits[t.key])), reading.spill
    )
    if not table.size:
        raise SynthError(f"{title} has no rows.")
    if renamed := [
        f"{key} as {split or 'train'}" for key, split in splits.items() if key not in (None, *SPLITS)
    ]:
        reading.note(f"Split names are mapped: {some(renamed, 12)}.")
    classed = [h for t in tables if (h := class_column(t.features))]
    if (
        classed
        and not reading.chosen.label
        and {*map(plain_name, table.headings)}.isdisjoint(HEADINGS["label"])
    ):
        reading.chosen = replace(reading.chosen, label=classed[0])
    if cells.files:
        return _read_media(table, cells, reading)
    path = reading.root / title

    def read_rows() -> Iterator[tuple[str, dict[str, Any]]]:
        return ((cells.place_of(number), row) for number, row in enumerate(table.take([*range(table.size)])))

    column = find_file_column(path, table, reading.files, reading.chosen.text)
    source = SourceTable(path, table, read_rows, column, reading.chosen.texts)
    if source.is_text:
        settle_columns(table, cells.place_of, reading, None, lone_label=False)
        return reading.listing([Entry(NAME, path, text_only=True, table=table)], "a table of text")
    if not column:
        error = lacks_text(title, table.headings, reading.chosen)
        has_lists = any(list in table.types(heading) for heading in table.headings)
        raise SynthError(f"{error}{' A column of arrays must be named image or audio.' * has_lists}")
    if Path(column.written(source.rows[0][1]) or "").is_absolute():
        reading.root = Path(path.anchor)  # so that ids do not depend on the working folder
    entries = read_list(source, reading)
    group_segments(entries, reading)
    return reading.listing(entries, f"a list of files in the column {column.heading}")


def _splits_of(tables: list[SplitTable], title: str) -> dict[str | None, str | None]:
    """If all are for training, none is stated, and the rows' own columns may give splits."""
    splits = {table.key: split_mentioned(table.key or "train") for table in tables}
    if len(tables) > 1 and (
        unclear := [k for k in splits if not splits[k] and not FOR_TRAINING.search(k or "")]
    ):
        raise SynthError(
            f"In {title}, {some(unclear)} could be training rows or held-out ones. "
            "Name each split train, validation or test, or give one of them alone."
        )
    holds_out = bool({*splits.values()} - {None, "train"})
    return {key: (split or "train") if holds_out else None for key, split in splits.items()}


class _Cells:
    """Makes batches plain, and takes their media out.

    Args:
        reading: Its spill holds the media that had to be encoded.
        title: Names the source.
    """

    def __init__(self, reading: Reading, title: str) -> None:
        self._reading, self._title, self._count = reading, title, 0
        self.files: dict[str, dict[int, SourceFile]] = defaultdict(dict)
        """By heading, and by the row's number."""
        self.rates: set[str] = set()
        """The headings that gave waves their sample rates."""

    def place_of(self, number: int) -> str:
        return f"{self._title}, row {number}"

    def batches(self, table: SplitTable, split: str | None) -> Iterator[Batch]:
        for batch in table.batches:
            made = {tidy_cell(name) or "unnamed": self._column(name, batch, table.features) for name in batch}
            if len(made) < len(batch):
                raise SynthError(f"{self._title} has columns whose names differ only in spaces.")
            self._count += size_of(batch)
            yield _in_split(made, split) if split else made

    def _column(self, heading: str, batch: Batch, features: dict[str, Any]) -> list[Any]:
        cells = batch[heading]
        if not {*map(type, cells)} <= PLAIN:
            rate = next((name for name in batch if plain_name(name) in RATE_NAMES), None)
            self.rates.update([rate] if rate and plain_name(heading) in AUDIO_NAMES else [])
            rates = batch[rate] if rate else [None] * len(cells)
            cells = [*map(partial(self._cell, heading, plain_name(heading)), range(len(cells)), cells, rates)]
        if heading in features:
            cells = [with_class_names(cell, features[heading]) for cell in cells]
        return tidy_cells(cells)

    def _cell(self, heading: str, name: str, offset: int, cell: Any, rate: Any) -> Any:
        if cell is None or cell is ABSENT or isinstance(cell, float):
            return cell if cell == cell else None
        try:
            file = as_file(cell, name, None if rate is ABSENT else rate)
        except (ValueError, TypeError, OSError) as error:
            raise SynthError(f"{self.place_of(self._count + offset)}, {heading}: {error}.") from error
        if file is None:
            return plain(cell)
        data, path = file["bytes"], os.fspath(file["path"] or "")
        own = SourceFile(
            tidy_name(Path(path).name), self._reading.root / (path if data is None else self._title)
        )
        if data is not None:
            own.sha256 = sha256(data)
            own.extract = data.to_pybytes if isinstance(data, pa.Buffer) else self._reading.spill.keep(data)
        if data is not None or path:
            self.files[tidy_cell(heading) or "unnamed"][self._count + offset] = own
        return None


def _in_split(batch: Batch, split: str) -> Batch:
    """A row's own split counts too, and neither brings a held-out row into training."""

    def stricter(own: Any) -> Any:
        if own is None or own is ABSENT:
            return split
        return strictest([stated, split]) if (stated := split_called(str(own))) else own

    heading = next((name for name in batch if plain_name(name) == "split"), "split")
    return batch | {heading: [*map(stricter, batch.get(heading) or [None] * size_of(batch))]}


def _read_media(table: CellTable, cells: _Cells, reading: Reading) -> Listing:
    """An id follows the content, and how often that came before, so shuffling the rows changes none."""
    usual = (*BINARY_NAMES, *IMAGE_NAMES, *AUDIO_NAMES)
    heading, *further = sorted(
        cells.files, key=lambda h: (plain_name(h) not in usual, plain_name(h) in MASKS)
    )
    masked = next((name for name in further if plain_name(name) in MASKS), None)
    if unread := [name for name in further if name != masked]:
        reading.note(f"Media is read from the column {heading}. Not used: the media in {some(unread)}.")
    files, masks = cells.files[heading], cells.files[masked] if masked else {}
    _hash_files([file for file in (*files.values(), *masks.values()) if not file.extract])
    rows = table.take([*range(table.size)])
    for name in (*cells.files, *cells.rates):
        CellTable.of(rows).drop(name)
    settle_columns(CellTable.of(rows), cells.place_of, reading, None, lone_label=False)
    entries, seen = [], Counter[str | None]()
    for number, row in enumerate(rows):
        entry = Entry(f"{NAME}/{number}", reading.root, row, "the row holds no media")
        if file := files.get(number):
            entry = Entry(
                f"{entry.name}/{file.name}".rstrip("/"),
                file.path,
                row,
                extract=file.extract,
                sha256=file.sha256,
            )
            entry.key = f"{file.sha256}/{seen[file.sha256]}"
            entry.annotations = Annotations(mask=masks[number]) if number in masks else None
            seen[file.sha256] += 1
        entries.append(entry)
    return reading.listing(entries, f"a table with its media in the column {heading}")


def _hash_files(files: list[SourceFile]) -> None:
    """Those of cells that hold a path and no bytes."""
    if files:
        hashes = file_hashes(Path(os.path.commonpath([file.path for file in files])), (f.path for f in files))
        for file in files:
            file.sha256 = hashes[file.path]
