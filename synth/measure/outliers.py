"""The rows that look least real, and the real rows that nothing covers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.measure.distances import NEIGHBOURS
from synth.search.neighbours import nearest

LISTED = 12


def outliers(
    vectors: Sequence[Array], parts: Sequence[tuple[Dataset, Rows]], most: int, seed: int, device: str
) -> dict[str, Any]:
    """Every other row meets at most `most` real ones. A `distance` of 1 is usual among real rows."""
    chosen = np.sort(np.random.default_rng(seed % 2**64).permutation(len(vectors[0]))[:most])
    real, other = vectors[0][chosen], vectors[1]
    among_real = nearest(real, real, NEIGHBOURS + 1, device)[0]
    usual = float(np.median(among_real[:, 1])) or float(among_real.max()) or 1.0
    to_real, reals = (found[:, 0] for found in nearest(other, real, 1, device))
    to_other, others = (found[:, 0] for found in nearest(real, other, 1, device))
    beyond = to_other / np.maximum(among_real[:, -1], usual / 100)

    def describe(side: int, position: int) -> dict[str, Any]:
        if not parts:
            return {"row": int(position)}
        return {"file": None} | dict(parts[side][1].take([position], ["id", "label", "file"]).to_pylist()[0])

    return {
        "least_realistic": [
            describe(1, i) | {"distance": float(to_real[i] / usual), "nearest": describe(0, chosen[reals[i]])}
            for i in np.argsort(-to_real, kind="stable")[:LISTED]
        ],
        "uncovered": [
            describe(0, chosen[i])
            | {"distance": float(to_other[i] / usual), "nearest": describe(1, others[i])}
            for i in np.argsort(-beyond, kind="stable")[:LISTED]
            if beyond[i] > 1
        ],
    }
