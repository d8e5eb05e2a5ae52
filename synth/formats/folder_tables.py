"""The tables and lists in a folder of media: which of them describe its files, and what they say together."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from synth.errors import SynthError, some
from synth.formats.competitions import MADE_UP, answers, is_made_up, is_solution
from synth.formats.file_column import KEY_COLUMNS, SAMPLE_ROWS
from synth.formats.headerless import LIST_SUFFIXES
from synth.formats.label_studio import EXPORT_SUFFIXES, is_label_studio, read_label_studio
from synth.formats.listing import Entry, has_media_ending, media_extension, settle_repeats
from synth.formats.lists import SourceTable, open_table, read_list
from synth.formats.reading import Reading, joined
from synth.formats.source_file import stamp
from synth.formats.split_names import SUBMISSION, split_called, split_of_table, strictest
from synth.formats.tables import TABLE_SUFFIXES, is_json_table

METADATA = {f"metadata{suffix}" for suffix in TABLE_SUFFIXES}
LABEL_TABLE = re.compile(r"label|class|target|truth|annotation", re.IGNORECASE)
COMMON_VOICE_LEFT_OUT = {"invalidated.tsv": "voted invalid by listeners", "other.tsv": "not yet validated"}


def is_metadata(name: str) -> bool:
    return name.rpartition("/")[2].lower() in METADATA


def is_table(name: str, reading: Reading) -> bool:
    """A name that starts with `~$` is the lock that Excel keeps on an open workbook."""
    if name.lower().endswith(".json"):
        return (reading.root / name).is_file() and is_json_table(reading.root / name)
    return name.lower().endswith(TABLE_SUFFIXES) and not name.rpartition("/")[2].startswith("~$")


@dataclass
class Listed:
    rows: dict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    """By their names."""
    tables: list[str] = field(default_factory=list)
    label_tables: list[str] = field(default_factory=list)
    """Those of them that give labels."""
    is_for_labels: bool = False
    """Whether one of those was made for that, as its name or its format shows."""
    further_files: dict[Path, str] = field(default_factory=dict)
    unreadable: dict[str, SynthError] = field(default_factory=dict)

    @property
    def entries(self) -> list[Entry]:
        return [entry for rows in self.rows.values() for entry in rows]

    @property
    def is_metadata(self) -> bool:
        """Hugging Face's, which adds to what the folders say, and need not list every file."""
        return all(map(is_metadata, self.tables))

    def values(self, column: str) -> set[str]:
        return {value for entry in self.entries if (value := entry.columns.get(column)) is not None}


def read_tables(names: list[str], reading: Reading, has_classes: bool) -> Listed:
    """The training table goes first, since it settles which column is the label."""
    names = [name for name in names if not media_extension(name)]
    listed, has_metadata = Listed(), any(map(is_metadata, names))
    exports = {n for n in names if n.lower().endswith(EXPORT_SUFFIXES) and is_label_studio(reading.root / n)}
    candidates = [
        n for n in names if n.lower().endswith(LIST_SUFFIXES) or n in exports or is_table(n, reading)
    ]
    claims: dict[str, set[str]] = defaultdict(set)
    candidates = [name for name in candidates if (stamp(reading.root / name) or (0,))[0] or is_metadata(name)]
    for name in sorted(candidates, key=lambda name: (bool(MADE_UP.search(name)), _split_of(name) != "train")):
        if name in exports:
            entries = _with_split(read_label_studio(reading.root / name, reading), name, reading)
        elif has_metadata and not is_metadata(name) and not _split_of(name):
            continue
        elif table := _open(name, reading, listed):
            entries = _read(table, name, reading, listed, has_classes)
            listed.further_files |= table.further_files()
        else:
            continue
        for entry in entries:
            claims[entry.columns.get("split") or ""].add(entry.name)
        if any(entry.columns.get("label") is not None for entry in entries):
            listed.label_tables.append(name)
            listed.is_for_labels |= name in exports or is_metadata(name) or _is_for_labels(name)
        _join(listed.rows, entries)
        reading.used.add(name)
        listed.tables += [name] * bool(entries)
    _check_overlap(claims, listed, reading)
    for rows in listed.rows.values():
        settle_repeats([row for row in rows if row.problem != "listed twice"])
    return listed


def _open(name: str, reading: Reading, listed: Listed) -> SourceTable | None:
    """None unless it describes the folder's files."""
    try:
        table = open_table(reading.root / name, reading, files_only=not is_metadata(name))
    except SynthError as error:
        if is_metadata(name) or split_called(PurePosixPath(name).stem):
            raise
        if not name.lower().endswith(LIST_SUFFIXES):
            listed.unreadable[name] = error
        return None
    is_read = (is_metadata(name) and table.headings.keys() & KEY_COLUMNS) or _lists_files(table, name)
    return table if is_read else None


