"""The time that a search may take."""

import re
import time
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import AfterValidator

from synth.errors import SynthError

UNITS = {"h": 3600, "m": 60, "s": 1}
AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(h|m|s)(?:in|ec)? ?")


def _seconds(written: str) -> float:
    """`90s`, `10m`, `1h30m`, or a number of seconds."""
    text = f"{written}s" if re.fullmatch(r"[\d.]+", written) else written.lower()
    if not text or AMOUNT.sub("", text):
        raise SynthError(f"expected a time such as 90s, 10m or 1h30m, not '{written}'.")
    return sum(float(amount) * UNITS[unit] for amount, unit in AMOUNT.findall(text))


def _checked(written: str) -> str:
    if _seconds(written) <= 0:
        raise SynthError("the time must be above zero.")
    return written


Duration = Annotated[str, AfterValidator(_checked)]


class OutOfTime(Exception):
    """A model was stopped in training, since its part of the budget is spent."""


@dataclass
class Budget:
    seconds: float
    earlier: float = 0
    """What stopped runs of this search have spent."""
    is_stopped: bool = False
    _start: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, written: str) -> "Budget":
        return cls(_seconds(written))

    @property
    def spent(self) -> float:
        return self.earlier + time.monotonic() - self._start

    def check(self, until: float) -> None:
        """Called between training steps."""
        if self.is_stopped:
            raise CancelledError
        if self.spent > until:
            raise OutOfTime
