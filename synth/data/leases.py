"""Leases on what is being read, so that no other command deletes it meanwhile.

Each process has a folder in the cache for its leases and temporary files, which it locks while it lives.
"""

import atexit
import os
import shutil
import threading
import uuid
import weakref
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from synth.data.digest import digest
from synth.data.storage import Location, cache_folder, cache_root

PROCESSES = "processes"
_own: dict[tuple[int, Path], tuple[Path, FileLock]] = {}
_starting = threading.Lock()


def scratch_folder() -> Path:
    """For temporary files. The system's own folder is often in memory, and keeps what a killed run left."""
    with _starting:
        key = os.getpid(), cache_root()
        if key not in _own or not _own[key][0].is_dir():
            folder = cache_folder(PROCESSES) / uuid.uuid4().hex
            lock = FileLock(f"{folder}.lock", thread_local=False)
            lock.acquire()
            folder.mkdir()
            _own[key] = folder, lock
            atexit.register(_leave, folder, lock, os.getpid())
        return _own[key][0]


def lease(place: Location, owner: object = None, tag: str = "") -> None:
    """Mark a place as in use. Reading does not depend on a cache that takes the mark.

    Args:
        place: A file or folder.
        owner: The lease ends when this object does. By default, it ends with the process.
        tag: Says which version of the place is read.
    """
    with suppress(OSError):
        mark = scratch_folder() / f"{digest(place.resolve())}-{tag}-{id(owner)}.lease"
        mark.touch(exist_ok=False)
        if owner is not None:
            weakref.finalize(owner, remove_own, mark, os.getpid())


class Leases:
    """Those of every process that lives now. What dead ones left is deleted.

    Args:
        own: Whether this process's count too.
    """

    def __init__(self, own: bool = True) -> None:
        self._tags: dict[str, set[str]] = defaultdict(set)
        for folder in cache_root().glob(f"{PROCESSES}/*/"):
            lock = FileLock(f"{folder}.lock", blocking=False)
            try:
                lock.acquire()
                _leave(folder, lock, os.getpid())
            except Timeout:
                for mark in folder.glob("*.lease") if own or folder != scratch_folder() else ():
                    place, tag, _ = mark.name.split("-")
                    self._tags[place].add(tag)

    def on(self, place: Location) -> set[str]:
        """The tags of its leases."""
        return self._tags[digest(place.resolve())]


def remove_own(file: Path, process: int) -> None:
    """A forked worker inherits its parent's objects, and must leave their files alone."""
    if os.getpid() == process:
        with suppress(OSError):
            file.unlink()


def _leave(folder: Path, lock: FileLock, process: int) -> None:
    if os.getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        remove_own(Path(lock.lock_file), process)
