"""The folders that the studio may read, and the check that a path leads nowhere else."""

import os
from collections.abc import Sequence
from pathlib import Path

from synth.data.record import holds_record
from synth.errors import SynthError
from synth.formats.listing import ChosenColumns
from synth.formats.readers import survey_source


class PathAllowlist:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = [folder.resolve() for folder in folders]

    def check(self, path: Path) -> Path:
        """The path with its links followed, if it ends inside."""
        try:
            real = Path(os.path.realpath(path))
        except ValueError:
            raise SynthError(f"{str(path)!r} is not a path.") from None
        if not any(real.is_relative_to(folder) for folder in self.folders):
            raise SynthError(
                f"{path} leads outside the workspace. To read it, start with `synth ui --allow FOLDER`."
            )
        return real

    def admit(self, path: Path) -> None:
        """Check a path, every link below it, and every file that it lists."""
        real = self.check(path)
        if real.is_file():
            self.check(Path(f"{path}.json"))  # a voice is read with its configuration
        if real.is_dir():
            self._check_links(real, {real})
        if not holds_record(real):
            for listed in _listed(path):
                self.check(listed)

    def _check_links(self, folder: Path, seen: set[Path]) -> None:
        with os.scandir(folder) as items:
            onward = [Path(i.path) for i in items if i.is_symlink() or i.is_dir()]
        for real in map(self.check, onward):
            if real.is_dir() and real not in seen:
                seen.add(real)
                self._check_links(real, seen)


def _listed(source: Path) -> set[Path]:
    """What cannot be listed cannot be ingested either, and the stage will say why.

    An archive's members lie in the cache, but they come from the archive, which has been checked.
    """
    try:
        listing = survey_source(source, ChosenColumns())
    except SynthError:
        return set()
    beside = [file for entry in listing.entries if entry.annotations for file in entry.annotations.files()]
    paths = {entry.path for entry in (*listing.entries, *beside)}
    return {path for path in paths if not any(map(path.is_relative_to, listing.unpacked))}
