"""Files that appear whole or not at all."""

import filecmp
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

DRAFT = ".draft-"


def draft_in(folder: Path) -> Path:
    """A fresh name for something that is still being written."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{DRAFT}{uuid.uuid4().hex}"


def publish(file: BinaryIO, path: Path) -> None:
    """Close a draft and give it its final name."""
    file.flush()
    os.fsync(file.fileno())
    file.close()
    Path(file.name).replace(path)


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    draft = draft_in(path.parent)
    try:
        with draft.open("wb") as file:
            yield file
            publish(file, path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with whole_file(path) as file:
        file.write(data)


def is_copy(source: Path, target: Path) -> bool:
    if not (source.exists() and target.exists()):
        return False
    return target.samefile(source) or filecmp.cmp(source, target, shallow=False)


def link(source: Path, target: Path) -> None:
    """Share an immutable file by a hard link, or copy it where none can be made."""
    draft = draft_in(target.parent)
    try:
        draft.hardlink_to(source)
        draft.replace(target)
    except OSError:
        with source.open("rb") as original, whole_file(target) as copy:
            shutil.copyfileobj(original, copy)


def _cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "synth"
    return Path(os.environ.get("SYNTH_CACHE") or default)


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again."""
    root = _cache_root()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(parents=True, exist_ok=True)
    return root / name


def remedy(dataset: Path, usual: str) -> str:
    """What to do about a damaged dataset. Nobody has a copy of one in the cache, or a command for it."""
    if dataset.absolute().parent.parent.parent == _cache_root().absolute():
        return f"It is only a cache: delete {dataset.parent}, and run the same command again."
    return usual
