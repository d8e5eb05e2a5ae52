"""Embeddings as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from synth.data.columns import Array

ITEMS_AT_ONCE = 32
ROUNDING = 1e-6
"""Of a cosine in float32."""


def unit(vectors: Array) -> Array:
    """float32 rows of length one. A row of zeros stays so, and is close to nothing."""
    vectors = np.asarray(vectors, np.float32)
    lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
    if np.abs(lengths - 1).max(initial=0) < ROUNDING / 4:
        return vectors
    return np.asarray(vectors / np.maximum(lengths, np.float32(1e-20)))


def embedded(encoder: Any, items: Sequence[Any]) -> Array:
    return np.concatenate(
        [encoder(items[i : i + ITEMS_AT_ONCE]) for i in range(0, len(items), ITEMS_AT_ONCE)]
    )
