"""Local copies of a user's files in an object store, for the readers that need a folder."""

import json
from pathlib import Path

from filelock import FileLock

from synth import progress
from synth.data.cache_entries import cache_entry
from synth.data.digest import digest
from synth.data.remote import RemotePath
from synth.data.storage import copy, write_whole
from synth.errors import SynthError
from synth.parallel import thread_map

TRANSFERS = 16
"""Files on their way to or from a store at once."""


def mirror(address: RemotePath) -> Path:
    """The file or folder as it is now. Only what has changed since the last call is fetched."""
    bucket, _, key = address.key.partition("/")
    entry = cache_entry("mirrors", f"{address.protocol}-{bucket}")
    local, index = entry / bucket / key, entry / f".{digest(str(address))}"
    versions = address.versions()
    if not versions:
        raise SynthError(f"{address} does not exist.")
    if strange := [
        name for name in versions if name and {".", "..", ""} & {*name.replace("\\", "/").split("/")}
    ]:
        raise SynthError(f"{address} holds '{strange[0]}', which cannot be the name of a file.")

    def state(name: str) -> str:
        file = local / name
        return f"{versions[name]} {file.stat().st_mtime_ns if file.is_file() else None}"

    def fetch(name: str) -> None:
        copy(address / name if name else address, local / name)

    entry.mkdir(exist_ok=True)
    with FileLock(f"{index}.lock"):
        known = json.loads(index.read_bytes()) if index.exists() else {}
        for file in [*local.rglob("*")] if local.is_dir() else ():
            if file.is_file() and file.relative_to(local).as_posix() not in versions:
                file.unlink()
        changed = [name for name in versions if known.get(name) != state(name)]
        with progress.bar("fetching", len(changed), shown=bool(changed)) as advance:
            for _ in thread_map(fetch, changed, TRANSFERS):
                advance(1)
        write_whole(index, json.dumps({name: state(name) for name in versions}).encode())
    return local
