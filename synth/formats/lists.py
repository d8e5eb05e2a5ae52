"""Tables that list media files, one a row, or that hold text alone."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

from synth.errors import SynthError, some, unknown
from synth.formats.annotations import Annotations
from synth.formats.cell_table import BATCH_ROWS, CellTable, batches_of
from synth.formats.file_column import FILE_COLUMNS as FILE_COLUMNS
from synth.formats.file_column import KEY_COLUMNS, MANIFEST_COLUMN, MASK_COLUMNS, FileColumn, find_file_column
from synth.formats.files import ABSOLUTE
from synth.formats.flickr import read_flickr
from synth.formats.headerless import read_headerless
from synth.formats.headings import settle_columns, to_columns
from synth.formats.listing import (
    ChosenColumns,
    Entry,
    has_media_ending,
    media_extension,
    settle_repeats,
    tidy_name,
)
from synth.formats.reading import Reading
from synth.formats.segments import cut_segments
from synth.formats.tables import Row, plain_name, read_batches, read_table

PEEKED_CELLS = 200_000
CHATS = "messages"


@dataclass
class SourceTable:
    path: Path
    cells: CellTable
    read_rows: Callable[[], Iterable[tuple[str, Row]]]
    """Reads the rows anew, each after its place in the file."""
    file_column: FileColumn | None
    text_headings: tuple[str, ...]

    def __post_init__(self) -> None:
        """A table of chats alone gets their turns as its text."""
        if (
            CHATS in self.cells.headings
            and "text" in self.text_headings
            and not (self.file_column or self.is_text)
        ):
            self.cells.put("text", map(_turns, self.cells.cells(CHATS)))

    @cached_property
    def rows(self) -> list[tuple[str, Row]]:
        """All in memory, as those that name files need to be."""
        return [*self.read_rows()]

    def replace_rows(self, rows: list[tuple[str, Row]]) -> None:
        self.rows, self.cells = rows, CellTable.of([row for _, row in rows])

    def place_of(self, number: int) -> str:
        return next(islice(self.read_rows(), number, None))[0]

    @property
    def headings(self) -> dict[str, str]:
        """By their plain names."""
        return {plain_name(name): name for name in self.cells.headings}

    @property
    def is_text(self) -> bool:
        return not self.file_column and not self.headings.keys().isdisjoint(self.text_headings)

    def further_files(self) -> dict[Path, str]:
        """The media that its other columns name, such as a second view, each with the column's heading."""
        taken = self.file_column and self.file_column.heading
        cells = ((heading, cell) for _, row in self.rows for heading, cell in row.items() if heading != taken)
        return {self.path.parent / c: h for h, c in cells if isinstance(c, str) and has_media_ending(c)}

    @property
    def is_manifest(self) -> bool:
        return bool(self.file_column and plain_name(self.file_column.heading) == MANIFEST_COLUMN)


def _turns(chat: object) -> str | None:
    contents = (
        (turn.get("content") for turn in chat if isinstance(turn, dict)) if isinstance(chat, list) else ()
    )
    return "\n\n".join(each for each in contents if isinstance(each, str)) or None


def open_table(path: Path, reading: Reading, files_only: bool = False) -> SourceTable:
    """With `files_only`, a large table whose start names no files is not read to its end."""
    chosen = reading.chosen
    keys = (*KEY_COLUMNS, *chosen.texts)
    read_rows: Callable[[], Iterable[tuple[str, Row]]] = partial(read_table, path, keys, True)
    if listed := read_flickr(path) or read_headerless(path, reading):
        read_rows, rest = listed.copy, batches_of(row for _, row in listed)
    else:
        rest = read_batches(path, keys, reading.note)
    start = [*islice(rest, 1)]
    if files_only and start:
        start += islice(rest, PEEKED_CELLS // BATCH_ROWS // len(start[0]))
        cells = CellTable.spilled(start, reading.spill)
        if not find_file_column(path, cells, reading.files, chosen.text):
            return SourceTable(path, cells, read_rows, None, chosen.texts)
    cells = CellTable.spilled(chain(start, rest), reading.spill)
    column = find_file_column(path, cells, reading.files, chosen.text)
    return SourceTable(path, cells, read_rows, column, chosen.texts)


def lacks_text(source: object, headings: Collection[str], chosen: ChosenColumns) -> SynthError:
    if chosen.text:
        return unknown("text column", chosen.text, headings)
    return SynthError(
        f"{source} needs a header with a column named file_name, path, file or text, or a column of "
        f"media file names. It has: {some(sorted(headings), 20)}. If one holds the text, give it to "
        "`synth ingest` as --text-column."
    )


def read_list(table: SourceTable, reading: Reading, lone_label: bool = False) -> list[Entry]:
    """One entry a file, or one for all the rows of text. Paths start from the table's folder."""
    path = table.path
    if not table.cells.size:
        raise SynthError(f"{path} has no rows.")
    if table.file_column:
        return _read_files(table, table.file_column, reading, lone_label)
    if not table.is_text:
        raise lacks_text(path, table.headings, reading.chosen)
    settle_columns(table.cells, table.place_of, reading, path, lone_label=False)
    return [Entry(reading.name_of(path), path, text_only=True, table=table.cells)]


def _read_files(table: SourceTable, column: FileColumn, reading: Reading, lone_label: bool) -> list[Entry]:
    path, headings = table.path, table.headings
    masks = next((FileColumn(path, headings[n], column.files) for n in MASK_COLUMNS if n in headings), None)
    others = [(place, {n: v for n, v in row.items() if n != column.heading}) for place, row in table.rows]
    lone_label = lone_label and len(headings.keys() - {"unnamed"}) == 2 and column.split != "test"
    described = to_columns(others, reading, path if path.is_file() else None, lone_label)
    entries: list[Entry] = []
    for (place, row), columns in zip(table.rows, described, strict=True):
        written, found = column.written(row), column.find(row)
        file = found[0] if len(found) == 1 else path.parent / (written or path.name)
        entry = Entry(tidy_name(Path(os.path.relpath(file, reading.root)).as_posix()), file, columns)
        if written is None:
            entry.name, entry.problem = place.removeprefix(f"{path}, "), "no file named"
        elif len(found) != 1:
            entry.problem = "several files fit its name" if found else "missing file"
        if masks and media_extension(mask_name := masks.written(row) or ""):
            [mask] = masks.find(row) or [path.parent / mask_name]
            entry.annotations = Annotations(mask=Entry(mask.name, mask))
        entries.append(entry)
    _reject_collisions(entries, [column.written(row) or "" for _, row in table.rows])
    cut_segments(entries, [row for _, row in table.rows], table.is_manifest, reading)
    return settle_repeats(entries)


def _reject_collisions(entries: list[Entry], written: list[str]) -> None:
    """`/old/ann/1.wav` and `/old/bob/1.wav` cannot both be the `1.wav` that lies here."""
    paths = defaultdict(set)
    for entry, path in zip(entries, written, strict=True):
        if ABSOLUTE.match(path) and Path(path) != entry.path:
            paths[entry.name].add(path)
    for entry in entries:
        if len(paths.get(entry.name, ())) > 1:
            entry.problem = entry.problem or "several paths in the list end in this file's name"
