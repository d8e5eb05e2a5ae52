"""The choice of reader for data in memory."""

import os
from pathlib import Path

from synth.errors import SynthError
from synth.formats.files import FileIndex
from synth.formats.in_memory import InMemory
from synth.formats.listing import ChosenColumns, Listing
from synth.formats.memory_rows import read_tables
from synth.formats.memory_tables import listed_paths, tables_of, unpacked
from synth.formats.readers import checked_listing, read_names
from synth.formats.reading import Reading


def list_in_memory(source: InMemory, chosen: ChosenColumns) -> Listing:
    """A list of paths is read as their common folder would be, if it held nothing else."""
    data = unpacked(source.data)
    if paths := listed_paths(data):
        if folder := next((path for path in paths if path.is_dir()), None):
            raise SynthError(f"A list of paths must name files, and {folder} is a folder.")
        root = Path(os.path.commonpath([path.parent for path in paths]))
        names = sorted({path.relative_to(root).as_posix() for path in paths})
        listing = read_names(root, names, chosen)
        if repeats := len(paths) - len(names):
            listing.notes.append(f"Duplicate paths that were skipped: {repeats:,}.")
    else:
        reading = Reading(Path.cwd(), FileIndex(Path.cwd(), []), chosen)
        listing = read_tables(tables_of(data, reading.note), reading, source.name)
    return checked_listing(listing, chosen, source.name)
