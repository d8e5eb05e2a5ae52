"""The files in a dataset's folder that some versions do not need, and deleting them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from synth.data.cache_entries import files_below
from synth.data.dataset import ANCESTORS, Dataset
from synth.data.mirror import TRANSFERS
from synth.data.parts import pack_path, rows_path
from synth.data.record import PENDING, RECORD
from synth.data.storage import Location
from synth.data.versions import VERSIONS, version_file
from synth.parallel import thread_map

STAGES = "stages"
"""The folder of a recipe's stages."""
WORK = "updating"
"""The folder of the datasets that are made on the way to the next version."""


def files_in(folder: Location) -> list[Location]:
    if isinstance(folder, Path):
        return [*files_below(folder)]
    return [folder / name if name else folder for name in folder.versions()]


def files_of(version: Dataset, is_latest: bool) -> set[Location]:
    """Its record, and every file that the record reaches."""
    found = {version.path / (RECORD if is_latest else version_file(version.record.version))}
    for member in version.lineage:
        found |= {rows_path(member.path, part) for part in member.record.parts}
        found |= {pack_path(member.home, pack) for pack in member.packs}
        found |= {member.path / RECORD} if member is not version else set()
    return found


def unneeded_files(kept: Sequence[Dataset]) -> list[Location]:
    """Those that none of these versions reaches, records first. The last version must be the latest."""
    folder = kept[-1].path
    needed = set[Location]().union(*(files_of(version, version is kept[-1]) for version in kept))
    places = (VERSIONS, PENDING, ANCESTORS, "rows", "media")
    return [file for place in places for file in files_in(folder / place) if file not in needed]


def delete(files: Iterable[Location], folder: Location) -> None:
    """Delete files of a folder, and the folders within it that this empties.

    Records of versions go first, so that a kill leaves no version without its files.
    """
    files = [*files]
    for some in ([file for file in files if file.parent.name == VERSIONS], files):
        for _ in thread_map(lambda file: file.unlink(missing_ok=True), some, TRANSFERS):
            pass
    if isinstance(folder, Path):
        emptied = {above for file in files for above in Path(str(file)).parents if folder in above.parents}
        for above in sorted(emptied, reverse=True):
            with suppress(OSError):
                above.rmdir()
