"""Checksums of files that no dataset's record describes: reports, models and exports."""

import json
import zlib
from pathlib import Path

from synth.data.storage import Location, write_whole

CHECKSUMS = ".checksums"


def file_crc(path: Path) -> int | None:
    """The CRC-32 of a file, or None if it does not exist."""
    crc = 0
    try:
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 20):
                crc = zlib.crc32(block, crc)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return crc


def note_checksums(folder: Path) -> None:
    """List the CRC-32 of every file of a folder in its `.checksums`."""
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    noted = {path.relative_to(folder).as_posix(): file_crc(path) for path in files}
    write_whole(folder / CHECKSUMS, json.dumps(noted, indent=0).encode())


def changed_files(folder: Location) -> list[str]:
    """The files that are missing or changed since `note_checksums`. A folder with no list gives none.

    Files in a store are not fetched, so there only those that are gone are found.
    """
    try:
        noted = json.loads((folder / CHECKSUMS).read_bytes())
        if not isinstance(folder, Path):
            return sorted(noted.keys() - folder.versions())
        return [name for name, crc in noted.items() if file_crc(folder / name) != crc]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except ValueError:
        return [CHECKSUMS]
