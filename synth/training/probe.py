"""A linear classifier on embeddings."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from synth.data.columns import Array

# A probe stopped early is a little more regularised, and nothing for a user to mend.
warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.linear_model._logistic")


def spread_of(vectors: Array) -> tuple[Array, float]:
    """The centre, and one scale for all dimensions: embeddings of any model then suit one regulariser."""
    return vectors.mean(0), float(np.sqrt(vectors.var(0).mean())) or 1.0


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
        """Logistic regression on classes numbered below `count`. One that has no rows is never predicted."""
        matrix, bias = np.zeros((vectors.shape[1], count), np.float32), np.full(count, -1e4, np.float32)
        present = np.unique(classes)
        bias[present] = 0
        if len(present) > 1:
            centre, scale = spread_of(vectors)
            model = LogisticRegression(C=1 / penalty, tol=1e-3).fit(
                (vectors - centre) / scale, classes, weights
            )
            fitted = present[-len(model.coef_) :]  # two classes share one row of coefficients
            matrix[:, fitted] = model.coef_.T / scale
            bias[fitted] = model.intercept_ - centre @ matrix[:, fitted]
        return cls(matrix, bias)

    def logits(self, vectors: Array) -> Array:
        return np.asarray(vectors @ self.weights + self.bias)

    def probabilities(self, vectors: Array) -> Array:
        return np.asarray(softmax(self.logits(vectors), axis=1))


def out_of_fold(vectors: Array, classes: Array, folds: Array, penalty: float = 30) -> Array:
    """Each row's logits from a probe that saw no row of its fold. Keep a group's rows in one fold."""
    count = int(classes.max()) + 1
    logits = np.empty((len(vectors), count), np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        logits[held] = Probe.fit(vectors[~held], classes[~held], count, penalty=penalty).logits(vectors[held])
    return logits
