"""The error that Synth raises for anything a user can fix."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

RESUME = "Run the same command again to resume."


class SynthError(ValueError):
    """An error that the user can fix. Its one-line message gives the cause and, if known, the fix."""


def one_line(error: SynthError | OSError) -> str:
    """A failure as the command line and the app state it."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({error.strerror}). Free some space. {RESUME}"
    named = isinstance(error, OSError) and error.filename and f"{error.strerror}: {error.filename}"
    return " ".join((named or str(error)).splitlines())


def unknown(what: str, name: str, known: Iterable[str]) -> SynthError:
    """The error for a mistyped name, pointing at the nearest right one."""
    by_lower = {choice.lower(): choice for choice in sorted(known)}
    nearest = get_close_matches(name.lower(), by_lower, n=1)
    hint = f"Did you mean '{by_lower[nearest[0]]}'?" if nearest else f"Known: {some(by_lower.values(), 40)}."
    return SynthError(f"Unknown {what} '{name}'. {hint}")


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names and a count of the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return (", ".join(listed[:limit]) or "none") + rest
