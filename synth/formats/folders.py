"""Folders of media: what their names, the files beside each and the tables among them say together."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from synth.data.media import KINDS
from synth.formats.class_folders import (
    CLASS_FOLDERS,
    are_cases,
    folders_are_classes,
    group_by_inner_folders,
    group_cases,
    overrule_sidecars,
)
from synth.formats.class_masks import ClassMasks
from synth.formats.files import is_clutter
from synth.formats.folder_layout import OUTSIDE, FolderLayout
from synth.formats.folder_tables import Listed, read_tables
from synth.formats.image_files import ImageFiles
from synth.formats.listing import Entry, Listing, entry_for, media_extension
from synth.formats.reading import Reading, joined
from synth.formats.segments import MARK, group_segments
from synth.formats.sidecars import find_sidecars, read_sidecars
from synth.formats.split_names import other_words, split_mentioned, strictest
from synth.formats.tables import TABLE_SUFFIXES

SPLIT_LISTS = {"validation_list.txt": "validation", "testing_list.txt": "test"}
SPEAKER = re.compile(r"(?:.*/)?([^/]+?)_nohash_[^/]*")
NUMBERED_SHARD = re.compile(r"(?:.*/)?(\d{5})/\1\d+\.\w+")
"""A file as img2dataset names it."""
DOCUMENTS = (*TABLE_SUFFIXES, ".txt", ".json", ".xml", ".yaml", ".yml", ".mat", ".zip", ".tar", ".gz", ".tgz")
"""Files that may be about the media. Unlike a film or a drawing, one that is not read is no lost row."""


def read_folder(names: list[str], reading: Reading) -> Listing:
    """One entry a file, or a row of a table that lists it."""
    sidecars, class_masks = find_sidecars(names), ClassMasks(ImageFiles(reading.root, names))
    beside = {name for own in sidecars.values() for name in own.values()} | class_masks.files
    names = [name for name in names if name not in beside and not is_clutter(name)]
    own = {name: entry_for(reading.root, name) for name in names if not name.lower().endswith(DOCUMENTS)}
    layout = FolderLayout(entry.name for entry in own.values() if entry.extension)
    classes = layout.classes
    listed = read_tables(names, reading, has_classes=len(classes) > 1)
    for name, error in listed.unreadable.items():
        if split_mentioned(name.rpartition("/")[2]) or (len(classes) < 2 and not listed.tables):
            raise error
        reading.used.add(name)
        reading.note(f"Not used: {str(error).replace(str(reading.root / name), name)}")
    masks = {file.path for row in listed.entries if row.annotations for file in row.annotations.files()}
    own = {name: entry for name, entry in own.items() if name not in reading.used and entry.path not in masks}
    if layout.ambiguity and not listed.values("split"):
        reading.refusals.append(f"In {reading.root}, {layout.ambiguity}")
    holds_cases = bool(class_masks.of_image) and are_cases(layout)
    are_classes = not holds_cases and folders_are_classes(layout, listed, reading)
    read_sidecars(own, sidecars, reading)
    if are_classes:
        overrule_sidecars([*own.values()], layout, reading)
    place_entries([*own.values()], layout, reading, () if are_classes else ("label",))
    entries = _with_rows([*own.values()], listed, reading)
    if are_classes:
        group_by_inner_folders(entries, layout, reading)
    if are_classes and layout.wrapper and any(KINDS.get(e.extension or "") == "audio" for e in entries):
        reading.note(
            f"The folders in {layout.wrapper} are read as classes. If they are speakers instead, move "
            f"{layout.wrapper} into a folder named train."
        )
    group_segments(entries, reading)
    kind = f"the files listed in {joined(listed.tables)}" if listed.tables else "a folder of files"
    if not class_masks.of_image and not any(
        entry.columns.get("label") or entry.columns.get("text") or entry.annotations for entry in entries
    ):
        kind += " (no labels)"
    listing = class_masks.add_to(reading.listing(entries, kind), names)
    if holds_cases:
        group_cases(listing, layout)
    return listing


def place_entries(
    entries: list[Entry], layout: FolderLayout, reading: Reading, ignored: Collection[str], prefix: str = ""
) -> None:
    """Add what each file's path, after `prefix`, says, for columns that are empty and not `ignored`."""
    names = [entry.name.removeprefix(prefix) for entry in entries]
    named_splits = {} if layout.split_folders else _splits_in_file_names(names)
    split_origin = "the files' names" if named_splits else layout.describe_splits()
    origins = {
        "label": CLASS_FOLDERS,
        "split": split_origin,
        "group": "the speaker in each file's name",
    }
    for name, entry in zip(names, entries, strict=True):
        place, speaker = layout.place_of(name), SPEAKER.fullmatch(name)
        told = {
            "split": place.split or named_splits.get(name),
            "label": None if NUMBERED_SHARD.fullmatch(name) else place.label,
            "group": speaker[1] if speaker else None,
        }
        if told["split"] and "split" not in ignored and entry.columns.get("split"):
            entry.columns["split"] = strictest([told["split"], entry.columns["split"]])
        for column, value in told.items():
            if value and column not in ignored and entry.columns.get(column) is None:
                entry.columns[column] = value
                reading.credit(column, origins[column])
        if place.problem and entry.extension and not entry.columns.get("split"):
            entry.problem = entry.problem or place.problem


def _splits_in_file_names(names: list[str]) -> dict[str, str]:
    """`train_1.jpg` beside `test_1.jpg`, if every file is named so."""
    splits, words = {}, defaultdict(set)
    for name in filter(media_extension, names):
        stem = name.rpartition("/")[2].rpartition(".")[0]
        if not (split := split_mentioned(stem)):
            return {}
        splits[name] = split
        words[tuple(other_words(stem))].add(split)
    return splits if any(len(found) > 1 for found in words.values()) else {}


def _with_rows(own: list[Entry], listed: Listed, reading: Reading) -> list[Entry]:
    """A table's cells go before what the folders say, but neither brings a held-out file into training."""
    by_path = defaultdict(list)
    by_name = {entry.name: entry.path for entry in own}
    for row in listed.entries:
        by_path[by_name.get(row.name.partition(MARK)[0] if row.extract else row.name, row.path)].append(row)
    lists_training = "train" in listed.values("split")
    describes = bool(listed.values("label") or listed.values("text"))
    entries = []
    for entry in own:
        if rows := by_path.pop(entry.path, None):
            entries += [_merged(entry, row, listed.is_metadata) for row in rows]
            continue
        if heading := listed.further_files.get(entry.path):
            entry.problem = f"a further file of its row, in the column {heading}"
        label, text, split = map(entry.columns.get, ("label", "text", "split"))
        lacks_split = lists_training and not split
        lacks_target = describes and not label and not text and split in (None, "train")
        if entry.extension and not listed.is_metadata and (lacks_split or lacks_target):
            entry.problem = entry.problem or f"not listed in {joined(listed.tables, 3)}"
        entries.append(entry)
    return entries + [row for rows in by_path.values() for row in rows]


def _merged(entry: Entry, row: Entry, is_metadata: bool) -> Entry:
    columns = entry.columns | {name: value for name, value in row.columns.items() if value is not None}
    if "split" in columns:
        columns["split"] = strictest([entry.columns.get("split"), columns["split"]])
    is_placed = entry.problem == OUTSIDE and (is_metadata or columns.get("split"))
    problem = row.problem or (None if is_placed else entry.problem)
    return replace(
        row,
        path=entry.path,
        columns=columns,
        problem=problem,
        annotations=row.annotations or entry.annotations,
    )
