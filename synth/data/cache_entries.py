"""The cache as entries, `KIND/NAME`, that are evicted whole: when their source is gone, or to keep a size."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pydantic import ByteSize, TypeAdapter, ValidationError

from synth.data.leases import PROCESSES, Leases, lease, scratch_folder
from synth.data.record import RECORD, read_record
from synth.data.storage import DRAFT, Location, cache_folder, cache_root
from synth.errors import SynthError

LIMIT, USUAL_LIMIT = "SYNTH_CACHE_LIMIT", "50GB"
DATASET = "dataset"
"""The folder of a dataset within its entry."""
USES = "uses"
"""Holds a note for each entry, whose time is that of the last use."""
KINDS = (
    "answers", "banks", "converted", "downloads", "embeddings", "files", "fingerprints", "generated",
    "hashes", "ingested", "likeness", "measures", "mirrors", "pairs", "responses", "scores", "sketches",
    "unpacked",
)  # fmt: skip
"""Only these folders are ever deleted from, whatever else the user keeps under `$SYNTH_CACHE`."""
DRAFT_SECONDS = 24 * 3600
NOT_LEASED = object()
"""The owner of an entry that is read in one go."""


def cache_entry(kind: str, name: str, owner: object = None, source: Location | None = None) -> Path:
    """The path of an entry, which counts as used now. It may be a file or a folder, and is not created.

    Args:
        kind: One of `KINDS`.
        name: Unique within the kind.
        owner: The entry is in use while this object lives. By default, while the process does.
        source: The user's file or folder that the entry is a copy of.
    """
    assert kind in KINDS
    path = cache_folder(kind) / name
    with suppress(OSError), _eviction_lock():
        if owner is not NOT_LEASED:
            lease(path, owner)
        note = {"source": str(source.absolute())} if isinstance(source, Path) else {}
        _note_of(path).write_text(json.dumps(note), "utf-8")
    return path


def cache_limit() -> int:
    written = os.environ.get(LIMIT) or USUAL_LIMIT
    try:
        return int(TypeAdapter(ByteSize).validate_python(written))
    except ValidationError:
        raise SynthError(f"{LIMIT} must be a size, such as 20GB, not '{written}'.") from None


@dataclass(frozen=True)
class CacheEntry:
    path: Path
    used: float
    size: int
    source: Path | None

    @property
    def kind(self) -> str:
        return self.path.parent.name

    def is_in_use(self, leases: Leases) -> bool:
        return bool(leases.on(self.path) or leases.on(self.path / DATASET))


def cache_entries() -> list[CacheEntry]:
    """The one that was used longest ago comes first."""
    found, leases = [], Leases()
    for path in (path for kind in KINDS for path in cache_root().glob(f"{kind}/[!.]*")):
        with suppress(FileNotFoundError):
            found += [_described(path, leases)] if path.suffix != ".lock" else []
    return sorted(found, key=lambda entry: entry.used)


def _described(path: Path, leases: Leases) -> CacheEntry:
    """Its size is remembered until it is used again."""
    file = _note_of(path)
    try:
        note, used = json.loads(file.read_bytes()), file.stat().st_mtime
    except (FileNotFoundError, ValueError):
        note, used = {}, path.stat().st_mtime
        for record in path.glob(f"*/{RECORD}") if path.parent.name == "ingested" else ():  # as 0.2 left it
            with suppress(SynthError):
                note["source"] = read_record(record.parent).options["from"]
    if "size" not in note:
        note["size"] = sum(sizes_below(path).values())
        if not leases.on(path):
            file.write_text(json.dumps(note), "utf-8")
            os.utime(file, (used, used))
    return CacheEntry(path, used, note["size"], Path(note["source"]) if "source" in note else None)


def sizes_below(path: Path) -> dict[tuple[int, int], int]:
    """The size of a file, or of each file in a folder, by its device and inode."""
    sizes = {}
    for file in files_below(path):
        with suppress(FileNotFoundError):
            status = file.lstat()
            sizes[status.st_dev, status.st_ino] = status.st_size
    return sizes


def files_below(path: Path) -> Iterator[Path]:
    yield from [path] * path.is_file()
    yield from (Path(folder, name) for folder, _, names in os.walk(path) for name in names)


def evict(entries: Iterable[CacheEntry], even_in_use: bool = False) -> list[CacheEntry]:
    """Delete those of the entries that are not in use, and say which they were."""
    evicted, bin_ = list[CacheEntry](), scratch_folder() / uuid.uuid4().hex
    bin_.mkdir()
    with _eviction_lock():
        leases = Leases()
        for entry in (entry for entry in entries if even_in_use or not entry.is_in_use(leases)):
            with suppress(OSError):  # Windows moves no file that is open
                entry.path.rename(bin_ / str(len(evicted)))
                evicted.append(entry)
                _note_of(entry.path).unlink(missing_ok=True)
                entry.path.with_suffix(".lock").unlink(missing_ok=True)
    shutil.rmtree(bin_, ignore_errors=True)
    return evicted


def trim_cache() -> None:
    """Evict copies of files that are gone, and then what was used longest ago, down to the limit."""
    with suppress(OSError):
        leases, entries = Leases(), cache_entries()
        excess = sum(entry.size for entry in entries) - cache_limit()
        idle = [entry for entry in entries if not entry.is_in_use(leases)]
        unwanted = [entry for entry in idle if entry.source and not entry.source.exists()]
        excess -= sum(entry.size for entry in unwanted)
        for entry in idle:
            if excess > 0 and entry not in unwanted:
                unwanted.append(entry)
                excess -= entry.size
        if unwanted:
            evict(unwanted)
        for draft in cache_root().glob(f"*/{DRAFT}*"):
            if draft.parent.name != PROCESSES and draft.stat().st_mtime < time.time() - DRAFT_SECONDS:
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def _note_of(entry: Path) -> Path:
    return cache_folder(USES) / f"{entry.parent.name}-{entry.name}"


def _eviction_lock() -> FileLock:
    """Nothing is leased between an eviction's look at the leases and its deleting."""
    return FileLock(cache_folder(USES) / ".lock")
