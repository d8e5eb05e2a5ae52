"""Folders whose rows lie in tables or shards, and not in a file each."""

from pathlib import Path

from synth.errors import SynthError, some
from synth.formats.competitions import MADE_UP
from synth.formats.conceptual import describes_its_folder, is_conceptual, read_conceptual
from synth.formats.embedded import media_column, read_embedded
from synth.formats.files import list_files
from synth.formats.hub import card_split, read_card
from synth.formats.listing import Entry, Listing, apply_file_splits, split_named_in
from synth.formats.lists import open_table, read_list
from synth.formats.reading import Reading, joined
from synth.formats.segments import group_segments
from synth.formats.spreadsheets import SPREADSHEET_SUFFIXES
from synth.formats.tars import list_samples, read_tar

CONCEPTUAL = "Conceptual Captions"


def is_shard(path: Path) -> bool:
    return path.suffix.lower() == ".tar" or media_column(path) is not None


def read_one(path: Path, reading: Reading) -> Listing:
    """A table or shard that the user named. Its name gives no split."""
    if is_conceptual(path) and not reading.chosen.text:
        return reading.listing(read_conceptual(path, list_files(reading.root), reading.spill), CONCEPTUAL)
    if is_shard(path):
        return reading.listing(_read_shard(path, reading), _kind_of_shard(path.name))
    table = open_table(path, reading)
    entries = read_list(table, reading, lone_label=bool(table.file_column and table.file_column.searches))
    group_segments(entries, reading)
    if table.file_column:
        return reading.listing(entries, f"a list of files in the column {table.file_column.heading}")
    return reading.listing(entries, "a table of text")


def read_shards(shards: list[str], names: list[str], reading: Reading) -> Listing:
    entries = _with_splits(
        {name: _read_shard(reading.root / name, reading) for name in shards}, names, reading
    )
    reading.used.update(name for name in names if name.startswith("index/") and "origin" in reading.headings)
    return reading.listing(entries, joined([*dict.fromkeys(map(_kind_of_shard, shards))]))


def read_tables_alone(tables: list[str], names: list[str], reading: Reading) -> Listing:
    """One that has neither text nor files, such as a table of classes, is left unused."""
    tables = [name for name in tables if not MADE_UP.search(name.rpartition("/")[2])] or tables
    plain = {name.rpartition(".")[0] for name in tables if not _is_second_choice(name)}
    further = [name for name in tables if split_named_in(name) and name.rpartition(".")[0] not in plain]
    tables = [name for name in tables if not plain or not _is_second_choice(name) or name in further]
    read, unfit = {}, []
    for name in sorted(tables, key=lambda name: split_named_in(name) != "train"):
        if "/" not in name and is_conceptual(reading.root / name):
            read[name] = read_conceptual(reading.root / name, names, reading.spill)
            continue
        table = open_table(reading.root / name, reading)
        if table.is_text or table.file_column or (split_named_in(name) and not _is_second_choice(name)):
            read[name] = read_list(table, reading)
        else:
            unfit.append(table)
    if unfit and not read:
        read_list(unfit[0], reading)  # it raises, and says what the table lacks
    entries = _with_splits(dict(sorted(read.items())), names, reading)
    group_segments(entries, reading)
    return reading.listing(entries, f"the table{'s' * (len(read) > 1)} {joined(sorted(read))}")


def read_conceptual_folder(names: list[str], reading: Reading) -> list[Entry]:
    root = reading.root
    lists, entries = [name for name in names if "/" not in name and describes_its_folder(root / name)], []
    for name in lists:
        for entry in read_conceptual(root / name, names, reading.spill):
            entry.fill_split(split_named_in(name))
            entries.append(entry)
    if len({entry.text_only for entry in entries}) > 1:
        raise SynthError(f"{root} holds images for only some of {some(lists)}. Give just one list.")
    if entries and not (entries[0].text_only and reading.files.media):
        reading.used.update(lists)
        for name in filter(split_named_in, lists):
            reading.credit("split", name)
        return entries
    return []


def _is_second_choice(name: str) -> bool:
    """A workbook or a `.json` file beside other tables is often a copy of one, or notes on them."""
    return name.lower().endswith((*SPREADSHEET_SUFFIXES, ".json"))


def _kind_of_shard(name: str) -> str:
    return "WebDataset" if name.lower().endswith(".tar") else "Parquet that holds its media"


def _read_shard(path: Path, reading: Reading) -> list[Entry]:
    if column := media_column(path):
        return read_embedded(path, column, reading)
    return read_tar(path, list_samples(path), reading)


def _with_splits(read: dict[str, list[Entry]], names: list[str], reading: Reading) -> list[Entry]:
    """A file's split is the one in the dataset card, or else the one that its path names."""
    card, splits = read_card(reading.root), dict[str, str | None]()
    for name, own in read.items():
        reading.used.add(name)
        stated = card_split(card, name)
        split = splits[name] = stated or split_named_in(name)
        if split and not all(all(entry.cells("split")) for entry in own):
            reading.credit("split", "README.md" if stated else "the files' names")
    reading.notes += apply_file_splits(read, splits)
    entries = [entry for own in read.values() for entry in own]
    if len({entry.text_only for entry in entries}) > 1:
        raise SynthError(f"{reading.root} holds both tables of text and lists of files. Give just one.")
    return entries
