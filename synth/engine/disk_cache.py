"""Arrays that took long to compute, kept in the cache under a key."""

import hashlib
import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from synth.data.checksums import SEAL_BYTES, is_intact, sealed_file
from synth.data.columns import Array
from synth.data.digest import digest
from synth.data.storage import cache_folder
from synth.engine.processes import Processes


def disk_cache(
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
    return [*np.load(io.BytesIO(path.read_bytes()[:-SEAL_BYTES])).values()] if is_intact(path) else None


def _write(path: Path, arrays: list[Array]) -> None:
    with sealed_file(path) as file:
        np.savez(file, *arrays)
