"""The choice of reader for a user's folder or file."""

import os
import re
from collections import defaultdict
from pathlib import Path

from synth.data.media import KINDS
from synth.errors import SynthError, some, unknown
from synth.formats.annotated import is_annotation_file, read_annotated, read_annotation_file
from synth.formats.archives import ARCHIVE_SUFFIXES, unpack
from synth.formats.arrow_cells import saved_folders, saved_table
from synth.formats.cells import read_annotation_cells
from synth.formats.competitions import add_solutions, drop_placeholders, is_solution
from synth.formats.files import FileIndex, is_clutter, list_files
from synth.formats.folder_tables import is_table
from synth.formats.folder_tree import STRAY_FILES
from synth.formats.folders import read_folder
from synth.formats.headerless import LIST_SUFFIXES
from synth.formats.headings import as_text, settle_types
from synth.formats.implied_columns import group_in, squeezed
from synth.formats.label_studio import is_label_studio, read_label_studio
from synth.formats.listing import (
    ChosenColumns,
    Entry,
    Listing,
    apply_file_splits,
    entry_for,
    media_extension,
    split_named_in,
)
from synth.formats.lists import open_table
from synth.formats.memory_rows import read_tables
from synth.formats.reading import Reading, joined
from synth.formats.shards import (
    CONCEPTUAL,
    is_shard,
    read_conceptual_folder,
    read_one,
    read_shards,
    read_tables_alone,
)
from synth.formats.source_file import stamp
from synth.formats.split_names import split_called
from synth.formats.tables import TABLE_SUFFIXES, plain_name
from synth.formats.tars import is_packed_folder, list_samples, read_tar

ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{20,32}\.\w+")
TABLE_FOLDERS = ("meta", "metadata", "annotations", "labels", "manifests", "filelists", "lists", "splits")
"""The files that a table in one of these lists may lie beside the folder."""


def list_source(source: Path, chosen: ChosenColumns | None = None) -> Listing:
    chosen = chosen or ChosenColumns()
    return checked_listing(survey_source(source, chosen), chosen, source)


def checked_listing(listing: Listing, chosen: ChosenColumns, source: object) -> Listing:
    """With the chosen columns in place, and its cells in their final types."""
    if chosen.text and listing.headings and plain_name(chosen.text) not in map(plain_name, listing.headings):
        raise unknown("text column", chosen.text, listing.headings)
    if not any(entry.is_readable for entry in listing.entries):
        raise SynthError(
            f"{source} holds nothing that Synth reads: media ({', '.join(KINDS)}), "
            f"tables ({', '.join(suffix[1:] for suffix in TABLE_SUFFIXES)}), zip or tar files."
        )
    if listing.refusals:
        raise SynthError(listing.refusals[0])
    for column, heading in (("label", chosen.label), ("group", chosen.group), ("text", chosen.text)):
        if heading and squeezed(heading) not in map(squeezed, listing.headings):
            _use_column(listing, column, heading, source)
    read_annotation_cells(listing)
    settle_types(listing.table)
    _group_roboflow_copies(listing)
    if not listing.grouped_by and any(listing.table.cells("group")):
        listing.grouped_by = "the groups that the source states"
    return listing


def _group_roboflow_copies(listing: Listing) -> None:
    """Roboflow names each augmented copy of `cat.jpg` as `cat_jpg.rf.HASH.jpg`.

    It augments training images only, so a namesake in another split is another photo.
    """
    copies = defaultdict(list)
    for entry in listing.entries:
        if not entry.columns.get("group") and (named := ROBOFLOW_COPY.fullmatch(entry.name)):
            copies[named[1]].append(entry)
    for original, entries in copies.items():
        for entry in entries if entries[1:] else ():
            entry.columns["group"] = original
            listing.grouped_by = listing.grouped_by or "the photo that Roboflow made each copy from"


def survey_source(source: Path, chosen: ChosenColumns) -> Listing:
    """The listing, unchecked. Whichever columns are chosen, it has the same files, or fails alike."""
    if not source.exists():
        raise SynthError(f"{source} does not exist.")
    if source.is_dir():
        return _read_directory(source, chosen)
    name, folder = source.name.lower(), source.parent
    if name.endswith(ARCHIVE_SUFFIXES):
        return _read_archive(source, chosen)
    is_apart = folder.absolute().name.lower() in TABLE_FOLDERS
    reading = Reading(folder, FileIndex(folder.absolute().parent if is_apart else folder), chosen)
    if name.endswith(".tar"):
        if is_packed_folder(samples := list_samples(source)):
            return _read_archive(source, chosen)
        return reading.listing(read_tar(source, samples, reading), "WebDataset")
    if is_label_studio(source):
        return reading.listing(read_label_studio(source, reading), "a Label Studio export")
    is_rows = is_table(source.name, reading) or name.endswith(LIST_SUFFIXES)
    if is_annotation_file(source) and not (is_rows and name.endswith(".json")):
        return read_annotation_file(source, chosen)
    return read_one(source, reading) if is_rows else Listing([Entry(source.name, source)], "one file")


def _read_directory(root: Path, chosen: ChosenColumns, is_unpacked: bool = False) -> Listing:
    if saved := saved_folders(root):
        reading = Reading(root.absolute(), FileIndex(root, []), chosen)
        return read_tables([saved_table(*split) for split in saved.items()], reading, root.name)
    return read_names(root, list_files(root), chosen, is_unpacked)


