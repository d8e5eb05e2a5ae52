"""Writing a version of a dataset: begun, filled, and committed by the record that is written last."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.changes import describe_changes
from synth.data.dataset import ANCESTORS, Dataset, lineage_of
from synth.data.manifest import write_selection
from synth.data.mirror import TRANSFERS
from synth.data.parts import PLACE, Damaged, fetch_rows, opened_rows, pack_path, rows_path, verify_media
from synth.data.record import PENDING, RECORD, Record, holds_record, read_record
from synth.data.storage import Location, copy, is_copy
from synth.data.versions import latest_record, version_file
from synth.data.view import DatasetView
from synth.errors import SynthError
from synth.parallel import thread_map


def begin(folder: Location, record: Record) -> Record:
    """Note the job that is being written. The latest version stays readable meanwhile."""
    record.write(folder, PENDING if latest_record(folder) else RECORD)
    return record


def begun(folder: Location, job: str) -> Record | None:
    """The record that a run of this job left, finished or not."""
    records = (read_record(folder, name) for name in (PENDING, RECORD) if (folder / name).is_file())
    return next((record for record in records if record.job == job), None)


def commit(folder: Location, record: Record, inputs: Sequence[Dataset], job: str | None = None) -> None:
    """Make a completed record the next version. If its rows are the latest one's, it takes that number.

    Args:
        folder: Where its parts and packs are.
        record: As `synth.data.manifest` completes it.
        inputs: The datasets that the stage read.
        job: The job that was begun, if it is not the record's.
    """
    adopt(folder, inputs)
    if not begun(folder, job or record.job):
        raise SynthError(f"Another run has taken over {folder}. Wait for it to end, and try again.")
    latest = latest_record(folder)
    record.homes = [*dict.fromkeys([*(latest.homes if latest else ()), str(folder.absolute())])]
    if latest and latest.fingerprint == record.fingerprint:
        record.version, record.created, record.changes = latest.version, latest.created, latest.changes
    else:
        record.version = latest.version + 1 if latest else 1
        record.created = datetime.now(UTC).isoformat(timespec="microseconds")
        record.changes = _changes(folder, latest, record) if latest else ""
        if latest:
            latest.write(folder, version_file(latest.version))
    record.write(folder)
    (folder / PENDING).unlink(missing_ok=True)


def _changes(folder: Location, old: Record, new: Record) -> str:
    try:
        return describe_changes(Dataset(folder, record=old), Dataset(folder, record=new))
    except Damaged:
        return "the version before is damaged"


def publish(dataset: Dataset, folder: Location, record: Record, job: str) -> None:
    """Commit a dataset that was made elsewhere, under this record, as the folder's next version."""
    link_files(dataset, folder, folder)
    commit(folder, record, dataset.inputs, job)


def adopt(folder: Location, inputs: Iterable[Dataset]) -> None:
    """Link datasets and their ancestors into a folder, so that it needs nothing outside itself.

    Equal datasets may be stored differently. One that is there already stays, since it may have readers.
    """
    for ancestor in lineage_of(inputs):
        place, record = folder / ANCESTORS / ancestor.fingerprint, ancestor.record.model_copy()
        held = _record_in(place)
        if (
            held
            and held.parts != record.parts
            and all(_is_whole(place, folder, *p) for p in held.parts.items())
        ):
            continue
        if isinstance(ancestor, DatasetView):
            write_selection(record, place, ancestor.stored_rows, [ancestor.source.rows], record.job)
            record.fingerprint = ancestor.fingerprint
        else:
            link_files(ancestor, place, folder)
        record.forgotten = sorted({*record.forgotten, *(held.forgotten if held else ())})
        if record != held:
            record.write(place)


def _record_in(place: Location) -> Record | None:
    try:
        return read_record(place) if holds_record(place) else None
    except SynthError:
        return None


def link_files(dataset: Dataset, folder: Location, home: Location) -> None:
    """A copy that differs from the dataset's own file is replaced only once the dataset has proved whole."""
    files = {rows_path(dataset.path, part): rows_path(folder, part) for part in dataset.record.parts}
    files |= {pack_path(dataset.home, pack): pack_path(home, pack) for pack in dataset.packs}
    copied = thread_map(lambda pair: is_copy(*pair), files.items(), TRANSFERS)
    files = {source: target for (source, target), done in zip(files.items(), copied, strict=True) if not done}
    doubts = thread_map(lambda pair: pair[1].exists() or not pair[0].exists(), files.items(), TRANSFERS)
    if any(doubts):
        for batch in dataset.stored_rows.batches(PLACE):
            verify_media(dataset.home, batch)
    copy_all(files.items())


def copy_all(files: Iterable[tuple[Location, Location]]) -> None:
    for _ in thread_map(lambda pair: copy(*pair), files, TRANSFERS, on_stop=lambda: None):
        pass


def is_whole(folder: Location, part: str, sha256: str | None, check_media: bool) -> bool:
    """Whether a part is there and undamaged. A store checks its own files, so its media is not fetched."""
    return _is_whole(folder, folder, part, sha256, check_media and isinstance(folder, Path))


def _is_whole(folder: Location, home: Location, part: str, sha256: str | None, media: bool = False) -> bool:
    try:
        with opened_rows(fetch_rows(folder, part, sha256)[0]) as file:
            for batch in file.iter_batches(columns=[*PLACE] if sha256 else None):
                rows = pa.Table.from_batches([batch])
                packs = pc.unique(rows["pack"]).drop_null().to_pylist() if "pack" in rows.column_names else []
                if not all(pack_path(home, pack).exists() for pack in packs):
                    return False
                if media and packs:
                    verify_media(home, rows)
    except Damaged:
        return False
    return True
