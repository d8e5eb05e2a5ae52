"""What a column of sample weights amounts to."""

import numpy as np

from synth.data.columns import Array


def effective_size(weights: Array) -> float:
    """Kish's: how many rows of equal weight would give a mean that is as precise."""
    return float(weights.sum() ** 2 / (np.square(weights).sum() or 1))


def capped(factors: Array, weights: Array, cap: float) -> Array:
    """The factors, scaled and cut off so that none exceeds the cap and the total weight stays as it is."""
    order = np.argsort(-factors, kind="stable")
    ours, theirs = np.maximum(factors[order], 1e-100), weights[order]
    scales = (theirs.sum() - cap * (np.cumsum(theirs) - theirs)) / np.cumsum((ours * theirs)[::-1])[::-1]
    first_uncut = np.argmax(scales * ours <= cap * (1 + 1e-9))
    return np.asarray(np.minimum(np.maximum(factors, 1e-100) * scales[first_uncut], cap))
