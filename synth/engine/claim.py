"""Holding an output folder: it must be vacant or the same command's, and no other run may be writing it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from synth.data.dataset import ANCESTORS
from synth.data.garbage import WORK, files_in
from synth.data.record import Record, holds_record, read_record
from synth.data.storage import DRAFT, Location
from synth.data.versions import VERSIONS, split_version
from synth.engine.stage import Run
from synth.errors import SynthError

LOCK = ".lock"
WRITTEN_IN = ("", "rows/", "media/", f"{VERSIONS}/", f"{ANCESTORS}/*/", f"{ANCESTORS}/*/rows/")
log = logging.getLogger(__name__)


@contextmanager
def claimed(run: Run, command: str, is_recipe: bool = False) -> Iterator[Record | None]:
    """Hold `--out` for a dataset of this command, and yield the record of its latest version, if any."""
    folder = run.folder

    def begin() -> Record | None:
        if split_version(folder)[1] is not None:
            raise SynthError(
                f"{folder} names a version, and versions never change. Leave the @N out of --out."
            )
        stack.enter_context(claim(folder, holds_record))
        record = read_record(folder) if holds_record(folder) else None
        ours = f"{'the recipe ' * is_recipe}'{command}'"
        theirs = record and f"{'the recipe ' * bool(record.recipe)}'{record.command}'"
        if record and theirs != ours and (record.fingerprint or _holds_rows(folder)):
            raise SynthError(
                f"{folder} holds a dataset made by {theirs}, and not by {ours}. "
                "Choose another --out, or delete that folder."
            )
        return record if record and record.fingerprint else None

    with ExitStack() as stack:
        yield run.processes.on_main(begin)


def _holds_rows(folder: Location) -> bool:
    return any(file.suffix == ".parquet" for file in files_in(folder))


@contextmanager
def claim(folder: Location, is_ours: Callable[[Location], bool]) -> Iterator[None]:
    if not is_vacant(folder) and not is_ours(folder):
        raise SynthError(f"{folder} already holds other files. Choose a new or empty folder for --out.")
    with locked(folder):
        log.debug("Claimed %s", folder)
        yield


def is_vacant(folder: Location) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return all(item.name in (LOCK, ".DS_Store") or item.name.startswith(DRAFT) for item in folder.iterdir())


@contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Keep other runs out of a local folder, and clear the drafts that a killed one left.

    The system lets go when this process dies. An object store has no locks: there, `commit` checks that the
    folder is still this job's.
    """
    with ExitStack() as stack:
        if isinstance(folder, Path):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / LOCK, blocking=False))
            except Timeout:
                raise SynthError(f"Another run is writing {folder}. Wait for it to end.") from None
            for draft in (draft for place in WRITTEN_IN for draft in folder.glob(f"{place}{DRAFT}*")):
                if draft.is_file():
                    draft.unlink()
        yield


@contextmanager
def locked_with_updates(folder: Location) -> Iterator[None]:
    """For deleting from a dataset. An update holds its working folder, and the dataset only at the end."""
    with locked(folder), locked(folder / WORK) if (folder / WORK).exists() else nullcontext():
        yield
