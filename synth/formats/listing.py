"""What a reader finds in a user's folder or list, before any media is read."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import countOf
from pathlib import Path
from typing import Any

from synth.data.media import KINDS
from synth.formats.annotations import Annotations
from synth.formats.cell_table import CellTable
from synth.formats.source_file import SourceFile
from synth.formats.split_names import split_called, split_mentioned, strictest

PROBLEM = "rejected"
"""The column in which an entry's table may hold each row's problem."""
TEXT_HEADINGS = ("text", "transcript", "transcription", "sentence", "caption")


@dataclass(slots=True)
class Entry(SourceFile):
    """A candidate row: a file, and what the source says about it. One with a `table` stands for many."""

    columns: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    text_only: bool = False
    table: CellTable | None = None
    """Rows of text alone, in place of `columns`. Their names are this one's, a slash and their numbers."""
    annotations: Annotations | None = None
    further_caption: bool = False
    """An earlier entry has the same file, with another text."""
    key: str | None = None
    """Stands for its name in its id."""

    @property
    def extension(self) -> str | None:
        """None unless it is that of a kind of media."""
        return media_extension(self.name)

    @property
    def is_readable(self) -> bool:
        return bool(self.extension or self.extract or self.text_only)

    def cells(self, name: str) -> Iterator[Any]:
        """The value in each of its rows."""
        return self.table.cells(name) if self.table else iter([self.columns.get(name)])

    def fill_split(self, split: str | None) -> None:
        """Give it to the rows that have none."""
        if self.table:
            self.table.put("split", (own or split for own in self.cells("split")))
        else:
            self.columns["split"] = self.columns.get("split") or split

    def files(self) -> list[SourceFile]:
        """Its own file, and those of its masks."""
        return [self, *(self.annotations.files() if self.annotations else ())]


@dataclass
class Listing:
    """All that a reader makes of a source."""

    entries: list[Entry]
    layout: str
    """How the source was read, as words that follow "Read SOURCE as"."""
    used: set[str] = field(default_factory=set)
    """The files other than media that the reader took into account, by their names below the source."""
    notes: list[str] = field(default_factory=list)
    """Sentences on what the source states and Synth does not use, one for each kind."""
    grouped_by: str | None = None
    """Where the groups came from, as words that follow "by". None if every file is its own group."""
    refusals: list[str] = field(default_factory=list)
    """Why it cannot be ingested with the columns that were chosen. `list_source` raises the first."""
    headings: set[str] = field(default_factory=set)
    """Those of the tables that were read with the chosen columns in mind."""
    unpacked: list[Path] = field(default_factory=list)
    """The folders in the cache that hold the members of its archives."""

    @property
    def table(self) -> CellTable:
        """The columns of all its rows, in no particular order. Changing it changes the entries."""
        own = [entry.columns for entry in self.entries if not entry.table]
        return CellTable.of(own, *(entry.table for entry in self.entries if entry.table))


@dataclass(frozen=True)
class ChosenColumns:
    """The headings that the user named."""

    label: str | None = None
    group: str | None = None
    text: str | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        """The plain names of the headings that may hold the text, best first."""
        return (plain_name(self.text),) if self.text else TEXT_HEADINGS


def entry_for(root: Path, name: str) -> Entry:
    return Entry(tidy_name(name), root / name)


def apply_file_splits(files: dict[str, list[Entry]], splits: dict[str, str | None]) -> list[str]:
    """Give the rows of each shard or archive that file's split, where they state none. Returns any notes.

    Beside a training file, a held-out file stays held out even where its rows say train. Labelling tools call
    any export `train`, and a table that was split again keeps its old split column.
    """
    notes, has_training = [], "train" in splits.values()
    for name, entries in files.items():
        if (split := splits[name]) and split != "train" and has_training:
            table = Listing(entries, "").table
            if count := countOf(table.cells("split"), "train"):
                table.change("split", partial(_stricter, split))
                notes.append(f"{name} is a {split} file, so its rows marked train are held out: {count:,}.")
        for entry in entries:
            entry.fill_split(split)
    return notes


def _stricter(first: str, second: str) -> str | None:
    return strictest([first, second])


def settle_repeats(entries: list[Entry]) -> list[Entry]:
    """A list may give a file a row for each of its captions. Any other repeat is rejected."""
    texts: dict[str, set[str | None]] = defaultdict(set)
    for entry in entries:
        text, earlier = entry.columns.get("text"), texts[entry.name]
        if earlier and (text is None or text in earlier):
            entry.problem = "listed twice"
        elif earlier:
            entry.further_caption = True
        earlier.add(text)
    return entries


def plain_name(header: str) -> str:
    """`File Name`, `file-name` and `file_name` are one column."""
    return "_".join(header.lower().replace("-", " ").split())


def tidy_name(name: str) -> str:
    """A file's name as one spelling of valid text, whatever system saved it."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def media_extension(name: str) -> str | None:
    extension = name.rpartition(".")[2].lower()
    return extension if extension in KINDS else None


def has_media_ending(cell: str) -> bool:
    """`a.jpg` has one, and the heading `jpg` has none."""
    return "." in cell and bool(media_extension(cell.strip()))


@lru_cache(maxsize=4096)
def split_named_in(name: str) -> str | None:
    """The split that the path of a shard, an annotation file or a folder tells.

    The file's own name counts first, as in `instances_val2017.json`. Then comes the innermost folder that
    is named for a split and nothing else, so that `train/test_tube` is training data.
    """
    parts = name.split("/")[::-1]
    told = [split_mentioned(parts[0])] if "." in parts[0] else []
    told += [*map(split_called, parts), *map(split_mentioned, parts)]
    return next(filter(None, told), None)
