"""A row's stored media as a file of its own, for media that is too large to read at once."""

import hashlib
import io
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from synth.data.parts import broken, local_pack
from synth.data.storage import Location


@dataclass(frozen=True)
class MediaFile:
    pack: Path
    offset: int
    size: int

    @classmethod
    def of(cls, folder: Location, row: dict[str, Any]) -> "MediaFile":
        """The media is checked against its hash, once for as long as its pack stays unchanged."""
        file = cls(local_pack(folder, row["pack"]), row["pack_offset"], row["pack_bytes"])
        if not file.pack.is_file() or _hash(file, file.pack.stat().st_mtime_ns) != row["sha256"]:
            raise broken(file.pack, "missing or damaged")
        return file

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_FileSlice(self.pack, self.offset, self.size))


@lru_cache(1024)
def _hash(file: MediaFile, changed: int) -> str:
    with _FileSlice(file.pack, file.offset, file.size) as stored:
        return hashlib.file_digest(stored, "sha256").hexdigest()


class _FileSlice(io.RawIOBase):
    """A part of a pack, as a file of its own."""

    def __init__(self, path: Path, offset: int, size: int) -> None:
        self._pack, self._start, self._end = path.open("rb"), offset, offset + size
        self._pack.seek(offset)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._pack.readinto(memoryview(buffer)[: max(self._end - self._pack.tell(), 0)])

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._pack.seek((self._start, self._pack.tell(), self._end)[whence] + offset) - self._start

    def close(self) -> None:
        self._pack.close()
        super().close()
