"""Greedy coreset orders, k-center and herding. Every prefix of one represents the whole set."""

import numpy as np

from synth.data.columns import Array

CELL_ROWS = 4096
"""A larger set is cut into cells first, since each cell's rows are all compared with one another."""


def k_center(vectors: Array) -> Array:
    """The most central row, and then always the one that is furthest from those before it."""
    distances = _squared_distances(vectors)
    order, gaps = [int(distances.mean(1).argmin())], np.full(len(vectors), np.inf, np.float32)
    for _ in range(len(vectors) - 1):
        np.minimum(gaps, distances[order[-1]], out=gaps)
        gaps[order[-1]] = -np.inf
        order.append(int(gaps.argmax()))
    return np.array(order)


def herding(vectors: Array) -> Array:
    """Always the row that brings those chosen nearest to the whole, by the MMD under a Gaussian kernel."""
    kernel = _squared_distances(vectors)
    kernel /= -(kernel.mean() or 1)
    np.exp(kernel, out=kernel)
    order, density = [], kernel.mean(1, np.float64)
    scores = density.copy()
    for _ in range(len(vectors)):
        order.append(last := int(scores.argmax()))
        scores += density - kernel[last]
        scores[last] = -np.inf
    return np.array(order)


def _squared_distances(vectors: Array) -> Array:
    centred = vectors - vectors.mean(0)
    distances, squares = (-2 * centred) @ centred.T, np.vecdot(centred, centred)
    distances += squares
    distances += squares[:, None]
    return np.asarray(distances)


def cells(vectors: Array, members: Array, most: int = CELL_ROWS) -> list[Array]:
    """These rows in compact sets of at most so many, by halving each across its widest direction."""
    if len(members) <= most:
        return [members]
    sample = vectors[members[:: -(-len(members) // 2048)]]
    sample = sample - sample.mean(0)
    direction = sample[np.vecdot(sample, sample).argmax()]
    for _ in range(8):
        direction = sample @ direction @ sample
        direction /= np.linalg.norm(direction) or 1
    halves = np.array_split(members[np.argsort(vectors[members] @ direction, kind="stable")], 2)
    return [cell for half in halves for cell in cells(vectors, half, most)]
