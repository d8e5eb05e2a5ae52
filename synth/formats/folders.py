"""Folders of media: by class, by split, or laid out as Speech Commands is."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from synth.data.record import holds_record
from synth.formats.listing import Entry, media_extension, tidy_name
from synth.formats.lists import read_list
from synth.formats.split_names import SPLIT_NAMES
from synth.formats.tables import TABLE_SUFFIXES, read_lines

EXPORT_MARK = ".synth-export"
SPLIT_LISTS = {"validation_list.txt": "validation", "testing_list.txt": "test"}
METADATA = {f"metadata{suffix}" for suffix in TABLE_SUFFIXES}
SPEAKER = re.compile(r"(.+?)_nohash_")
CLUTTER = re.compile(
    r"(readme|licen[cs]e|copying)\b.*|thumbs\.db|desktop\.ini|croissant\.json|.*\.(txt|md)", re.IGNORECASE
)


def list_files(root: Path) -> list[str]:
    return sorted(_walk(root, "", frozenset()))


def entry_for(root: Path, name: str) -> Entry:
    return Entry(tidy_name(name), root / name)


def read_folder(root: Path, names: list[str], label_column: str | None = None) -> list[Entry]:
    """One entry a file. Its label is the first folder below the root, or below its split folder."""
    splits = {
        line.replace("\\", "/").removeprefix("./"): split
        for file, split in SPLIT_LISTS.items()
        for name in names
        if name.lower() == file
        for line in read_lines(root / name)
    }
    lists = [name for name in names if name.rpartition("/")[2].lower() in METADATA]
    described: dict[str, list[Entry]] = {}
    for name in lists:
        described |= _by_file(read_list(root / name, label_column, root))
    masks = {e.marks.mask.path for rows in described.values() for e in rows if e.marks and e.marks.mask}
    names = [n for n in names if n not in lists and not is_clutter(n) and not (masks and root / n in masks)]
    split_folders = _has_split_folders(names)
    entries = []
    for name in names:
        entry = entry_for(root, name)
        *folders, file = entry.name.split("/")
        if split_folders and folders:
            entry.columns["split"] = SPLIT_NAMES.get(folders.pop(0).lower(), "train")
        if entry.name in splits:
            entry.columns["split"] = splits[entry.name]
        if folders:
            entry.columns["label"] = folders[0]
        if speaker := SPEAKER.match(file):
            entry.columns["group"] = speaker[1]
        for row in described.pop(entry.name, [entry]):
            given = {key: value for key, value in row.columns.items() if value is not None}
            entries.append(replace(row, path=entry.path, columns=entry.columns | given))
    return entries + [row for rows in described.values() for row in rows]


def _by_file(rows: list[Entry]) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for row in rows:
        found[row.name].append(row)
    return found


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    """Names of files, leaving out hidden ones and whatever Synth itself has written below the root."""
    real = folder.resolve()
    if real in above or (prefix and (holds_record(folder) or (folder / EXPORT_MARK).exists())):
        return
    with os.scandir(folder) as found:
        for item in found:
            if item.name.startswith((".", "__MACOSX")):
                continue
            if item.is_dir():
                yield from _walk(Path(item.path), f"{prefix}{item.name}/", above | {real})
            else:
                yield prefix + item.name


def is_clutter(name: str) -> bool:
    return not media_extension(name) and bool(CLUTTER.fullmatch(name.rpartition("/")[2]))


def _has_split_folders(names: list[str]) -> bool:
    """`train` beside `car` and `bus` is a class. `seed` beside `test` is a split if they share classes."""
    classes = defaultdict(set)
    for top, *below in (name.split("/")[:-1] for name in names if "/" in name and media_extension(name)):
        classes[top].add(below[0] if below else None)
    held_out = {
        c for top in classes if SPLIT_NAMES.get(top.lower(), "train") != "train" for c in classes[top]
    }
    return all(top.lower() in SPLIT_NAMES or classes[top] & held_out - {None} for top in classes)
