"""Every metric of the gap, overall and for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from synth import progress
from synth.data.columns import Array
from synth.engine.executor import torch_map
from synth.measure.distances import Embeddings, Space, auc, frechet, pairwise, vendi
from synth.measure.halves import RowGroups, Scores, draw_halves, estimate

LIMITS = {
    "kid": (-inf, inf),
    "mmd": (-inf, inf),
    "frechet": (0, inf),
    **dict.fromkeys(("precision", "recall"), (0, 1)),
    "density": (0, inf),
    "coverage": (0, 1),
    "vendi": (1, inf),
    "auc": (0, 1),
}
MOST_REPEATS, FEWEST_REPEATS, CLASS_ROWS = 20, 4, 1000


@dataclass(frozen=True)
class Pair:
    """Real rows and others, by their positions."""

    real: Array
    other: Array
    most: int
    """The most rows a side that a pairwise metric takes."""
    repeats: int

    @property
    def size(self) -> int:
        return min(len(self.real), len(self.other)) // 2


def compare(
    vectors: Sequence[Array],
    row_groups: RowGroups,
    classes: Mapping[str, tuple[Array, Array]],
    most: int,
    seed: int,
    device: str,
    workers: int | None,
) -> dict[str, Any]:
    """Large sets need few repeats, and can afford few."""
    real, other = vectors
    size = min(min(len(real), len(other)) // 2, most)
    repeats = int(np.clip(40_000 // size, FEWEST_REPEATS, MOST_REPEATS))
    pairs = [Pair(np.arange(len(real)), np.arange(len(other)), most, repeats)]
    repeats = int(np.clip(100 // max(len(classes), 1), FEWEST_REPEATS, min(repeats, MOST_REPEATS // 2)))
    pairs += [Pair(*rows, min(most, CLASS_ROWS), repeats) for rows in classes.values()]
    space = Space.of(real, device)

    def repeat(job: tuple[Pair, int]) -> list[Scores]:
        pair, random = job[0], np.random.default_rng([seed % 2**64, job[1]])
        halves = draw_halves(*row_groups.units(pair.real, pair.other), random)
        whole, few = (
            [
                Embeddings(side, space)
                for side in (
                    real[pair.real[h.reference]],
                    other[pair.other[h.other]],
                    real[pair.real[h.floor]],
                )
            ]
            for h in (halves, halves.cut(pair.most, random))
        )
        return [
            pairwise(few[0], few[side])
            | {"frechet": frechet(whole[0], whole[side]), "vendi": vendi(whole[side])}
            | {"auc": auc(few[0].vectors, few[side].vectors)}
            for side in (1, 2)
        ]

    jobs = [(pair, index) for pair in pairs for index in range(pair.repeats)]
    costs = [min(pair.size, pair.most) for pair, _ in jobs]
    with threadpool_limits(1, "blas"), progress.bar("metrics", sum(costs)) as advance:
        results = []
        for cost, result in zip(costs, torch_map(repeat, jobs, workers), strict=True):
            results.append(result)
            advance(cost)
    remaining = iter(results)
    overall, *each = (_summary(pair, [next(remaining) for _ in range(pair.repeats)]) for pair in pairs)
    return overall | {"classes": dict(zip(classes, each, strict=True))}


def _summary(pair: Pair, repeats: list[list[Scores]]) -> dict[str, Any]:
    values, floors = zip(*repeats, strict=True)
    return {
        name: estimate([v[name] for v in values], [f[name] for f in floors], limits)
        for name, limits in LIMITS.items()
    } | {"n": pair.size, "n_pairwise": min(pair.size, pair.most), "repeats": pair.repeats}
