"""Noticing damage to files that no dataset's record describes: caches, reports, models and exports."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from synth.data.storage import Location, whole_file, write_whole

CHECKSUMS = ".checksums"
SEAL_BYTES = 4
SEALED_CRC = 0x2144DF1C
"""The CRC-32 of any bytes that end with the CRC-32 of the rest."""


def _crc(path: Path) -> int | None:
    crc = 0
    try:
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 20):
                crc = zlib.crc32(block, crc)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return crc


@contextmanager
def sealed_file(path: Path) -> Iterator[BinaryIO]:
    """As `whole_file`, with a checksum of `SEAL_BYTES` after what is written."""
    with whole_file(path) as file:
        yield file
        file.flush()
        file.write((_crc(Path(file.name)) or 0).to_bytes(SEAL_BYTES, "little"))


def is_intact(path: Path) -> bool:
    """Whether a sealed file is there, and as it was written."""
    return _crc(path) == SEALED_CRC


def note_checksums(folder: Path) -> None:
    """For files in formats that others read, which cannot carry a seal."""
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    noted = {path.relative_to(folder).as_posix(): _crc(path) for path in files}
    write_whole(folder / CHECKSUMS, json.dumps(noted, indent=0).encode())


def changed_files(folder: Location) -> list[str]:
    """Those that are gone or different since `note_checksums`. Without its note, none is known to be.

    Files in a store are not fetched, so there only those that are gone are found.
    """
    try:
        noted = json.loads((folder / CHECKSUMS).read_bytes())
        if not isinstance(folder, Path):
            return sorted(noted.keys() - folder.versions())
        return [name for name, crc in noted.items() if _crc(folder / name) != crc]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except ValueError:
        return [CHECKSUMS]
