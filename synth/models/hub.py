"""Files from the Hugging Face hub, pinned by commit."""

import errno
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from synth.data.digest import file_sha256 as file_sha256
from synth.errors import SynthError

BACK_OFF_S = 5
_last_outage = -float("inf")


class NotOffered(SynthError):
    """The hub answered, and does not have it."""


@dataclass(frozen=True)
class HubFile:
    path: Path
    revision: str


@contextmanager
def reaching(what: str) -> Iterator[None]:
    """Turn any failure to download, and the client's lines about its retries, into one line."""
    global _last_outage
    for part in ("utils._http", "_snapshot_download"):
        logging.getLogger(f"huggingface_hub.{part}").setLevel(logging.ERROR)
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        cause: BaseException | None = error
        while cause:
            if (status := getattr(getattr(cause, "response", None), "status_code", None)) in (401, 403, 404):
                raise NotOffered(f"The model hub does not offer {what} (HTTP {status}).") from error
            cause = cause.__cause__
        if not _just_failed():
            _last_outage = time.monotonic()
        raise SynthError(
            f"Could not get {what} from the model hub. Check the connection, then run the same command again."
        ) from error


def _just_failed() -> bool:
    """The client retries for half a minute, which need not be repeated for each file of a list."""
    return time.monotonic() - _last_outage < BACK_OFF_S


def fetch(repository: str, file: str, revision: str | None = None) -> HubFile:
    """Download a file unless it is cached. With a commit as `revision`, a cached file needs no network."""
    from huggingface_hub import hf_hub_download

    with reaching(f"{repository}/{file}"):
        path = Path(hf_hub_download(repository, file, revision=revision, local_files_only=_just_failed()))
    return HubFile(path, path.parents[file.count("/")].name)


def snapshot(repository: str, revision: str | None, wanted: list[str], unwanted: str | None = None) -> Path:
    """The folder of the files that match these patterns. Its name is the commit."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with reaching(repository), disable_progress_bars():
        return Path(
            snapshot_download(repository, revision=revision, allow_patterns=wanted, ignore_patterns=unwanted)
        )