def read_names(root: Path, names: list[str], chosen: ChosenColumns, is_unpacked: bool = False) -> Listing:
    """These files of a folder."""
    reading = Reading(root, FileIndex(root, names), chosen)
    archives = [name for name in names if name.lower().endswith(ARCHIVE_SUFFIXES)]
    if archives and not reading.files.media and not any(is_shard(root / name) for name in names):
        tables = [name for name in names if is_table(name, reading)]
        if not tables and not is_unpacked:
            return _noting_unused(_read_archives(archives, reading), root, names)
        if not any(open_table(root / name, reading).is_text for name in tables):
            raise SynthError(f"The data in {root} is packed in {joined(archives)}. Unpack that first.")
    listing = _read_files(names, reading)
    solutions = [n for n in names if is_solution(n) and n not in listing.used and is_table(n, reading)]
    drop_placeholders(listing)
    add_solutions(listing, solutions, reading)
    return _noting_unused(listing, root, names)


def _read_files(names: list[str], reading: Reading) -> Listing:
    root, media = reading.root, reading.files.media
    if listing := read_annotated(names, reading):
        return listing
    if captioned := read_conceptual_folder(names, reading):
        return reading.listing(captioned, CONCEPTUAL)
    if len(media) > STRAY_FILES:
        return read_folder(names, reading)
    if shards := [name for name in names if is_shard(root / name)]:
        return read_shards(shards, names, reading)
    tables = [name for name in names if not is_clutter(name) and is_table(name, reading)]
    of_splits = [name for name in tables if split_named_in(name.rpartition("/")[2])]
    if media and not (of_splits and all(open_table(root / name, reading).is_text for name in of_splits)):
        return read_folder(names, reading)
    if not tables and (exports := [name for name in names if is_label_studio(root / name)]):
        return read_folder(exports, reading)
    if any(split_named_in(name) == "test" and not is_solution(name) for name in tables):
        tables = [name for name in tables if not is_solution(name)]
    return read_tables_alone(tables, names, reading)


def _read_archive(archive: Path, chosen: ChosenColumns, is_alone: bool = True) -> Listing:
    """As the folder that unpacking it makes: the one at its top, unless that may be a split or a class."""
    folder, skipped = unpack(archive)
    tops = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    is_wrapped = is_alone and len(tops) == 1 and tops[0].is_dir() and not split_called(tops[0].name)
    root = tops[0] if is_wrapped else folder
    try:
        listing = _read_directory(root, chosen, is_unpacked=True)
    except SynthError as error:
        raise SynthError(str(error).replace(str(root), str(archive))) from error
    listing.refusals = [refusal.replace(str(root), str(archive)) for refusal in listing.refusals]
    for entry in listing.entries:
        if not all(Path(os.path.normpath(file.path)).is_relative_to(folder) for file in entry.files()):
            entry.path, entry.annotations, entry.problem = (
                archive,
                None,
                "missing file: it is not in the archive",
            )
    if skipped:
        listing.notes.append(f"Not unpacked, as they are links or devices: {some(skipped)}.")
    listing.unpacked.append(folder)
    return listing


def _read_archives(archives: list[str], reading: Reading) -> Listing:
    """`train.zip` beside `test.zip`, or compressed shards."""
    whole, files = Listing([], "", {*archives}), dict[str, list[Entry]]()
    for name in archives:
        part = _read_archive(reading.root / name, reading.chosen, len(archives) == 1)
        for entry in part.entries:
            entry.name = f"{name}/{entry.name}"
        files[name] = part.entries
        whole.entries += part.entries
        whole.notes += [note for note in part.notes if note not in whole.notes]
        whole.refusals += part.refusals
        whole.unpacked += part.unpacked
        whole.headings |= part.headings
        whole.grouped_by = whole.grouped_by or part.grouped_by
        whole.layout = whole.layout or part.layout
    whole.notes += apply_file_splits(files, {name: split_named_in(name) for name in archives})
    named = ", whose names give the splits" * any(map(split_named_in, archives))
    whole.layout = f"the archives {joined(archives)}{named}; the first as {whole.layout}"
    return whole


def _noting_unused(listing: Listing, root: Path, names: list[str]) -> Listing:
    """Media that no reader took becomes a rejected row, and any other file a note."""
    read = {file.path.as_posix() for entry in listing.entries for file in entry.files()}
    start = (root / "name").as_posix().removesuffix("name")  # a path for each name takes ten times as long
    unused = [name for name in names if name not in listing.used and start + name not in read]
    for name in filter(media_extension, unused):
        listing.entries.append(entry_for(root, name))
        listing.entries[-1].problem = "not in the annotations or shards beside it"
    others = (name for name in unused if not media_extension(name) and not is_clutter(name))
    if unused := [name for name in others if (stamp(root / name) or (1,))[0]]:
        listing.notes.append(f"Not used: {some(unused)}.")
    return listing


def _use_column(listing: Listing, column: str, heading: str, source: object) -> None:
    """A chosen column that no table has may still be one that another reader has kept, as COCO's do."""
    table = listing.table
    kept = {*filter(table.is_filled, table.headings)} - {"label", "split", "group"}
    wanted = (squeezed(heading), squeezed(f"source_{heading}"))
    if found := next((name for name in sorted(kept) if squeezed(name) in wanted), None):
        table.put(
            column, table.map(lambda c: group_in(c) if column == "group" or c is None else as_text(c), found)
        )
        listing.grouped_by = f"the column {heading}" if column == "group" else listing.grouped_by
    elif listing.headings or kept:
        raise unknown(f"{column} column", heading, listing.headings or kept)
    else:
        raise SynthError(
            f"--{column}-column needs a table, and {source} has none: it is read as {listing.layout}."
        )