def _is_for_labels(name: str) -> bool:
    return bool(_split_of(name) or LABEL_TABLE.search(name.rpartition("/")[2]))


def _split_of(name: str) -> str | None:
    *folders, file = name.split("/")
    if is_metadata(name):
        return None
    return split_of_table(file) or (split_called(folders[-1]) if folders else None)


def _lists_files(table: SourceTable, name: str) -> bool:
    """A list of names alone says something only if it is named for a split. One of pairs has no labels."""
    if not (column := table.file_column) or (len(table.headings) == 1 and not _split_of(name)):
        return False
    rows = [row for _, row in table.rows]
    if all(has_media_ending(str(row.get("label")).partition("#")[0]) for row in rows[:SAMPLE_ROWS]):
        return False
    return table.is_manifest or any(map(column.find, rows if _split_of(name) else rows[: 100 * SAMPLE_ROWS]))


def _read(table: SourceTable, name: str, reading: Reading, listed: Listed, has_classes: bool) -> list[Entry]:
    file, rows = table.path.name, [row for _, row in table.rows]
    if table.file_column and is_made_up(name, rows):
        return _read_submission(table, reading, listed)
    if table.file_column and is_solution(name):
        table.replace_rows([*zip(dict(table.rows), answers(rows, table.file_column.heading), strict=True)])
    entries = read_list(table, reading, lone_label=_is_for_labels(name) and not has_classes)
    if len(table.headings) == 1 and (absent := sum(entry.problem == "missing file" for entry in entries)):
        reading.note(f"{name} names {absent:,} files that are not there.")
        entries = [entry for entry in entries if entry.problem != "missing file"]
    for entry in entries if file in COMMON_VOICE_LEFT_OUT and "up_votes" in table.headings else ():
        entry.problem = entry.problem or COMMON_VOICE_LEFT_OUT[file]
    return _with_split(entries, name, reading)


def _with_split(entries: list[Entry], name: str, reading: Reading) -> list[Entry]:
    split = _split_of(name)
    for entry in entries:
        if split and not entry.columns.get("split"):
            entry.columns["split"] = split
            reading.credit("split", name)
    return entries


def _read_submission(table: SourceTable, reading: Reading, listed: Listed) -> list[Entry]:
    """Its labels are made up. It only tells which files a competition holds out."""
    assert table.file_column is not None
    reading.note(f"The labels in {table.path.name} are not used: they are placeholders or predictions.")
    if not SUBMISSION.search(table.path.name):
        return []
    heading = table.file_column.heading
    table.replace_rows([(place, {heading: row.get(heading)}) for place, row in table.rows])
    entries = [e for e in read_list(table, reading) if not e.problem and e.name not in listed.rows]
    for entry in entries:
        entry.columns["split"] = "test"
        reading.credit("split", reading.name_of(table.path))
    return entries


def _join(rows: dict[str, list[Entry]], entries: list[Entry]) -> None:
    """A file that an earlier table lists gains the later one's columns, unless this is another caption."""
    added = []
    for entry in entries:
        text = entry.columns.get("text")
        same = [
            row for row in rows.get(entry.name, ()) if not text or row.columns.get("text") in (None, text)
        ]
        if not same:
            added.append(entry)
            for row in rows.get(entry.name, [])[:1]:
                split = strictest([row.columns.get("split"), entry.columns.get("split")])
                entry.columns = row.columns | entry.columns | ({"split": split} if split else {})
        for row in same:
            if len({row.columns.get("label"), entry.columns.get("label")} - {None}) > 1:
                row.problem = row.problem or "two tables give it different labels"
            split = strictest([row.columns.get("split"), entry.columns.get("split")])
            row.columns = entry.columns | {name: v for name, v in row.columns.items() if v is not None}
            row.columns |= {"split": split} if split else {}
            row.annotations = row.annotations or entry.annotations
            row.problem = row.problem or (entry.problem if entry.problem != "listed twice" else None)
    for entry in added:
        rows[entry.name].append(entry)


def _check_overlap(claims: dict[str, set[str]], listed: Listed, reading: Reading) -> None:
    both = claims["train"] & claims["test"]
    if both and both == claims["train"] and len(listed.tables) > 1:
        reading.refusals.append(
            f"Every file that {joined(listed.tables)} list for training is also listed for testing. "
            "If these are the lists of several folds, keep those of one."
        )
    elif both:
        reading.note(f"Listed for both training and testing, and so held out: {some(sorted(both))}.")
