"""When a generated sample counts as a copy of a real one."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from synth.data.columns import Array

if TYPE_CHECKING:
    from synth.search.pairs import Pairs

COPY, LEAK, UNCHANGED = REASONS = (
    "copy of a real sample",
    "copy of a held-out sample",
    "unchanged from its parent",
)
CLOSER = 0.5
"""A variation copies another row only if it differs from it by less than this share of what it does from its
parent. Otherwise that row is merely like the parent."""


@dataclass(frozen=True)
class CopyRule:
    threshold: float = 0.9
    parent_threshold: float = 0.9
    """A variation is meant to resemble its parent, so this applies to the part of it that changed most."""

    def __call__(
        self, pairs: "Pairs", scores: Array, own: Array, held_out: Array
    ) -> tuple["Pairs", list[str]]:
        """The samples that are copies, each with its closest match and a reason.

        `pairs` joins samples with real rows, and `scores` has each pair's likeness on the whole and where it
        is worst. `own` marks the pairs whose real row is the sample's ancestor.
        """
        whole, worst = scores.T + 1e-6
        to_parent = np.zeros(pairs.later.max(initial=0) + 1)
        np.maximum.at(to_parent, pairs.later[own], whole[own])
        has_parent = np.isin(pairs.later, pairs.later[own])
        strayed = ~has_parent | (1 - whole < CLOSER * (1 - to_parent[pairs.later]))
        copied = (whole >= self.threshold) & (held_out | (strayed & ~own))
        found = np.flatnonzero(copied | (own & (worst >= self.parent_threshold)))
        found = found[np.lexsort((~own[found], -whole[found], pairs.later[found]))]
        found = found[np.unique(pairs.later[found], return_index=True)[1]]
        reasons = np.select([held_out[found], own[found]], [LEAK, UNCHANGED], COPY).tolist()
        return replace(pairs, similarity=scores[:, 0])[found], reasons
