"""One pass over a source: what the user chose, and what the readers have to say about it."""

from dataclasses import dataclass, field
from pathlib import Path

from synth.errors import some
from synth.formats.cell_table import Spill
from synth.formats.files import FileIndex
from synth.formats.listing import ChosenColumns, Entry, Listing

TOLD = {"label": "labels", "text": "text", "split": "splits", "group": "groups", "weight": "weights"}


@dataclass
class Reading:
    root: Path
    """Where the names of entries start."""
    files: FileIndex
    chosen: ChosenColumns
    used: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    origins: dict[str, list[str]] = field(default_factory=dict)
    """For each of our columns, where its values came from, in words."""
    headings: set[str] = field(default_factory=set)
    """Those of every table."""
    label_is_guessed: bool = False
    refusals: list[str] = field(default_factory=list)
    spill: Spill = field(default_factory=Spill)

    def credit(self, column: str, origin: str) -> None:
        if origin not in self.origins.setdefault(column, []):
            self.origins[column].append(origin)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def listing(self, entries: list[Entry], layout: str) -> Listing:
        origins = {column: joined(found) for column, found in self.origins.items()}
        told = [f"{plural} from {origins[column]}" for column, plural in TOLD.items() if column in origins]
        layout = f"{layout}, with {'; '.join(told)}" if told else layout
        return Listing(
            entries, layout, self.used, self.notes, origins.get("group"), self.refusals, self.headings
        )


def joined(names: list[str], limit: int = 6) -> str:
    """a, b and c."""
    if 1 < len(names) <= limit:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return some(names, limit)
