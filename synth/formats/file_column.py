"""The column of a table that names each row's file."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from synth.formats.cell_table import CellTable
from synth.formats.files import FileIndex, as_written
from synth.formats.headings import HEADINGS
from synth.formats.implied_columns import plain_value, squeezed
from synth.formats.listing import has_media_ending, media_extension
from synth.formats.split_names import split_called, split_of_table
from synth.formats.tables import Row, plain_name

FILE_COLUMNS = ("file_name", "path", "file", "filename", "file_path", "filepath")
MEDIA_COLUMNS = ("image", "image_path", "audio", "audio_path", "audio_filepath")
"""Beside a text column, one of these names the files only if some of them are there."""
MASK_COLUMNS = ("mask", "mask_path", "mask_file", "mask_file_name")
KEY_COLUMNS = FILE_COLUMNS + MEDIA_COLUMNS + HEADINGS["text"]
MANIFEST_COLUMN = "audio_filepath"
"""NeMo's. A table that has it is about recordings, wherever they are."""
IDENTIFIER = re.compile(
    r"((image|img|photo|picture|audio|clip|wav|file|fn|isic|utt|sample|item).*)?(id|name|code|idcode)?"
)
LABEL_STUDIO_UPLOAD = re.compile(r"^/data/upload/\d+/[0-9a-f]{8}-")
"""What Label Studio puts before the name of a file."""
CLASS_LIST = re.compile(r"classes|categories|(class|label)[ _-]?(names|map|list)", re.IGNORECASE)
SAMPLE_ROWS = 100


@dataclass
class FileColumn:
    table: Path
    heading: str
    files: FileIndex
    searches: bool = False
    """Its cells are not paths from the table's folder, but names or ids of files that lie somewhere."""

    @cached_property
    def split(self) -> str | None:
        """The one that the table's name tells."""
        return split_of_table(self.table.name)

    def written(self, row: Row) -> str | None:
        cell = row.get(self.heading)
        if isinstance(cell, dict):  # Hugging Face's, for a file that is not embedded
            cell = cell.get("path")
        return None if cell is None else plain_value(cell).replace("\\", "/")

    def find(self, row: Row) -> list[Path]:
        """The files that fit the row's cell best."""
        written, folder = self.written(row), self.table.parent
        if written is None:
            return []
        if file := as_written(folder, written) or self.files.moved(folder, written):
            return [file]
        if not self.searches:
            return []
        written = LABEL_STUDIO_UPLOAD.sub("", written)
        hints = {str(cell) for cell in row.values()}
        stated = (split_called(str(cell)) for name, cell in row.items() if plain_name(name) == "split")
        split = next(stated, None) or self.split
        return self.files.ending_in(written, folder, split, hints)

    def may_number(self, found: list[Path], row_count: int) -> bool:
        """Small numbers fit numbered files by chance, as those of a short table of classes do."""
        beside = sum(self.files.folder_sizes[folder] for folder in {file.parent for file in found})
        return bool(self.split) or (2 * row_count >= beside and not CLASS_LIST.fullmatch(self.table.stem))

    def found_in(self, rows: list[Row]) -> list[Path]:
        """The media files that some of these rows name. It settles whether the column `searches`."""
        for self.searches in (False, True):
            found = [files[0] for row in rows if len(files := self.find(row)) == 1]
            found = [file for file in found if media_extension(file.name)]
            if found and (self.searches or 2 * len(found) >= len(rows)):
                return found
        return found


def find_file_column(path: Path, table: CellTable, files: FileIndex, text: str | None) -> FileColumn | None:
    """One with a usual heading, or else any whose cells are the names of files, with or without endings.

    Beside a `text` column that the user has chosen, it counts only if some of its files are there.
    """
    further = range(SAMPLE_ROWS, table.size, table.size // SAMPLE_ROWS + 1)
    sample = table.take([*range(min(SAMPLE_ROWS, table.size)), *further])
    headings = {plain_name(heading): heading for row in sample for heading in row}
    is_chosen = bool(text and headings.pop(plain_name(text), None))
    has_text = is_chosen or not headings.keys().isdisjoint(HEADINGS["text"])
    files = files.nearby if has_text else files
    if certain := next(
        (headings[name] for name in (*FILE_COLUMNS, MANIFEST_COLUMN) if name in headings), None
    ):
        column = FileColumn(path, certain, files)
        return column if column.found_in(sample) or not is_chosen else None
    usual = [headings[name] for name in MEDIA_COLUMNS if name in headings]
    described = {*MASK_COLUMNS, *(name for names in HEADINGS.values() for name in names)}
    others = [heading for name, heading in headings.items() if name not in described and heading not in usual]
    for heading in usual + sorted(others, key=lambda heading: not _has_endings(sample, heading)):
        column = FileColumn(path, heading, files)
        if heading in usual or _has_endings(sample, heading):
            if column.found_in(sample):
                return column
        elif _holds_ids(column, sample, table.size, has_text):
            return column
    is_manifest = not headings.keys().isdisjoint(("offset", "duration"))
    return FileColumn(path, usual[0], files) if usual and (is_manifest or not has_text) else None


def _has_endings(rows: list[Row], heading: str) -> bool:
    cells = (row.get(heading) for row in rows)
    return any(isinstance(cell, str) and has_media_ending(cell) for cell in cells)


def _holds_ids(column: FileColumn, sample: list[Row], count: int, has_text: bool) -> bool:
    heading = squeezed(column.heading)
    is_usual = bool(IDENTIFIER.fullmatch(heading))
    if not is_usual and not heading.endswith(("id", "name", "unnamed")):
        return False
    if not column.files.media or not (found := column.found_in(sample)):
        return False
    if not all(file.stem.isdecimal() for file in found):
        return True
    return is_usual and column.may_number(found, count) and (not has_text or 2 * len(found) >= len(sample))
