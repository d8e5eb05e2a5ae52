"""A linear classifier on embeddings."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from synth.data.columns import Array
from synth.training.scaling import centre_and_scale

TOLERANCE, MOST_ITERATIONS, HISTORY = 1e-3, 100, 5
MOST_LOGITS, BLOCK_LOGITS = 1 << 24, 1 << 22
"""The most rows times classes that scikit-learn is given, and the size of a block beyond that."""

# A probe stopped early is a little more regularised, and nothing that a user can fix.
warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.linear_model._logistic")


@dataclass(frozen=True)
class Probe:
    """Two plain arrays, so it can be stored in a record and used without scikit-learn."""

    weights: Array
    """`[width, classes]`"""
    bias: Array

    @classmethod
    def fit(
        cls, vectors: Array, classes: Array, count: int, weights: Array | None = None, penalty: float = 30
    ) -> "Probe":
        """Fit a logistic regression. A class that has no rows is never predicted.

        Args:
            vectors: `[rows, width]`.
            classes: Each row's class number.
            count: The number of classes.
            weights: Each row's weight in the loss. By default, one.
            penalty: The strength of the L2 penalty: the inverse of scikit-learn's `C`.
        """
        matrix, bias = np.zeros((vectors.shape[1], count), np.float32), np.full(count, -1e4, np.float32)
        present, numbers = np.unique(classes, return_inverse=True)
        bias[present] = 0
        if len(present) > 1:
            centre, scale = centre_and_scale(vectors)
            slopes, intercepts = _regression((vectors - centre) / scale, numbers, weights, penalty)
            fitted = present[-len(intercepts) :]  # two classes share one column of slopes
            matrix[:, fitted] = slopes / scale
            bias[fitted] = intercepts - centre @ matrix[:, fitted]
        return cls(matrix, bias)

    def logits(self, vectors: Array) -> Array:
        return np.asarray(vectors @ self.weights + self.bias)

    def probabilities(self, vectors: Array) -> Array:
        return np.asarray(softmax(self.logits(vectors), axis=1))


def _regression(vectors: Array, classes: Array, weights: Array | None, penalty: float) -> tuple[Array, Array]:
    """Slopes `[width, classes]` and intercepts. scikit-learn holds every row's logits at once."""
    count = int(classes.max()) + 1
    tolerance = min(TOLERANCE, 0.1 / count)  # a class's gradient shrinks with its share of the rows
    if count > 2 and len(vectors) * count > MOST_LOGITS:
        return _blockwise_regression(vectors, classes, weights, penalty, tolerance)
    model = LogisticRegression(C=1 / penalty, tol=tolerance, max_iter=MOST_ITERATIONS)
    model.fit(vectors, classes, weights)
    return model.coef_.T, model.intercept_


def _blockwise_regression(
    vectors: Array, classes: Array, weights: Array | None, penalty: float, tolerance: float
) -> tuple[Array, Array]:
    """scikit-learn's loss, summed over blocks of rows."""
    import torch
    from torch.nn.functional import cross_entropy

    count, weights = int(classes.max()) + 1, np.ones(len(vectors)) if weights is None else weights
    inputs, shares = (torch.as_tensor(x, dtype=torch.float32) for x in (vectors, weights / weights.sum()))
    columns = (each.split(max(BLOCK_LOGITS // count, 1)) for each in (inputs, torch.tensor(classes), shares))
    blocks, decay = [*zip(*columns, strict=True)], float(penalty / weights.sum())
    slopes = torch.zeros(vectors.shape[1], count, requires_grad=True)
    intercepts = torch.zeros(count, requires_grad=True)

    def loss() -> float:
        slopes.grad, intercepts.grad = decay * slopes.detach(), None
        total = decay / 2 * float(slopes.detach().square().sum())
        for block, truth, share in blocks:
            part = cross_entropy(torch.addmm(intercepts, block, slopes), truth, reduction="none") @ share
            part.backward()
            total += part.item()
        return total

    torch.optim.LBFGS(
        [slopes, intercepts],
        max_iter=MOST_ITERATIONS,
        tolerance_grad=tolerance,
        history_size=HISTORY,
        line_search_fn="strong_wolfe",
    ).step(loss)
    return slopes.detach().numpy(), intercepts.detach().numpy()


def out_of_fold(vectors: Array, classes: Array, folds: Array, penalty: float = 30) -> Array:
    """Each row's logits from a probe that saw no row of its fold. Keep a group's rows in one fold."""
    count = int(classes.max()) + 1
    logits = np.empty((len(vectors), count), np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        logits[held] = Probe.fit(vectors[~held], classes[~held], count, penalty=penalty).logits(vectors[held])
    return logits
