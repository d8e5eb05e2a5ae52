"""Hashes of a user's files, cached for as long as the file system shows that they have not changed."""

import json
import stat
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from synth.data.cache import read_entry, write_entry
from synth.data.cache_entries import NOT_LEASED, cache_entry
from synth.data.digest import digest, file_sha256

CLOCK_TICK_NS = 2 * 10**9
"""The coarsest that file systems keep. A file that changed within the last tick may change again unseen."""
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
    settled, began = dict[str, Any](), time.time_ns()
    hashes: dict[Path, str | None] = dict.fromkeys(files)
    for path in hashes:
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode) or not is_wanted(path, status.st_size):
                continue
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
            old_stamp, old_hash = known.get(str(path), (None, None))
            hashes[path] = found = old_hash if old_stamp == stamp else file_sha256(path)
        except (OSError, ValueError):
            continue
        if status.st_ctime_ns < began - CLOCK_TICK_NS:
            settled[str(path)] = [stamp, found]
    if settled != known:
        with write_entry(entry) as file:
            file.write(json.dumps(settled).encode())
    return hashes


def model_digest(path: Path) -> str:
    """Digest of a local model: a file with its like-named settings, or a folder's weights and settings."""
    if path.is_dir():
        pipeline = (path / "model_index.json").exists()
        files = [*path.glob("*"), *(path.glob("*/*") if pipeline else ())]
    else:
        files = [path, path.with_name(f"{path.name}.json")]
    return digest(*file_hashes(path, sorted(f for f in files if f.suffix in MODEL_SUFFIXES)).values())
