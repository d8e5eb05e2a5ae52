"""Tables that list media files, one a row, or that hold text alone."""

import os
import re
import unicodedata
from pathlib import Path

from synth.errors import SynthError, some
from synth.formats.annotations import Marks
from synth.formats.headings import HEADINGS, to_columns
from synth.formats.listing import Entry, media_extension, settle_repeats, stamp, tidy_name
from synth.formats.tables import Row, plain_name, read_table

FILE_COLUMNS = ("file_name", "path", "file", "filename", "file_path", "filepath")
MEDIA_COLUMNS = ("image", "image_path", "audio", "audio_path", "audio_filepath")
"""Beside a text column, one of these names the files only if some of them are there."""
MASK_COLUMNS = ("mask", "mask_path", "mask_file", "mask_file_name")
WINDOWS_DRIVE = re.compile(r"[A-Za-z]:/")


def read_list(path: Path, label_column: str | None = None, root: Path | None = None) -> list[Entry]:
    """One entry a row. Paths start from the list's folder; names, from `root` if there is one."""
    rows = list(read_table(path, FILE_COLUMNS + MEDIA_COLUMNS + HEADINGS["text"]))
    if not rows:
        raise SynthError(f"{path} has no rows.")
    headings = {plain_name(name) for name in {name for _, row in rows for name in row}}
    if heading := file_heading(path, headings, [row for _, row in rows[:100]]):
        mask_heading = next((name for name in MASK_COLUMNS if name in headings), None)
        return _read_files(path, rows, heading, mask_heading, label_column, root or path.parent)
    if headings.isdisjoint(HEADINGS["text"]):
        found = some(sorted(headings), 20)
        raise SynthError(f"{path} needs a column named file_name, path, file or text. It has: {found}.")
    name = path.relative_to(root or path.parent).as_posix()
    return [
        Entry(f"{name}/{i}", path, columns, None if columns.get("text") else "no text", text_only=True)
        for i, columns in enumerate(to_columns(rows, label_column))
    ]


def file_heading(path: Path, headings: set[str], first_rows: list[Row]) -> str | None:
    """The column that names each row's file, if there is one."""
    has_text = not headings.isdisjoint(HEADINGS["text"])
    choices = [name for name in FILE_COLUMNS if name in headings] + [
        name
        for name in MEDIA_COLUMNS
        if name in headings and (not has_text or any(_exists(_file(path, row, name)) for row in first_rows))
    ]
    return choices[0] if choices else None


def _file(path: Path, row: Row, heading: str) -> Path:
    """The file that a cell names. An empty cell gives the list's own path."""
    written = next((value for name, value in row.items() if plain_name(name) == heading), None)
    return path if written is None else _find(path.parent, str(written).replace("\\", "/"))


def _find(folder: Path, written: str) -> Path:
    """Files from a Mac have their accents apart. Of a path from a Windows drive, the end may lie here."""
    names = [written]
    if WINDOWS_DRIVE.match(written):
        names += [written[slash.end() :] for slash in re.finditer("/+", written)]
    if not written.isascii():
        names = [form for name in names for form in (name, unicodedata.normalize("NFD", name))]
    found = (name for name in names if stamp(folder / name)) if len(names) > 1 else iter(())
    return folder / next(found, written)


def _exists(file: Path) -> bool:
    return bool(media_extension(file.name) and stamp(file))


def _read_files(
    path: Path,
    rows: list[tuple[str, Row]],
    heading: str,
    mask_heading: str | None,
    label_column: str | None,
    root: Path,
) -> list[Entry]:
    others = [(place, {n: v for n, v in row.items() if plain_name(n) != heading}) for place, row in rows]
    entries: list[Entry] = []
    for (place, row), columns in zip(rows, to_columns(others, label_column), strict=True):
        file = _file(path, row, heading)
        entry = Entry(tidy_name(Path(os.path.relpath(file, root)).as_posix()), file, columns)
        if file == path:
            entry.name, entry.problem = place.removeprefix(f"{path}, "), "no file named"
        if mask_heading and media_extension((mask := _file(path, row, mask_heading)).name):
            entry.marks = Marks(mask=Entry(mask.name, mask))
        entries.append(entry)
    return settle_repeats(entries)
