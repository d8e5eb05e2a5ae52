"""An output folder's life: claimed, filled, and committed by the file that is written last."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock, Timeout

from synth.data.cache import discard
from synth.data.checksums import note_checksums
from synth.data.dataset import ANCESTORS, Dataset
from synth.data.digest import digest
from synth.data.leases import leased_fingerprints
from synth.data.mirror import TRANSFERS
from synth.data.parts import PLACE, Damaged, fetch_rows, opened_rows, pack_path, read_all_media, rows_path
from synth.data.record import UNFINISHED, Record, holds_record, read_record
from synth.data.storage import DRAFT, Location, copy, draft_in, is_copy, write_whole
from synth.engine.stage import Run
from synth.errors import SynthError
from synth.parallel import thread_map

LOCK = ".lock"
WRITTEN_IN = ("", "rows/", "media/", f"{ANCESTORS}/*/", f"{ANCESTORS}/*/rows/")
CONTENT = ("id", "sha256", "label", "split", "group", "weight", "rejected")
log = logging.getLogger(__name__)


@contextmanager
def claimed(run: Run, job: str) -> Iterator[Record | None]:
    """Hold `--out` for the job of a dataset, and yield the record that an earlier run of it left there."""
    folder = run.folder

    def claim() -> Record | None:
        stack.enter_context(_claim(folder, holds_record))
        earlier = read_record(folder) if holds_record(folder) else None
        if earlier and (earlier.recipe or {}).get("job", earlier.job) != job:
            if not earlier.fingerprint and not _holds_rows(folder):
                return None  # a run that failed before it made anything
            maker = earlier.recipe["name"] if earlier.recipe else earlier.stage
            raise SynthError(
                f"{folder} holds a dataset made by '{maker}' with other options or inputs. "
                "Choose another --out, or delete that folder."
            )
        return earlier

    with ExitStack() as stack:
        yield run.processes.on_main(claim)


def write_files(
    out: Location, job: str, mark: str, is_done: Callable[[], bool], fill: Callable[[Path], None]
) -> None:
    """Write a result that is not a dataset: a report, a model or an export.

    Args:
        out: The folder. A new local one appears whole. Any other is marked unfinished until it is.
        job: Names the result. A folder that holds anything else is refused.
        mark: The name of the file that holds the job, and that is written last.
        is_done: Whether the folder, which this job has finished, may stay as it is.
        fill: Writes the files into an empty local folder.
    """

    def bears(folder: Location, name: str) -> bool:
        return (folder / name).is_file() and (folder / name).read_bytes() == job.encode()

    def is_finished() -> bool:
        return bears(out, mark) and not (out / UNFINISHED).exists() and is_done()

    if is_finished():
        log.debug("%s already holds this result", out)
        return
    is_new = isinstance(out, Path) and not out.exists()
    workshop = out.parent / f"{DRAFT}{out.name}" if is_new else out
    with ExitStack() as afterwards, _claim(workshop, lambda at: bears(at, mark) or bears(at, UNFINISHED)):
        if is_new:
            afterwards.callback(_remove_workshop, Path(str(workshop)))
        if is_finished():  # another run has just finished it
            return
        with _draft_folder(workshop) as draft:
            fill(draft)
            note_checksums(draft)
            write_whole(draft / mark, job.encode())
            if is_new:
                draft.rename(str(out))
            else:
                _move_in(draft, out, job)


def _remove_workshop(folder: Path) -> None:
    """Only once its lock is let go, since Windows deletes no open file."""
    with suppress(OSError):
        (folder / LOCK).unlink(missing_ok=True)
        folder.rmdir()


def _holds_rows(folder: Location) -> bool:
    if isinstance(folder, Path):
        return any(folder.rglob("*.parquet"))
    return any(name.endswith(".parquet") for name in folder.versions())


@contextmanager
def _claim(folder: Location, is_ours: Callable[[Location], bool]) -> Iterator[None]:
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

    The system lets go when this process dies. An object store has no locks: there, `finish` checks that the
    folder is still this job's.
    """
    with ExitStack() as stack:
        if isinstance(folder, Path):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / LOCK, blocking=False))
            except Timeout:
                message = f"Another run is writing {folder}. Wait for it, or choose another --out."
                raise SynthError(message) from None
            for draft in (draft for place in WRITTEN_IN for draft in folder.glob(f"{place}{DRAFT}*")):
                if draft.is_file():
                    draft.unlink()
        yield


@contextmanager
def _draft_folder(workshop: Location) -> Iterator[Path]:
    draft = workshop / f"{DRAFT}files" if isinstance(workshop, Path) else draft_in(workshop)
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
        files = (Path(folder, name) for folder, _, names in os.walk(draft) for name in names)
        _copy_all((file, out / file.relative_to(draft).as_posix()) for file in files)
    (out / UNFINISHED).unlink()


