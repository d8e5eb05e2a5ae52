"""Files from the Hugging Face hub, pinned by commit."""

import errno
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synth import progress
from synth.errors import SynthError

BACK_OFF_S = 5
MEGABYTE = 10**6
SMALLEST_SHOWN_MB = 10
LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
log = logging.getLogger(__name__)
_last_outage = -float("inf")


class NotOffered(SynthError):
    """The hub answered, but it does not have the file, or does not let this user have it."""


@dataclass(frozen=True)
class HubFile:
    path: Path
    revision: str


def fetch(repository: str, file: str, revision: str | None = None) -> HubFile:
    """Download a file, unless it is cached.

    Args:
        repository: Such as `rhasspy/piper-voices`.
        file: Its path in the repository.
        revision: A branch, tag or commit. With a commit, a cached file needs no network.
    """
    from huggingface_hub import hf_hub_download

    with _downloading(repository, f"{repository}/{file}") as bar:
        path = Path(
            hf_hub_download(
                repository, file, revision=revision, local_files_only=_just_failed(), tqdm_class=bar
            )
        )
    return HubFile(path, path.parents[file.count("/")].name)


def snapshot(repository: str, revision: str | None, wanted: list[str], unwanted: str | None = None) -> Path:
    """Download some files of a repository, unless they are cached. Their folder is named after the commit.

    Args:
        repository: Such as `facebook/dinov2-small`.
        revision: A branch, tag or commit. None is the main branch.
        wanted: Glob patterns of the files to download.
        unwanted: A glob pattern of files to leave out.
    """
    from huggingface_hub import snapshot_download

    with _downloading(repository, repository) as bar:
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=wanted, ignore_patterns=unwanted, tqdm_class=bar
            )
        )


@contextmanager
def _downloading(repository: str, what: str) -> Iterator[Any]:
    """Give the client its progress bar, hide its lines about retries, and turn a failure into one line."""
    log.debug("Getting %s from the model hub or its cache", what)

    def shown(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR or progress.is_debugging()

    with ExitStack() as stack:
        for handler in logging.getLogger("huggingface_hub").handlers:
            handler.addFilter(shown)
            stack.callback(handler.removeFilter, shown)
        try:
            yield _bar_class(f"{what.rpartition('/')[2][:24]} (MB)", stack)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise _explained(error, repository, what) from error


def _bar_class(title: str, stack: ExitStack) -> Any:
    """A tqdm that draws nothing. It moves one of Synth's bars, once a download proves to be large."""
    from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]

    lock, shown, total = threading.Lock(), 0, 0
    advance: Callable[[int], None] | None = None

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]
            self.counts_bytes = options.get("unit") == "B"

        def update(self, n: float | None = 1) -> None:
            nonlocal advance, shown, total
            with lock:
                self.n += n or 0
                if not self.counts_bytes or (self.total or 0) < SMALLEST_SHOWN_MB * MEGABYTE:
                    return
                # The client may count the same bytes in two bars: as they arrive, and as they are written.
                done, total = max(shown, int(self.n // MEGABYTE)), max(total, int(self.total // MEGABYTE))
                advance = advance or stack.enter_context(progress.bar(title, lambda: total))
                advance(done - shown)
                shown = done

    return Bar


def _explained(error: Exception, repository: str, what: str) -> SynthError:
    global _last_outage
    from huggingface_hub import constants, errors

    cause: BaseException | None = error
    while cause:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.GatedRepoError):
            page = f"{constants.ENDPOINT}/{repository}"
            return NotOffered(f"{repository} is gated. Accept its terms at {page}, then {LOG_IN}.")
        if status in (401, 403, 404):
            # To a user who is not logged in, the hub answers 401 for a private model and a missing one alike.
            fix = "Check the name" + (f". If it is private, {LOG_IN}" if status != 404 else "")
            return NotOffered(f"The model hub does not offer {what} (HTTP {status}). {fix}.")
        if isinstance(cause, errors.HFValidationError):
            return NotOffered(
                f"'{repository}' is neither a folder nor a name on the hub, such as owner/model."
            )
        if isinstance(cause, OSError) and cause.errno and cause.filename:
            return SynthError(
                f"Could not save {what} in the model cache ({cause.strerror}: {cause.filename}). "
                "Check that folder's permissions, or set HF_HOME to another."
            )
        cause = cause.__cause__
    if not _just_failed():
        _last_outage = time.monotonic()
    fix = "Unset HF_HUB_OFFLINE" if constants.HF_HUB_OFFLINE else "Check the connection"
    return SynthError(f"Could not get {what} from the model hub. {fix}, then run the same command again.")


def _just_failed() -> bool:
    """The client retries for half a minute, which need not be repeated for each file of a list."""
    return time.monotonic() - _last_outage < BACK_OFF_S
