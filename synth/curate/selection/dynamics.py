"""What training a linear layer shows about each row: EL2N, GraNd and forgetting events."""

import numpy as np
from scipy.special import softmax

from synth.data.columns import Array

EPOCHS, EARLY_EPOCH, BATCH, STEP = 10, 2, 64, 40.0
KINDS = ("el2n", "grand", "forgetting")


def training_scores(vectors: Array, classes: Array, seed: int) -> Array:
    """`[kinds, rows]` from one run of stochastic gradient descent on standardised vectors.

    EL2N is the length of the error early in training, and GraNd that of the layer's gradient. A row is
    forgotten when it is answered wrongly after having been answered rightly; one never learned counts most.
    """
    random, count, width = np.random.default_rng(seed), int(classes.max()) + 1, vectors.shape[1]
    weights, bias = np.zeros((width, count), np.float32), np.zeros(count, np.float32)
    errors, forgotten = np.zeros(len(vectors)), np.zeros(len(vectors))
    known, learned = np.zeros(len(vectors), bool), np.zeros(len(vectors), bool)
    for epoch in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(vectors)), -(-len(vectors) // BATCH)):
            inputs, own = vectors[batch], (np.arange(len(batch)), classes[batch])
            error = softmax(inputs @ weights + bias, axis=1)
            right = error.argmax(1) == own[1]
            forgotten[batch] += known[batch] & ~right
            known[batch] = right
            error[own] -= 1
            if epoch == EARLY_EPOCH:
                errors[batch] = np.linalg.norm(error, axis=1)
            error *= STEP / (width + BATCH) / BATCH
            weights -= inputs.T @ error
            bias -= error.sum(0)
        learned |= known
    gradients = errors * np.sqrt(np.vecdot(vectors, vectors) + 1)
    # The error, at most the root of two, orders rows that were forgotten equally often.
    return np.stack([errors, gradients, np.where(learned, forgotten, EPOCHS) + errors / 100])
