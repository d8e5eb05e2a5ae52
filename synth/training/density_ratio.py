"""How much more often one set has rows like each row than another does, by a linear probe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from synth.data.columns import Array

MOST_STEPS = 200


def log_ratios(blocks: Sequence[Any], target: Array, source: Array, penalty: float) -> Array:
    """log P(target) / P(source) for each row of the features, which are dense or sparse blocks of columns.

    `target` and `source` are each row's weight in the two sets, so a row that is in both is stored once.
    The probe is a logistic model at equal priors, fitted by the calibration loss: its odds, as weights, give
    the source the target's mean of every feature, as far as the penalty allows. The likelihood would spend
    the probe on telling single rows apart, and undo less of the shift.
    """
    inside = source > 0
    size, log_weights = inside.sum(), np.log(source[inside])
    scales, cuts = [*map(_spread, blocks)], np.cumsum([block.shape[1] for block in blocks])[:-1]

    def logits(slopes: Array) -> Array:
        parts = zip(blocks, np.split(slopes.astype(np.float32), cuts), scales, strict=True)
        return np.asarray(sum(block @ (own / scale) for block, own, scale in parts), np.float64)

    def loss(slopes: Array) -> tuple[float, Array]:
        found, errors = logits(slopes), -target / target.sum()
        value = errors @ found + logsumexp(found[inside] + log_weights) + penalty / size / 2 * slopes @ slopes
        errors[inside] += softmax(found[inside] + log_weights)
        gaps = [
            errors.astype(np.float32) @ block / scale for block, scale in zip(blocks, scales, strict=True)
        ]
        return value, np.concatenate(gaps) + penalty / size * slopes

    start, options = np.zeros(sum(b.shape[1] for b in blocks)), {"maxiter": MOST_STEPS, "gtol": 1e-4}
    found = logits(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)
    return np.asarray(found - logsumexp(found[inside], b=source[inside] / source.sum()))


def _spread(block: Any) -> Array:
    """A sparse column of zeros and ones has its own. A dense block has one, so weak directions stay weak."""
    means = np.asarray(block.mean(0, dtype=np.float64))
    if isinstance(block, np.ndarray):
        variance = np.einsum("ij,ij->", block, block, dtype=np.float64) / block.size - np.square(means).mean()
    else:
        variance = means * (1 - means)
    return np.asarray(np.sqrt(np.where(variance > 1e-12, variance, 1)), np.float32)
