"""Where bytes lie: on a local disk or in an object store. In both, a file appears whole or not at all."""

import filecmp
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from synth.data.remote import RemotePath, parse_address
from synth.errors import SynthError

Location = Path | RemotePath
DRAFT = ".draft-"
ADDRESS = re.compile(r"(?P<protocol>[a-zA-Z][\w+.:-]+):/+(?P<key>.*)")
"""One slash will do, since `pathlib` has dropped the second from `s3://bucket`."""
LARGEST_GAP = 256 << 10
"""Ranges of a remote file that lie closer than this are fetched in one request."""


def locate(given: "str | os.PathLike[str] | RemotePath") -> Location:
    """A path or an address as a user gives it."""
    if isinstance(given, RemotePath):
        return given
    address = ADDRESS.fullmatch(os.fspath(given))
    return parse_address(address.groupdict()) if address else Path(given).expanduser()


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "synth"
    return Path(os.environ.get("SYNTH_CACHE") or default).absolute()


def cache_folder(name: str) -> Path:
    """A local folder for things that can be made again."""
    root = cache_root()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(parents=True, exist_ok=True)
    return root / name


def draft_in(folder: Location) -> Path:
    """A fresh local name for something that is still being written, on its way into this folder."""
    local = folder if isinstance(folder, Path) else cache_folder("uploads")
    local.mkdir(parents=True, exist_ok=True)
    return local / f"{DRAFT}{uuid.uuid4().hex}"


def publish(draft: Path, path: Location) -> None:
    """Give a finished draft its final name."""
    if isinstance(path, RemotePath):
        path.upload(draft)
        draft.unlink()
        return
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)


@contextmanager
def whole_file(path: Location) -> Iterator[BinaryIO]:
    draft = draft_in(path.parent)
    try:
        with draft.open("wb") as file:
            yield file
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Location, data: bytes) -> None:
    with whole_file(path) as file:
        file.write(data)


def write_new(path: Location, data: bytes) -> None:
    """Write a file that `--out` names, unless that would replace other content."""
    if path.exists() and (path.is_dir() or path.read_bytes() != data):
        raise SynthError(f"{path} exists and holds something else. Choose another --out.")
    write_whole(path, data)


def file_size(path: Location) -> int | None:
    """None unless it is a file."""
    if isinstance(path, RemotePath):
        return path.size()
    return path.stat().st_size if path.is_file() else None


def is_copy(source: Location, target: Location) -> bool:
    """Of files that are named by their content. A store checks its files, so there the size will do."""
    size = file_size(target)
    if size is None or size != file_size(source):
        return False
    if isinstance(source, Path) and isinstance(target, Path):
        return target.samefile(source) or filecmp.cmp(source, target, shallow=False)
    return True


def copy(source: Location, target: Location) -> None:
    """Copy a file that never changes. On one disk it is a hard link, and in one store the store's work."""
    if isinstance(target, RemotePath) and isinstance(source, Path):
        target.upload(source)
    elif (
        isinstance(target, RemotePath)
        and isinstance(source, RemotePath)
        and source.protocol == target.protocol
    ):
        source.copy_to(target)
    else:
        draft = draft_in(target.parent)
        try:
            if isinstance(source, RemotePath):
                source.download(draft)
            elif _linked(source, draft):
                draft.replace(str(target))
                return
            publish(draft, target)
        finally:
            draft.unlink(missing_ok=True)


def _linked(source: Path, draft: Path) -> bool:
    try:
        draft.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, draft)
        return False
    return True


def read_ranges(path: Location, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    """The bytes at each offset and size."""
    if isinstance(path, Path):
        found = []
        with path.open("rb", buffering=0) as file:
            for offset, size in ranges:
                file.seek(offset)
                found.append(file.read(size))
        return found
    starts, ends, request_of = list[int](), list[int](), {}
    for offset, size in sorted(ranges):
        if not ends or offset > ends[-1] + LARGEST_GAP:
            starts.append(offset)
            ends.append(offset)
        ends[-1], request_of[offset] = max(ends[-1], offset + size), len(starts) - 1
    blocks = path.read_ranges(starts, ends)
    begins = [offset - starts[request_of[offset]] for offset, _ in ranges]
    return [
        blocks[request_of[o]][begin : begin + size] for begin, (o, size) in zip(begins, ranges, strict=True)
    ]