def _copy_all(files: Iterable[tuple[Location, Location]]) -> None:
    for _ in thread_map(lambda pair: copy(*pair), files, TRANSFERS, on_stop=lambda: None):
        pass


def is_whole(folder: Location, part: str, sha256: str | None, check_media: bool) -> bool:
    """Whether a part is there and undamaged. A store checks its own files, so its media is not fetched."""
    try:
        with opened_rows(fetch_rows(folder, part, sha256)[0]) as file:
            for batch in file.iter_batches(columns=[*PLACE] if sha256 else None):
                rows = pa.Table.from_batches([batch])
                if not all(pack_path(folder, pack).exists() for pack in _packs(rows)):
                    return False
                if check_media and isinstance(folder, Path):
                    _check_media(folder, rows)
    except Damaged:
        return False
    return True


def _check_media(folder: Location, rows: pa.Table) -> None:
    for _ in read_all_media(folder, rows.filter(rows["pack"].is_valid())):
        pass


def _packs(rows: pa.Table) -> set[str]:
    return set(pc.unique(rows["pack"]).drop_null().to_pylist())


def link_files(dataset: Dataset, folder: Location, home: Location) -> None:
    """A copy that differs from the dataset's own file is replaced only once the dataset has proved whole."""
    files = {rows_path(dataset.path, part): rows_path(folder, part) for part in dataset.record.parts}
    files |= {pack_path(dataset.home, pack): pack_path(home, pack) for pack in dataset.record.packs}
    copied = thread_map(lambda pair: is_copy(*pair), files.items(), TRANSFERS)
    files = {source: target for (source, target), done in zip(files.items(), copied, strict=True) if not done}
    doubts = thread_map(lambda pair: pair[1].exists() or not pair[0].exists(), files.items(), TRANSFERS)
    if any(doubts):
        for batch in dataset.stored_rows.batches(PLACE):
            _check_media(dataset.home, batch)
    _copy_all(files.items())


def adopt(folder: Location, ancestors: Iterable[Dataset]) -> None:
    """Link datasets into a folder, so that it needs nothing outside itself."""
    for ancestor in {dataset.fingerprint: dataset for dataset in ancestors}.values():
        place = folder / ANCESTORS / ancestor.fingerprint
        link_files(ancestor, place, folder)
        ancestor.record.write(place)


def hashed_parts(folder: Location, parts: Iterable[str]) -> dict[str, str]:
    """Each part's name and the SHA-256 of its rows, as a record lists them."""
    return dict(thread_map(lambda part: (part, fetch_rows(folder, part)[1]), parts, TRANSFERS))


def finish(
    folder: Location, record: Record, parts: Mapping[str, str], inputs: Sequence[Dataset], identity: str
) -> None:
    """Count and hash the rows. The record is the manifest: writing it is what makes the dataset readable.

    Args:
        folder: Where the parts are.
        record: The unfinished record, which is filled in.
        parts: As `hashed_parts` gives them, in row order.
        inputs: The datasets that the stage read.
        identity: What the fingerprint depends on beside the rows.
    """
    adopt(folder, (member for dataset in inputs for member in dataset.lineage))

    def read(part: tuple[str, str]) -> pa.Table:
        with opened_rows(fetch_rows(folder, *part)[0]) as file:
            return file.read([*CONTENT, "pack"], use_threads=False)

    content, packs, kept, total = hashlib.sha256(), set(), 0, 0
    for rows in thread_map(read, parts.items(), workers=1):
        for column in CONTENT:
            content.update(_joined(rows[column]))
        packs |= _packs(rows)
        kept, total = kept + rows["rejected"].null_count, total + len(rows)
    record.parts = dict(parts)
    record.packs = [] if record.kind == "selector" else sorted(packs)
    record.rows, record.rejected = kept, total - kept
    record.fingerprint = digest(identity, content.hexdigest())
    if read_record(folder).job != record.job:
        raise SynthError(f"Another run has taken over {folder}. Choose another --out.")
    record.write(folder)


def _joined(column: pa.ChunkedArray) -> pa.Buffer:
    text = pc.cast(column, "large_string").fill_null("").combine_chunks()
    one_list = pa.LargeListArray.from_arrays([0, len(text)], text)
    return pc.binary_join(one_list, pa.scalar("\0", "large_string"))[0].as_buffer()


def remove_unused(dataset: Dataset) -> None:
    """Delete the parts and packs that a finished dataset's record does not reach, unless they are in use.

    Nothing is deleted from a store, where readers on other machines cannot be seen.
    """
    folder = dataset.path
    if not isinstance(folder, Path) or leased_fingerprints(folder) - {dataset.fingerprint}:
        return
    used = {rows_path(folder, part) for part in dataset.record.parts}
    used |= {pack_path(folder, pack) for member in dataset.lineage for pack in member.record.packs}
    for path in {*folder.glob("rows/*.parquet"), *folder.glob("media/*.pack")} - used:
        discard(path)
