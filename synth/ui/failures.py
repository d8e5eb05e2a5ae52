"""Failures as one line for the page."""

import logging
import traceback

from synth.errors import SynthError

log = logging.getLogger(__name__)


def in_words(error: Exception) -> str:
    """A failure that the user cannot fix also leaves its traceback in the terminal."""
    log.debug("A step failed.", exc_info=error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror}: {error.filename}"
    if isinstance(error, SynthError | OSError):
        return " ".join(str(error).splitlines())
    traceback.print_exception(error)
    return f"Synth failed, and the terminal has the details. {type(error).__name__}: {error}"
