"""The stages behind a dataset, laid out from its sources at the top to itself at the bottom."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePath
from statistics import mean

from synth.data.dataset import Dataset

WIDTH, HEIGHT, GAP_X, GAP_Y = 200, 58, 24, 34
BOW = 190


@dataclass(frozen=True)
class Node:
    dataset: Dataset
    title: str
    x: float
    y: float


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, Node]
    """By fingerprint."""
    width: float
    height: float

    def edges(self) -> list[str]:
        """SVG paths. One that skips a level bows out, so that it does not hide behind the stages between."""
        paths = []
        for node in self.nodes.values():
            for source in map(self.nodes.__getitem__, node.dataset.record.inputs):
                (x1, y1), (x2, y2) = (source.x + WIDTH / 2, source.y + HEIGHT), (node.x + WIDTH / 2, node.y)
                bow = BOW * (y2 - y1 > GAP_Y and x1 == x2)
                paths.append(f"M{x1},{y1} C{x1 - bow},{y1 + GAP_Y} {x2 - bow},{y2 - GAP_Y} {x2},{y2}")
        return paths


def graph_of(dataset: Dataset) -> Graph:
    """Each stage stands just above the highest that reads it, and as near to its readers as there is room."""
    members, readers = dataset.lineage[::-1], defaultdict[str, list[str]](list)
    levels: dict[str, int] = {}
    for member in members:
        levels[member.fingerprint] = max(
            (levels[each] + 1 for each in readers[member.fingerprint]), default=0
        )
        for each in member.record.inputs:
            readers[each].append(member.fingerprint)
    columns: dict[str, float] = {}
    for level in range(top := max(levels.values()) + 1):
        own = [key for key in levels if levels[key] == level]
        wanted = {key: mean([columns[each] for each in readers[key]] or [0.0]) for key in own}
        taken = set[float]()
        for key in sorted(own, key=wanted.__getitem__):
            near = (round(wanted[key]) + sign * step for step in range(len(members) + 1) for sign in (1, -1))
            columns[key] = next(column for column in near if column not in taken)
            taken.add(columns[key])
    left, steps = min(columns.values()), _step_names(dataset)
    nodes = {
        key: Node(
            member,
            _title(member, steps.get(key)),
            (columns[key] - left) * (WIDTH + GAP_X),
            (top - 1 - levels[key]) * (HEIGHT + GAP_Y),
        )
        for key, member in ((member.fingerprint, member) for member in members)
    }
    return Graph(nodes, max(n.x for n in nodes.values()) + WIDTH, top * (HEIGHT + GAP_Y) - GAP_Y)


def _step_names(dataset: Dataset) -> dict[str, str]:
    recipes = (member.record.recipe or {} for member in dataset.lineage)
    return {key: name for recipe in recipes for name, key in recipe.get("datasets", {}).items()}


def _title(member: Dataset, step: str | None) -> str:
    record = member.record
    detail = PurePath(str(record.options.get("from"))).name if record.kind == "ingest" else step
    return f"{record.stage}: {detail}" if detail and detail != record.stage else record.stage
