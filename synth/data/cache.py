"""The disk cache: results that took long to compute, in files that are checked and memory-mapped.

An entry is written whole and ends with its CRC-32, so any number of runs may share the cache. A damaged
entry counts as missing.
"""

import hashlib
import json
import logging
import mmap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
from filelock import FileLock
from numpy.typing import ArrayLike

from synth.data.cache_entries import NOT_LEASED, cache_entry
from synth.data.checksums import file_crc
from synth.data.columns import Array
from synth.data.digest import digest
from synth.data.leases import lease
from synth.data.storage import whole_file

CRC_BYTES = LENGTH_BYTES = 4
SEALED_CRC = 0x2144DF1C
"""The CRC-32 of any bytes that end with the CRC-32 of the rest."""
ALIGNMENT = 64
Arrays = Iterable[ArrayLike | Iterator[Array]]
"""An iterator stands for one array, given as at least one block of rows, and is written as it comes."""
log = logging.getLogger(__name__)


class ProcessGroup(Protocol):
    count: int

    def on_main(self, work: Callable[[], Any]) -> Any: ...


@contextmanager
def write_entry(path: Path) -> Iterator[BinaryIO]:
    """Open an entry for writing. It appears, with its checksum, when the block ends."""
    written = False
    try:
        with whole_file(path) as file:
            yield file
            file.flush()
            file.write((file_crc(Path(file.name)) or 0).to_bytes(CRC_BYTES, "little"))
            written = True
    except PermissionError:
        if not (written and is_intact(path)):  # Windows does not replace an entry that a reader has mapped
            raise


def is_intact(path: Path) -> bool:
    """Whether an entry exists and matches its checksum."""
    return file_crc(path) == SEALED_CRC


def read_entry(path: Path) -> memoryview | None:
    """An entry's bytes, mapped copy-on-write, or None if it is missing or damaged."""
    if not is_intact(path):
        log.debug("Cache miss: %s", path)
        return None
    log.debug("Reading from the cache: %s", path)
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))[:-CRC_BYTES]


def discard(path: Path) -> None:
    """Delete a file if that is possible. Windows deletes none that is open or mapped."""
    with suppress(OSError):
        path.unlink()


def write_arrays(path: Path, arrays: Arrays) -> None:
    """The entry holds the arrays end to end, then their layout as JSON, then the length of that JSON."""
    layout = []
    with write_entry(path) as file:
        for array in arrays:
            file.write(bytes(-file.tell() % ALIGNMENT))
            offset, rows = file.tell(), 0
            for block in array if isinstance(array, Iterator) else [np.asarray(array)]:
                file.write(block.ravel().view(np.uint8).data)
                rows += len(block) if block.ndim else 0
            shape = [rows, *block.shape[1:]] if block.ndim else []
            layout.append((shape, block.dtype.str, offset))
        footer = json.dumps(layout).encode()
        file.write(footer + len(footer).to_bytes(LENGTH_BYTES, "little"))


def read_arrays(path: Path) -> list[Array] | None:
    """What `write_arrays` wrote. Processes that read one entry share its memory."""
    if (data := read_entry(path)) is None:
        return None
    length = int.from_bytes(data[-LENGTH_BYTES:], "little")
    layout = json.loads(bytes(data[-LENGTH_BYTES - length : -LENGTH_BYTES]))
    return [np.ndarray(shape, dtype, data, offset) for shape, dtype, offset in layout]


def disk_cache(
    place: str, key: str, compute: Callable[[], Arrays], processes: ProcessGroup | None = None
) -> list[Array]:
    """The arrays that are cached under a key. They are computed and stored if they are not there.

    Args:
        place: The kind of entry.
        key: A digest of everything that the arrays depend on.
        compute: Makes the arrays. Runs that share a cache wait for the first one that calls it.
        processes: Give it if `compute` must run in all of them together. The main process's cache then
            decides for all, and the arrays are copied to each.
    """
    path = cache_entry(place, f"{key}.arrays", NOT_LEASED)
    if processes and processes.count > 1:
        arrays: list[Array] | None = processes.on_main(lambda: read_arrays(path))
        if arrays is None:
            arrays = computed = [*map(np.asarray, compute())]
            processes.on_main(lambda: write_arrays(path, computed))
        return arrays
    with FileLock(path.with_suffix(".lock")):
        while (arrays := read_arrays(path)) is None:
            write_arrays(path, compute())
    lease(path, arrays[0])
    return arrays


def key_of(*arrays: Array) -> str:
    """A cache key for the contents of these arrays."""
    return digest([hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in arrays])
