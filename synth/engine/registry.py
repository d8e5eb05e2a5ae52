"""Stages by name, from entry points. A stage's module is imported only when it is asked for."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from synth.errors import unknown

GENERATORS = "synth.generators"
COMMANDS = "synth.stages"
"""Stages that are commands of their own: selectors, measures and built-in recipes."""


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in sorted(entry_points(group=group), key=lambda p: p.name)}


def entry_point(name: str, *groups: str) -> EntryPoint:
    points = {key: point for group in groups for key, point in registered(group).items()}
    if name not in points:
        raise unknown(groups[0].removeprefix("synth.").removesuffix("s"), name, points)
    return points[name]


def load(name: str, *groups: str) -> Any:
    return entry_point(name, *groups).load()


def stage_class(name: str) -> Any:
    """The `Stage` subclass of a command or a generator."""
    return load(name, COMMANDS, GENERATORS)


def build(name: str, options: Mapping[str, Any]) -> Any:
    return stage_class(name).build_checked(options)
