"""Whether folders give the labels, when tables, sidecars or annotations lie among them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from synth.data.media import KINDS
from synth.formats.folder_layout import FolderLayout
from synth.formats.folder_tables import Listed
from synth.formats.folder_tree import KEYWORD
from synth.formats.image_files import file_of
from synth.formats.implied_columns import PEOPLE
from synth.formats.listing import Entry, Listing, tidy_name
from synth.formats.reading import Reading, joined
from synth.formats.split_names import is_generic, split_called
from synth.formats.tables import Row

CLASS_FOLDERS = "the class folders"
NUMBERED_CLASS = re.compile(r"(class|label|category|sample|type|grade|c|n)?[ _-]?\d+", re.IGNORECASE)
NUMBERED_GROUP = re.compile(rf"({'|'.join(PEOPLE)}|case|video|seq|sequence)[ _-]?\d.*", re.IGNORECASE)
Labelled = list[tuple[str | None, Row]]
"""Each is a file's class folder, and columns that state a label for it."""


def folders_are_classes(layout: FolderLayout, listed: Listed, reading: Reading) -> bool:
    """Beside a table, folders may stand for sites, speakers or batches."""
    if rows := _labelled(listed.entries, layout):
        return _settle_table(rows, layout, listed, reading)
    if listed.is_metadata:
        return True
    folders = {layout.place_of(name).label for name in listed.rows} - {None}
    is_the_corpus = len(folders) == 1 and (
        len(layout.classes) == 1 or len(listed.rows) >= layout.files_in(folders)
    )
    return not _are_speakers(listed.entries) and not (is_the_corpus and listed.values("text"))


def _settle_table(rows: Labelled, layout: FolderLayout, listed: Listed, reading: Reading) -> bool:
    pairs = {(columns["label"], folder) for folder, columns in rows if folder}
    labels, tables = {label for label, _ in pairs}, joined(listed.label_tables, 3)
    if pairs and _are_named(layout) and not reading.chosen.label and not _are_speakers(listed.entries):
        refines = len(pairs) == len(labels)
        if reading.label_is_guessed and (listed.is_metadata or (refines and all(f for f, _ in rows))):
            for _, columns in rows:
                del columns["label"]
            del reading.origins["label"]
            return True
        are_numbers = _is_one_to_one(pairs) and all(map(str.isdecimal, labels))
        is_partial = 2 * len(rows) <= layout.files_in(layout.classes)
        is_aside = is_partial or len(labels) == 1 or not labels.isdisjoint(layout.classes)
        if not listed.is_metadata and (are_numbers or (is_aside and not listed.is_for_labels)):
            _overrule(rows, tables, reading)
            return True
    differing = sum(folder not in (None, columns["label"]) for folder, columns in rows)
    if differing and len(layout.classes) > 1 and "origin" not in reading.headings:
        reading.note(f"Files whose label comes from {tables} and differs from their folder: {differing:,}.")
    labelled = sum(own[0].columns.get("label") is not None for own in listed.rows.values())
    return labelled < layout.root.files and (
        not pairs or not layout.classes.isdisjoint(listed.values("label"))
    )


def overrule_sidecars(entries: list[Entry], layout: FolderLayout, reading: Reading) -> None:
    """A class folder goes before a label in a file beside the media, unless the user chose that."""
    described = [entry for entry in entries if entry.columns.get("label") is not None]
    if _are_named(layout) and not reading.chosen.label and not _are_speakers(described):
        _overrule(_labelled(described, layout), "the files beside them", reading)


def _labelled(entries: Iterable[Entry], layout: FolderLayout) -> Labelled:
    return [(layout.place_of(e.name).label, e.columns) for e in entries if e.columns.get("label") is not None]


def _are_named(layout: FolderLayout) -> bool:
    return len({re.sub(r"\d", "", name) for name in layout.classes}) > 1


def _are_speakers(entries: list[Entry]) -> bool:
    return all(entry.columns.get("group") in entry.name.split("/")[:-1] for entry in entries)


def _is_one_to_one(pairs: set[tuple[str, str]]) -> bool:
    return len(pairs) == len(dict(pairs)) == len({*dict(pairs).values()})


def _overrule(rows: Labelled, origin: str, reading: Reading) -> None:
    """Where each label stands for one folder, a file outside the folders takes that folder's name too."""
    pairs = {(columns["label"], folder) for folder, columns in rows if folder}
    names = dict(pairs) if _is_one_to_one(pairs) else {}
    if not (differing := sum(folder not in (None, columns["label"]) for folder, columns in rows)):
        return
    for folder, columns in rows:
        stated = columns["source_label"] = columns["label"]
        columns["label"] = folder or names.get(stated, stated)
    if all(folder for folder, _ in rows):
        del reading.origins["label"]
    reading.credit("label", CLASS_FOLDERS)
    reading.note(
        f"Files labelled by their class folder, though the label in {origin} differs: {differing:,}. "
        "That label is kept as source_label. To use it instead, name its column with --label-column."
    )


