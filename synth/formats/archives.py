"""Zip and tar archives, unpacked into the cache for as long as a process reads them."""

import atexit
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from filelock import FileLock

from synth.data.cache_entries import cache_entry
from synth.data.digest import file_sha256
from synth.errors import SynthError

ARCHIVE_SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_MEMBERS = 2_000_000
MAX_GROWTH, ALWAYS_ALLOWED_BYTES = 100, 1 << 30
MAX_PADDING = 1 << 20
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


@dataclass
class _Member:
    name: str
    open: Callable[[], IO[bytes] | None] | None
    """None for a link or a device."""


def unpack(archive: Path) -> tuple[Path, list[str]]:
    """The folder that holds the archive's files, and the names of the members that are not files.

    Processes that read equal archives share the folder, and the last one to end removes it.
    """
    home = cache_entry("unpacked", file_sha256(archive)[:32], source=archive)
    with _lock(home):
        (home / "readers").mkdir(parents=True, exist_ok=True)
        (home / "readers" / str(os.getpid())).touch()
        atexit.register(_release, home, os.getpid())
        if not (home / "skipped").exists():
            try:
                skipped = _extract(archive, home / "files")
            except BaseException:
                shutil.rmtree(home)
                raise
            (home / "skipped").write_text("\n".join(skipped), "utf-8", "replace")
        return home / "files", (home / "skipped").read_text("utf-8").splitlines()


def _lock(home: Path) -> FileLock:
    return FileLock(home.with_name(f"{home.name[0]}.lock"))


def _release(home: Path, process: int) -> None:
    if process == os.getpid() and home.exists():
        with _lock(home):
            (home / "readers" / str(process)).unlink(missing_ok=True)
            if not any(home.glob("readers/*")):
                shutil.rmtree(home, ignore_errors=True)


def _extract(archive: Path, folder: Path) -> list[str]:
    folder.mkdir(exist_ok=True)
    check, skipped = _Limits(archive, folder), []
    members = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
    try:
        for member in members(archive, check):
            path = PurePosixPath(member.name.replace("\\", "/").lstrip("/"))
            if ".." in path.parts or PureWindowsPath(path).drive:
                raise SynthError(
                    f"{archive} has a member whose path leads out of the archive: {member.name!r}."
                )
            if not member.open or not (source := member.open()):
                skipped.append(member.name)
                continue
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with source, (folder / path).open("wb") as target:
                shutil.copyfileobj(source, target)
    except (*DAMAGE, KeyError) as error:
        cause = "it needs a password" if "password" in str(error) else str(error).splitlines()[0]
        raise SynthError(f"{archive} cannot be unpacked: {cause}.") from error
    return skipped


class _Limits:
    """Counts members before they are written."""

    def __init__(self, archive: Path, folder: Path) -> None:
        self.archive, self.members, self.bytes = archive, 0, 0
        self.allowed = max(ALWAYS_ALLOWED_BYTES, MAX_GROWTH * archive.stat().st_size)
        self.free = shutil.disk_usage(folder).free

    def __call__(self, size: int) -> None:
        self.members, self.bytes = self.members + 1, self.bytes + size
        if self.members > MAX_MEMBERS or self.bytes > self.allowed:
            raise SynthError(
                f"{self.archive} is over the limit of {MAX_MEMBERS:,} files, or of {MAX_GROWTH} times its "
                "own size unpacked. Unpack it yourself, and give the folder."
            )
        if self.bytes > self.free:
            raise SynthError(f"There is no room to unpack {self.archive}. Set SYNTH_CACHE to a larger disk.")


def _zip_members(archive: Path, check: _Limits) -> Iterator[_Member]:
    try:  # A Mac writes its names as UTF-8 without saying so.
        opened = zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        opened = zipfile.ZipFile(archive)
    with opened:
        files = [info for info in opened.infolist() if not info.filename.endswith(("/", "\\"))]
        for info in files:
            check(info.file_size)
        for info in files:
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            yield _Member(info.filename, None if is_link else partial(opened.open, info))


def _tar_members(archive: Path, check: _Limits) -> Iterator[_Member]:
    with tarfile.open(archive) as opened:
        sizes: dict[str, int] = {}
        for info in opened:
            is_copy = info.islnk() and info.linkname in sizes
            check(size := sizes[info.linkname] if is_copy else info.size)
            if info.isfile() or is_copy:
                sizes[info.name] = size
                yield _Member(info.name, partial(opened.extractfile, info))
            elif not info.isdir():
                yield _Member(info.name, None)
        # `tarfile` takes a damaged header for the end. Reading on checks the padding and the checksum.
        opened.fileobj.seek(opened.offset)
        if opened.fileobj.read(MAX_PADDING).strip(b"\0"):
            raise tarfile.ReadError("a member's header is damaged")
