"""Leases on the datasets that are being read, so that no other command deletes their files meanwhile."""

import os
import uuid
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from synth.data.cache import discard
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.storage import Location, cache_folder

_leased: weakref.WeakSet[Dataset] = weakref.WeakSet()


def lease(dataset: Dataset) -> Dataset:
    """It lasts as long as the object, or the process. Reading does not depend on a cache that takes it."""
    if dataset not in _leased:
        with suppress(OSError):
            name = f"{_place(dataset.path)}-{dataset.fingerprint}-{uuid.uuid4().hex}"
            lock = FileLock(cache_folder("leases") / name, thread_local=False)
            lock.acquire()
            weakref.finalize(dataset, _release, lock, os.getpid())
            _leased.add(dataset)
    return dataset


def leased_fingerprints(folder: Path) -> set[str]:
    """What readers of this folder, in any process, opened it as."""
    found = set()
    for file in cache_folder("leases").glob(f"{_place(folder)}-*"):
        try:
            with FileLock(file, blocking=False):
                pass
            discard(file)
        except Timeout:
            found.add(file.name.split("-")[1])
    return found


def _place(folder: Location) -> str:
    return digest(folder.resolve())


def _release(lock: FileLock, owner: int) -> None:
    """A forked worker shares its parent's lock, and must leave it alone."""
    if os.getpid() == owner:
        lock.release()
        discard(Path(lock.lock_file))
