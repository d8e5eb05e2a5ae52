"""What a source says of a class's keypoints: their names, their edges, and which are left and right."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
SIDES = {"left": "right", "l": "r", "lt": "rt", "lhs": "rhs", "fl": "fr", "bl": "br", "tl": "tr", "rl": "rr"}
OTHER_SIDE = SIDES | {right: left for left, right in SIDES.items()}


@dataclass(frozen=True)
class Skeleton:
    size: int
    """The number of points."""
    names: tuple[str, ...] = ()
    edges: tuple[tuple[int, ...], ...] = ()
    """COCO's `skeleton`, as the source numbers it."""
    flip_idx: tuple[int, ...] = ()
    """Which point each becomes in a mirror image. Empty if none change places."""

    @classmethod
    def of(cls, size: int, names: Any = (), edges: Any = (), flip_idx: Any = ()) -> Self:
        """From a source's lists. Without `flip_idx`, the names say which points are pairs."""
        names = tuple(map(str, names))
        order = tuple(map(int, flip_idx)) or _mirrored_by_name(names)
        if (order and sorted(order) != [*range(size)]) or len(names) not in (0, size):
            raise ValueError(f"the names and flip_idx of {size} keypoints must hold each point once")
        return cls(size, names, tuple(tuple(map(int, edge)) for edge in edges), order)

    def point_names(self) -> list[str]:
        """Without names of its own, made-up ones that tell which points are pairs."""
        pairs = enumerate(self.order(self.size))
        sides = (f"point_{a}" if a == b else f"{'left' if a < b else 'right'}_{min(a, b)}" for a, b in pairs)
        return [*(self.names or sides)]

    def order(self, count: int) -> list[int]:
        """`flip_idx` for an object that is padded to so many points."""
        known = self.flip_idx if len(self.flip_idx) <= count else ()
        return [*known, *range(len(known), count)]


def padded(keypoints: list[float] | None, count: int) -> list[float]:
    """An object's x, y and visibility for exactly so many points."""
    return [*(keypoints or ()), *[0] * (3 * count)][: 3 * count]


def to_text(skeletons: Mapping[str, Skeleton]) -> str:
    return json.dumps({label: vars(skeletons[label]) for label in sorted(skeletons)})


@lru_cache(256)
def from_text(text: str) -> dict[str, Skeleton]:
    return {label: Skeleton.of(**fields) for label, fields in json.loads(text).items()}


def _mirrored_by_name(names: Sequence[str]) -> tuple[int, ...]:
    """Pairs such as left_eye and right_eye, LShoulder and RShoulder, ear.L and ear.R, or lhip and rhip."""
    words = [[word.lower() for word in WORD.findall(name)] for name in names]
    plain = ["".join(filter(str.isalnum, name.lower())) for name in names]
    order = [*range(len(names))]
    for own, name in enumerate(plain):
        by_word = "".join(OTHER_SIDE.get(word, word) for word in words[own])
        spellings = [
            by_word if "".join(words[own]) == name else name,
            name.replace("left", "right"),
            name.replace("左", "右"),
            re.sub(r"^l(?=\w{3})", "r", name),
        ]
        twins = (plain.index(other) for other in spellings if other != name and other in plain)
        twin = next(twins, own)
        if order[own] == own and order[twin] == twin:
            order[own], order[twin] = twin, own
    return tuple(order) if order != sorted(order) else ()
