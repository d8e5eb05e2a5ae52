"""Paths in object stores, through fsspec. Credentials are found as its libraries find them."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from synth.errors import SynthError

DRIVERS = {"s3": "s3fs", "gs": "gcsfs", "hf": "huggingface-hub"}
"""The protocols that Synth takes, and the package behind each."""
VERSION_KEYS = ("ETag", "generation", "blob_id")
"""What each store changes when a file does."""


class StorageError(OSError):
    """A store did not answer, or refused."""


@dataclass(frozen=True, order=True)
class RemotePath:
    """The part of `pathlib.Path` that an object store has. A folder exists while it holds a file.

    Unlike fsspec's own `exists`, nothing here takes a failure for an answer.
    """

    protocol: str
    key: str

    def __str__(self) -> str:
        return f"{self.protocol}://{self.key}"

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(self.protocol, f"{self.key}/{name}")

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.protocol, self.key.rpartition("/")[0] or self.key)

    def absolute(self) -> "RemotePath":
        return self

    resolve = absolute

    @contextmanager
    def _store(self) -> Iterator[Any]:
        import fsspec

        try:
            store = fsspec.filesystem(self.protocol)
        except ImportError as error:
            raise SynthError(f"{self} needs a package: pip install {DRIVERS[self.protocol]}") from error
        try:
            store.invalidate_cache()
            yield store
        except FileNotFoundError as error:
            raise FileNotFoundError(2, "No such file, bucket or repository", str(self)) from error
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise StorageError(
                f"Could not reach {self}: {cause}. Check the network and your credentials, "
                "then run the same command again to resume."
            ) from error

    def _info(self) -> dict[str, Any]:
        try:
            with self._store() as store:
                return dict(store.info(self.key))
        except FileNotFoundError:
            return {}

    def exists(self) -> bool:
        return bool(self._info())

    def is_file(self) -> bool:
        return self._info().get("type") == "file"

    def is_dir(self) -> bool:
        return self._info().get("type") == "directory"

    def size(self) -> int | None:
        """None unless it is a file."""
        info = self._info()
        return int(info["size"]) if info.get("type") == "file" else None

    def iterdir(self) -> list["RemotePath"]:
        try:
            with self._store() as store:
                names = store.ls(self.key, detail=False)
        except FileNotFoundError:
            return []
        return [RemotePath(self.protocol, name) for name in names if name.rstrip("/") != self.key]

    def glob(self, pattern: str) -> list["RemotePath"]:
        """Only the last name in the pattern may have wildcards."""
        folder, _, name = pattern.rpartition("/")
        listed = (self / folder if folder else self).iterdir()
        return [path for path in listed if fnmatch.fnmatchcase(path.name, name)]

    def versions(self) -> dict[str, str]:
        """For this file, or each file below this folder by its name there, what changes when it does."""
        with self._store() as store:
            found = store.find(self.key, detail=True)
        return {
            name.removeprefix(self.key).lstrip("/"): str([info["size"], *map(info.get, VERSION_KEYS)])
            for name, info in found.items()
            if info["type"] == "file" and not name.endswith("/")
        }

    def read_bytes(self) -> bytes:
        with self._store() as store:
            return bytes(store.cat_file(self.key))

    def read_ranges(self, starts: Sequence[int], ends: Sequence[int]) -> list[bytes]:
        with self._store() as store:
            found = store.cat_ranges([self.key] * len(starts), list(starts), list(ends), on_error="return")
            for result in found:
                if isinstance(result, Exception):
                    raise result
        return list(found)

    def download(self, file: Path) -> None:
        with self._store() as store:
            store.get_file(self.key, str(file))

    def upload(self, file: Path) -> None:
        """A store shows a file only once all of it has arrived."""
        with self._store() as store:
            store.put_file(str(file), self.key)

    def copy_to(self, target: "RemotePath") -> None:
        """Within one store, so that no byte passes through this machine."""
        with target._store() as store:
            store.cp_file(self.key, target.key)

    def unlink(self, missing_ok: bool = True) -> None:
        if not missing_ok or self.is_file():
            with self._store() as store:
                store.rm_file(self.key)


def parse_address(match: Mapping[str, str]) -> RemotePath:
    """From the `protocol` and `key` of an address."""
    protocol = {"gcs": "gs", "s3a": "s3"}.get(match["protocol"].lower(), match["protocol"].lower())
    path = RemotePath(protocol, match["key"].strip("/"))
    if protocol not in DRIVERS:
        raise SynthError(f"{path} is not a supported URL. Use s3://, gs:// or hf://datasets/.")
    if not path.key or {".", "..", ""} & {*path.key.split("/")}:
        raise SynthError(f"{path} does not name a bucket, or a folder or file in one.")
    return path
