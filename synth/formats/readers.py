"""The choice of reader for a user's folder or file."""

from pathlib import Path

from synth.data.media import KINDS
from synth.errors import SynthError, some
from synth.formats.annotated import ANNOTATION_SUFFIXES, read_annotated, read_annotation_file
from synth.formats.cells import read_cells
from synth.formats.conceptual import describes_its_folder, is_conceptual, read_conceptual
from synth.formats.embedded import media_column, read_embedded
from synth.formats.folders import METADATA, entry_for, is_clutter, list_files, read_folder
from synth.formats.headings import settle_types
from synth.formats.listing import ChosenColumns, Entry, Listing, media_extension, split_named_in
from synth.formats.lists import read_list
from synth.formats.tables import TABLE_SUFFIXES
from synth.formats.tars import read_tar

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
STRAY_FILES = 5
"""So many media files may lie beside shards, such as the pictures of a README."""


def list_source(source: Path, chosen: ChosenColumns | None = None) -> Listing:
    label_column = chosen.label if chosen else None
    if not source.exists():
        raise SynthError(f"{source} does not exist.")
    if source.is_dir():
        listing = _read_directory(source, label_column)
    elif source.suffix.lower() in ANNOTATION_SUFFIXES:
        listing = read_annotation_file(source)
    elif _holds_rows(source.name):
        listing = Listing(_read_rows(source.parent, source.name, label_column), "a table")
    else:
        listing = Listing([Entry(source.name, source)], "one file")
    if not any(entry.is_readable for entry in listing.entries):
        raise SynthError(
            f"{source} holds nothing that Synth reads: media ({', '.join(KINDS)}), "
            f"tables ({', '.join(suffix[1:] for suffix in TABLE_SUFFIXES)}) or tar files."
        )
    for entry in listing.entries:
        read_cells(entry)
    settle_types(listing.entries)
    return listing


def _read_directory(root: Path, label_column: str | None) -> Listing:
    names = list_files(root)
    media = [name for name in names if media_extension(name)]
    if listing := read_annotated(root, names):
        listing.entries = _with_others(_described(listing.entries, root, names), root, names)
        return listing
    captioned = _read_conceptual_folder(root, names)
    if captioned and not (media and captioned[0].text_only):
        return Listing(_with_others(captioned, root, names), "Conceptual Captions")
    shards = [name for name in names if _is_shard(root, name)] if len(media) <= STRAY_FILES else []
    if not shards and (media or any(name.rpartition("/")[2].lower() in METADATA for name in names)):
        return Listing(read_folder(root, names, label_column), "a folder of files")
    entries = []
    for name in shards or filter(_holds_rows, names):
        for entry in _read_rows(root, name, label_column):
            entry.columns["split"] = entry.columns.get("split") or split_named_in(name)
            entries.append(entry)
    if len({entry.text_only for entry in entries}) > 1:
        raise SynthError(f"{root} holds tables of text and lists of files. Name the one to read.")
    return Listing(_with_others(entries, root, names), "tables")


def _read_conceptual_folder(root: Path, names: list[str]) -> list[Entry]:
    lists, entries = [name for name in names if "/" not in name and describes_its_folder(root / name)], []
    for name in lists:
        for entry in read_conceptual(root / name, names):
            entry.columns["split"] = split_named_in(name)
            entries.append(entry)
    if len({entry.text_only for entry in entries}) > 1:
        raise SynthError(f"{root} holds images for only some of {some(lists)}. Name the list to read.")
    return entries


def _described(entries: list[Entry], root: Path, names: list[str]) -> list[Entry]:
    """Our COCO and YOLO exports keep each image's origin, group and weight in metadata beside it."""
    lists = [name for name in names if name.endswith("/metadata.jsonl")]
    listed = {entry.name: entry.columns for name in lists for entry in read_list(root / name, None, root)}
    for entry in entries:
        entry.columns |= listed.get(entry.name, {})
    return entries


def _with_others(entries: list[Entry], root: Path, names: list[str]) -> list[Entry]:
    """Media files that nothing describes are counted, not passed over."""
    read = {file.path for entry in entries for file in (entry, *(entry.marks.files() if entry.marks else ()))}
    others = [entry_for(root, name) for name in names if media_extension(name) and root / name not in read]
    for entry in others:
        entry.problem = "not in the annotations or shards beside it"
    return entries + others


def _holds_rows(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES + TAR_SUFFIXES) and not is_clutter(name)


def _is_shard(root: Path, name: str) -> bool:
    return name.lower().endswith(".tar") or media_column(root / name) is not None


def _read_rows(root: Path, name: str, label_column: str | None) -> list[Entry]:
    if name.lower().endswith(TAR_SUFFIXES):
        return read_tar(root / name, name, label_column)
    if column := media_column(root / name):
        return read_embedded(root / name, name, column, label_column)
    if "/" not in name and is_conceptual(root / name):
        return read_conceptual(root / name, list_files(root))
    return read_list(root / name, label_column, root)
