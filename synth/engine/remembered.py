"""Arrays that took long to compute, kept in the cache under a key."""

import hashlib
import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from synth.data.columns import Array
from synth.data.digest import digest, sha256
from synth.data.files import cache_folder, write_whole
from synth.engine.processes import Processes

HASH_BYTES = 64


def remembered(
    place: str, key: str, compute: Callable[[], Sequence[ArrayLike]], processes: Processes | None = None
) -> list[Array]:
    """The main process's cache decides for all, so that either every process computes or none does."""
    path, processes = cache_folder(place) / key, processes or Processes()
    if (found := processes.on_main(lambda: _read(path))) is not None:
        return found
    arrays = [*map(np.asarray, compute())]
    processes.on_main(lambda: _write(path, arrays))
    return arrays


def key_of(*arrays: Array) -> str:
    return digest([hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in arrays])


def _read(path: Path) -> list[Array] | None:
    """None if the file is missing or damaged."""
    data = path.read_bytes() if path.is_file() else b""
    hashed, archive = data[:HASH_BYTES], data[HASH_BYTES:]
    return [*np.load(io.BytesIO(archive)).values()] if hashed == sha256(archive).encode() else None


def _write(path: Path, arrays: list[Array]) -> None:
    np.savez(archive := io.BytesIO(), *arrays)
    write_whole(path, sha256(archive.getvalue()).encode() + archive.getvalue())
