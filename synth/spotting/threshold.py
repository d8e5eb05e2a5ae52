"""Setting a threshold for a rate of false alarms, from the alarms that held-out background gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from synth.data.columns import Array
from synth.spotting.background import HELD_OUT
from synth.spotting.tradeoff import per_hour, rate

CANDIDATES = expit(np.linspace(0, 7, 141)).round(4)
"""From 0.5 to 0.999, closer together toward one."""


@dataclass(frozen=True)
class BackgroundThreshold:
    alarms: Array
    """At each of `CANDIDATES`."""
    hours: float
    goal: float
    """False alarms an hour."""
    from_clips: float
    """The threshold that held-out clips suggest. It is the least to use when the hours are too few."""
    is_by_group: bool

    @property
    def has_enough_hours(self) -> bool:
        return self.goal * self.hours >= 1

    @cached_property
    def _chosen(self) -> int:
        """A threshold that lies just above the nth highest alarm gives n in as many hours of new audio.

        So one alarm fewer is allowed than the goal would suggest.
        """
        met = self.alarms <= max(self.goal * self.hours - 1, 0)
        met &= self.has_enough_hours | (self.from_clips <= CANDIDATES)
        return int(met.argmax()) if met.any() else len(CANDIDATES) - 1

    @property
    def threshold(self) -> float:
        return float(CANDIDATES[self._chosen])

    def data(self) -> dict[str, Any]:
        alarms = int(self.alarms[self._chosen])
        measured = {"false_alarms": alarms, "false_alarms_per_hour": per_hour(alarms, self.hours)}
        return {
            "goal_per_hour": self.goal,
            "hours": self.hours,
            "enough_hours": self.has_enough_hours,
        } | measured

    def source(self) -> str:
        return f"set for {self.goal:g} false alarms an hour on {self.hours:.3g} hours of held-out background"

    def notes(self) -> list[str]:
        measured = self.data()["false_alarms_per_hour"]
        notes = [
            f"On that background audio, the model gives {rate(measured)} false alarms an hour (95% interval)."
        ]
        if measured["value"] > self.goal:
            notes.append("No threshold meets the goal. Does the background hold the keyword itself?")
        if not self.has_enough_hours:
            notes.append(
                f"That is too little audio to set so low a rate: expect about {1 / self.hours:,.1f} false "
                f"alarms an hour. About {1 / self.goal / HELD_OUT:.3g} hours of --background would be "
                "enough."
            )
        if not self.is_by_group:
            notes.append(
                "The background has too few recordings or speakers to hold out whole ones, so the end of "
                "each recording was held out. Expect more false alarms with other voices."
            )
        return notes
