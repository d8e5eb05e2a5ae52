"""One file of a user's source, on disk or inside a shard."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from synth.errors import SynthError

MAX_FILE_BYTES = 2 << 30


@dataclass(slots=True)
class SourceFile:
    name: str
    """Its path within the source, with forward slashes."""
    path: Path
    extract: Callable[[], bytes] | None = field(default=None, kw_only=True)
    """Reads media that lies inside the file at `path`."""
    sha256: str | None = field(default=None, kw_only=True)
    """Of its bytes, if the reader has hashed them."""

    def read(self) -> bytes:
        return self.extract() if self.extract else read_file(self.path)


def stamp(path: Path) -> tuple[int, int] | None:
    """The size and modification time, or None if the file cannot be reached."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def read_file(path: Path, start: int = 0, size: int | None = None) -> bytes:
    try:
        if not path.is_file():
            raise SynthError("missing file")
        if (path.stat().st_size if size is None else size) >= MAX_FILE_BYTES:
            raise SynthError(f"too large: over the limit of {MAX_FILE_BYTES >> 30} GiB")
        with path.open("rb") as file:
            file.seek(start)
            return file.read(size)
    except OSError as error:
        raise SynthError(f"unreadable file: {error.strerror}") from error
