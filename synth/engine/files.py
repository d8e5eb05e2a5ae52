"""Writing a result that is not a dataset: a report, a model or an export. Other programs read these."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from synth import progress
from synth.data.cache_entries import files_below
from synth.data.checksums import note_checksums
from synth.data.garbage import delete, files_in
from synth.data.record import UNFINISHED
from synth.data.results import move_result, note_result
from synth.data.storage import DRAFT, Location, draft_in, write_whole
from synth.data.versions import NUMBERED
from synth.engine.claim import LOCK, claim
from synth.engine.output import copy_all
from synth.engine.stage import Stage
from synth.formats.files import EXPORT_MARK

MAKER = ".made-by"
"""Holds the name of the command."""
log = logging.getLogger(__name__)


def write_files(
    out: Location, stage: Stage, mark: str, is_done: Callable[[], bool], fill: Callable[[Path], None]
) -> None:
    """Write the files. An earlier result of the same command is moved, whole, to `OUT@N` once they are made.

    Args:
        out: The folder. A new local one appears whole. Any other is marked unfinished until it is.
        stage: Its job names the result. A folder that holds anything but its command's result is refused.
        mark: The name of the file that holds the job, and that is written last.
        is_done: Whether the folder, which this job has finished, may stay as it is.
        fill: Writes the files into an empty local folder.
    """
    job = stage.job()

    def is_finished() -> bool:
        return _text(out / mark) == job and not (out / UNFINISHED).exists() and is_done()

    def is_outdated() -> bool:
        maker = _text(out / MAKER) or ("export" if (out / EXPORT_MARK).is_file() else None)  # as 0.2 wrote it
        return maker == stage.name and job not in (_text(out / mark), _text(out / UNFINISHED))

    def is_ours(folder: Location) -> bool:
        return job in (_text(folder / mark), _text(folder / UNFINISHED)) or is_outdated()

    if is_finished():
        log.debug("%s already holds this result", out)
        return
    is_new = isinstance(out, Path) and (not out.exists() or (is_outdated() and _can_move(out)))
    staging = out.parent / f"{DRAFT}{out.name}" if is_new else out
    with ExitStack() as afterwards, claim(staging, is_ours):
        if is_new:
            afterwards.callback(_remove_staging, Path(str(staging)))
        if is_finished():  # another run has just finished it
            return
        with _draft_folder(staging) as draft:
            fill(draft)
            note_checksums(draft)
            write_whole(draft / MAKER, stage.name.encode())
            write_whole(draft / mark, job.encode())
            if is_outdated():
                _set_aside(out, stage.name, whole=is_new)
            if is_new:
                draft.rename(str(out))
            else:
                _move_in(draft, out, job)
    note_result(out, stage.name, stage.inputs())


def earlier_results(out: Location) -> dict[int, Location]:
    """The folders `OUT@N`, by number."""
    names = (NUMBERED.fullmatch(item.name) for item in out.parent.iterdir())
    numbers = sorted(int(found["number"]) for found in names if found and found["name"] == out.name)
    return {number: out.parent / f"{out.name}@{number}" for number in numbers}


def is_result(folder: Location) -> bool:
    return (folder / MAKER).is_file() or (folder / EXPORT_MARK).is_file()


def _text(file: Location) -> str | None:
    return file.read_bytes().decode(errors="replace") if file.is_file() else None


def _can_move(folder: Path) -> bool:
    return not (folder.is_symlink() or os.path.ismount(folder) or Path.cwd().is_relative_to(folder.resolve()))


def _set_aside(out: Location, maker: str, whole: bool) -> None:
    """Whatever the user has added or changed goes along."""
    out = out.absolute()
    place = out.parent / f"{out.name}@{max(earlier_results(out), default=0) + 1}"
    move_result(out, place)
    if whole:
        Path(str(out)).rename(str(place))
    else:
        names = (Path(str(file)[len(str(out)) + 1 :]).as_posix() for file in files_in(out))
        moved = [name for name in names if name != LOCK and not name.startswith(DRAFT)]
        copy_all((out / name, place / name) for name in moved)
        write_whole(out / MAKER, maker.encode())
        write_whole(out / UNFINISHED, b"")
        delete((out / name for name in moved if name != MAKER), out)
    progress.say(f"The earlier result is now {place}.")


def _remove_staging(folder: Path) -> None:
    """Only once its lock is let go, since Windows deletes no open file."""
    with suppress(OSError):
        (folder / LOCK).unlink(missing_ok=True)
        folder.rmdir()


@contextmanager
def _draft_folder(staging: Location) -> Iterator[Path]:
    draft = staging / f"{DRAFT}files" if isinstance(staging, Path) else draft_in(staging)
    shutil.rmtree(draft, ignore_errors=True)  # what a killed run left
    draft.mkdir()
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _move_in(draft: Path, out: Location, job: str) -> None:
    write_whole(out / UNFINISHED, job.encode())
    if isinstance(out, Path):
        for item in [*draft.iterdir()]:
            if item.is_dir():
                shutil.rmtree(out / item.name, ignore_errors=True)
            item.replace(out / item.name)
    else:
        copy_all((file, out / file.relative_to(draft).as_posix()) for file in files_below(draft))
    (out / UNFINISHED).unlink()