def group_by_inner_folders(entries: list[Entry], layout: FolderLayout, reading: Reading) -> None:
    """`yes/ann/1.wav` beside `no/ann/1.wav`, or `benign/patient_7/1.png`."""
    inner: dict[str, str] = {}
    classes = defaultdict(set)
    for entry in entries:
        parts, label = entry.name.split("/")[:-1], layout.place_of(entry.name).label
        if label and entry.extension and not entry.problem:
            if label not in parts[:-1]:
                return
            inner[entry.name] = parts[parts.index(label) + 1]
            classes[inner[entry.name]].add(label)
    are_clips = all(KINDS[entry.extension or ""] == "audio" for entry in entries if entry.name in inner)
    recur = any(len(labels) > 1 or any(map(KEYWORD.fullmatch, labels)) for labels in classes.values())
    are_speakers = are_clips and recur and not any(is_generic(name) or split_called(name) for name in classes)
    if (are_speakers or all(map(NUMBERED_GROUP.fullmatch, classes))) and _group(
        entries, inner, reading.notes
    ):
        reading.credit("group", "the folders within each class")


def _group(entries: list[Entry], folders: dict[str, str], notes: list[str]) -> bool:
    """A guess gives way to the groups and the splits that the source states."""
    names = {*folders.values()}
    if len(names) < 2 or any(entry.columns.get("group") for entry in entries):
        return False
    entries = [entry for entry in entries if entry.name in folders]
    if len({(folders[e.name], e.columns.get("split") or "train") for e in entries}) > len(names):
        notes.append(f"The folders {joined(sorted(names), 3)} are not used as groups: some span splits.")
        return False
    for entry in entries:
        entry.columns["group"] = folders[entry.name]
    return True


def are_cases(layout: FolderLayout) -> bool:
    """Among annotated images, folders such as `patient_7` or `VOC2012` are no classes."""
    return all(name[-1].isdigit() and not NUMBERED_CLASS.fullmatch(name) for name in layout.classes)


def group_cases(listing: Listing, layout: FolderLayout) -> None:
    """A patient's or a video's folder is named as one, or gives its name to its files."""
    folders = {e.name: folder for e in listing.entries if (folder := layout.place_of(e.name).label)}
    are_groups = all(
        NUMBERED_GROUP.fullmatch(f) or file_of(name).startswith(f) for name, f in folders.items()
    )
    if are_groups and _group(listing.entries, folders, listing.notes):
        listing.grouped_by = "the folder of each image"


def label_annotated(listing: Listing, images: list[str], root: Path | None) -> None:
    """Annotated images keep their class folders.

    With their `root`, the other `images` join them, unless a file outside the folders lists most of them.
    """
    listed, present = listing.entries, {tidy_name(name): name for name in images}
    layout = FolderLayout(present)
    if len(layout.classes) < 2 or layout.ambiguity or any(map(is_generic, layout.classes)):
        return
    places = {name: place for name in present if (place := layout.place_of(name)).label}
    splits = {(places[e.name].label, e.columns.get("split") or "train") for e in listed if e.name in places}
    if len(splits) == len(dict(splits)) and len({*dict(splits).values()}) > 1 and not layout.split_folders:
        return  # YOLO's settings may make a folder of any name a split
    objects = (item for entry in listed if entry.annotations for item in entry.annotations.objects or ())
    are_marked = not {str(item["label"]).lower() for item in objects}.isdisjoint(
        map(str.lower, layout.classes)
    )
    if not are_marked and are_cases(layout):
        group_cases(listing, layout)
        return
    has_labels = any(entry.columns.get("label") or entry.columns.get("labels") for entry in listed)
    if has_labels or (len(dict(splits)) < 2 and not are_marked):
        return
    are_few = 2 * sum(entry.name in places for entry in listed) <= len(places)
    if root and (are_few or any(layout.place_of(name).label for name in listing.used)):
        has_splits = any(entry.columns.get("split") for entry in listed)
        taken = {file.path for entry in listed for file in entry.files()}
        for name, place in places.items():
            if root / present[name] not in taken and (place.split or not has_splits):
                listed.append(Entry(name, root / present[name], {"split": place.split}))
    for entry in listed:
        entry.columns["label"] = places[entry.name].label if entry.name in places else None
    listing.layout += f"{';' if ', with' in listing.layout else ', with'} labels from {CLASS_FOLDERS}"
