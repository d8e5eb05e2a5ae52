"""Hashes of a user's files, cached for as long as the file system shows that they have not changed."""

import json
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from synth.data.cache import read_entry, write_entry
from synth.data.cache_entries import NOT_LEASED, cache_entry
from synth.data.digest import digest, file_sha256
from synth.parallel import thread_map

CLOCK_TICK_NS = 2 * 10**9
"""The coarsest that file systems keep. A file that changed within the last tick may change again unseen."""
FILES_A_JOB = 32
MODEL_SUFFIXES = {".safetensors", ".onnx", ".json", ".txt", ".model", ".jinja", ".bin", ".npy", ".npz"}


def file_hashes(
    source: Path, files: Iterable[Path], is_wanted: Callable[[Path, int], bool] = lambda path, size: True
) -> dict[Path, str | None]:
    """The SHA-256 of each of a source's files, or None for one that cannot be read.

    Size and modification time can be copied from another file, so the inode and its change time count too.
    A file is not read unless `is_wanted` is true of its path and size.
    """
    entry = cache_entry("hashes", digest(source.resolve()), NOT_LEASED, source)
    known = json.loads(bytes(read_entry(entry) or b"{}"))
    began, stamps = time.time_ns(), dict[Path, list[int]]()
    hashes: dict[Path, str | None] = dict.fromkeys(files)
    for path in hashes:
        with suppress(OSError, ValueError):
            status = path.stat()
            if stat.S_ISREG(status.st_mode) and is_wanted(path, status.st_size):
                stamps[path] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
                old_stamp, old_hash = known.get(str(path), (None, None))
                hashes[path] = old_hash if old_stamp == stamps[path] else None
    stale = [path for path in stamps if not hashes[path]]
    for found in thread_map(_hashed, (stale[i : i + FILES_A_JOB] for i in range(0, len(stale), FILES_A_JOB))):
        hashes |= found
    settled = {
        str(path): [stamp, hashes[path]]
        for path, stamp in stamps.items()
        if hashes[path] and stamp[2] < began - CLOCK_TICK_NS
    }
    if settled != known:
        with write_entry(entry) as file:
            file.write(json.dumps(settled).encode())
    return hashes


def _hashed(paths: list[Path]) -> dict[Path, str]:
    found = {}
    for path in paths:
        with suppress(OSError):
            found[path] = file_sha256(path)
    return found


def model_digest(path: Path) -> str:
    """Digest of a local model: a file with its like-named settings, or a folder's weights and settings."""
    if path.is_dir():
        pipeline = (path / "model_index.json").exists()
        files = [*path.glob("*"), *(path.glob("*/*") if pipeline else ())]
    else:
        files = [path, path.with_name(f"{path.name}.json")]
    return digest(*file_hashes(path, sorted(f for f in files if f.suffix in MODEL_SUFFIXES)).values())
