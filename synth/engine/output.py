"""An output folder's life: claimed, filled with parts, finished."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock, Timeout

from synth.data.dataset import ANCESTORS, Dataset
from synth.data.digest import digest, sha256
from synth.data.files import DRAFT, is_copy, link
from synth.data.leases import leased_fingerprints
from synth.data.parts import pack_path, read_all_media, read_rows, rows_path
from synth.data.record import Record, holds_record, read_record
from synth.engine.stage import Run
from synth.errors import SynthError

LOCK = ".lock"
WRITTEN_IN = ("", "rows/", "media/", f"{ANCESTORS}/*/", f"{ANCESTORS}/*/rows/")
CONTENT = ("id", "sha256", "label", "split", "group", "weight", "rejected")


def is_vacant(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return all(item.name in (LOCK, ".DS_Store") or item.name.startswith(DRAFT) for item in folder.iterdir())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder, and clear the drafts that a killed one left.

    The system lets go when this process dies.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / LOCK, blocking=False))
        except Timeout:
            raise SynthError(
                f"Another run is writing {folder}. Wait for it, or choose another --out."
            ) from None
        for place in WRITTEN_IN:
            for draft in filter(Path.is_file, folder.glob(f"{place}{DRAFT}*")):
                draft.unlink()
        yield


def occupied(folder: Path) -> SynthError:
    return SynthError(f"{folder} already holds other files. Choose a new or empty folder for --out.")


def bears_mark(mark: Path, job: str) -> bool:
    """Whether this job wrote the folder, for results that have no record."""
    return mark.is_file() and mark.read_bytes() == job.encode()


@contextmanager
def claimed(run: Run, job: str) -> Iterator[Record | None]:
    """Hold `--out` for this job, and yield the record that an earlier run of the job left there."""
    folder = run.folder

    def claim() -> Record | None:
        if not is_vacant(folder) and not holds_record(folder):
            raise occupied(folder)
        stack.enter_context(locked(folder))
        earlier = read_record(folder) if holds_record(folder) else None
        if earlier and (earlier.recipe or {}).get("job", earlier.job) != job:
            if not earlier.fingerprint and not any(folder.rglob("*.parquet")):
                return None  # a run that failed before it made anything
            maker = earlier.recipe["name"] if earlier.recipe else earlier.stage
            raise SynthError(
                f"{folder} holds a dataset made by '{maker}' with other options or inputs. "
                "Choose another --out, or delete that folder."
            )
        return earlier

    with ExitStack() as stack:
        yield run.processes.on_main(claim)


def missing_parts(folder: Path, parts: Iterable[str], check_media: bool) -> list[str]:
    """The parts that are not written yet, or are damaged."""
    hashes = read_record(folder).parts

    def is_whole(part: str) -> bool:
        try:
            rows = read_rows(folder, part, hashes.get(part))
            if check_media:
                _check_media(folder, rows)
        except SynthError:
            return False
        return all(pack_path(folder, pack).exists() for pack in _packs(rows))

    return [part for part in parts if not is_whole(part)]


def _check_media(folder: Path, rows: pa.Table) -> None:
    for _ in read_all_media(folder, rows):
        pass


def _packs(rows: pa.Table) -> set[str]:
    return set(pc.unique(rows["pack"]).drop_null().to_pylist())


def link_files(dataset: Dataset, folder: Path, home: Path) -> None:
    """A copy that differs from the dataset's own file is replaced only once the dataset has proved whole."""
    files = {rows_path(dataset.path, part): rows_path(folder, part) for part in dataset.record.parts}
    files |= {pack_path(dataset.home, pack): pack_path(home, pack) for pack in dataset.record.packs}
    files = {source: target for source, target in files.items() if not is_copy(source, target)}
    if any(target.exists() or not source.exists() for source, target in files.items()):
        _check_media(dataset.home, dataset.all_rows)
    for source, target in files.items():
        link(source, target)


def adopt(folder: Path, ancestors: Iterable[Dataset]) -> None:
    """Link datasets into a folder, so that it needs nothing outside itself."""
    for ancestor in {dataset.fingerprint: dataset for dataset in ancestors}.values():
        place = folder / ANCESTORS / ancestor.fingerprint
        link_files(ancestor, place, folder)
        ancestor.record.write(place)


def finish(
    folder: Path, record: Record, parts: Sequence[str], inputs: Sequence[Dataset], identity: str
) -> None:
    """Count and hash the parts. Writing the record is what makes the dataset readable."""
    adopt(folder, (member for dataset in inputs for member in dataset.lineage))
    content, packs, kept, total = hashlib.sha256(), set(), 0, 0
    for part in parts:
        rows = read_rows(folder, part)
        for column in CONTENT:
            content.update(_joined(rows[column]))
        packs |= _packs(rows)
        kept, total = kept + rows["rejected"].null_count, total + len(rows)
    record.parts = {part: sha256(rows_path(folder, part).read_bytes()) for part in parts}
    record.packs = [] if record.kind == "selector" else sorted(packs)
    record.rows, record.rejected = kept, total - kept
    record.fingerprint = digest(identity, content.hexdigest())
    record.write(folder)


def _joined(column: pa.ChunkedArray) -> pa.Buffer:
    text = pc.cast(column, "large_string").fill_null("").combine_chunks()
    one_list = pa.LargeListArray.from_arrays([0, len(text)], text)
    return pc.binary_join(one_list, pa.scalar("\0", "large_string"))[0].as_buffer()


def remove_unused(dataset: Dataset) -> None:
    """Delete the parts and packs that a finished dataset's record does not reach, unless they are in use."""
    if leased_fingerprints(dataset.path) - {dataset.fingerprint}:
        return
    used = {rows_path(dataset.path, part) for part in dataset.record.parts}
    used |= {pack_path(dataset.path, pack) for member in dataset.lineage for pack in member.record.packs}
    for path in {*dataset.path.glob("rows/*.parquet"), *dataset.path.glob("media/*.pack")} - used:
        path.unlink()
