"""Standardising embeddings."""

import numpy as np

from synth.data.columns import Array


def centre_and_scale(vectors: Array) -> tuple[Array, float]:
    """One scale for all dimensions, so that one regulariser suits the embeddings of any model."""
    return vectors.mean(0), float(np.sqrt(vectors.var(0).mean())) or 1.0
