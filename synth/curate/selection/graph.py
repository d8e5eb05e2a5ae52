"""Each row's nearest neighbours outside its own group, and what follows from them."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from synth.curate.selection.pool import Pool
from synth.data.columns import Array
from synth.models.vectors import unit
from synth.search.neighbours import nearest

MOST_PAIRS, FEWEST_KEYS, JOB_ROWS = 5e8, 5000, 4096
TEMPERATURE = 0.07
"""The cosine distance over which a neighbour's say falls to 1/e."""
OUTLIER_NEIGHBOURS, LINKS, SPREAD, ROUNDS = 5, 10, 0.8, 25


def key_count(pool: Pool) -> int:
    """In a large pool, neighbours are sought in a sample of this size, so that time grows linearly."""
    return max(int(MOST_PAIRS / len(pool)), FEWEST_KEYS)


def neighbours(pool: Pool, keys: Array, count: int, cosine: bool = True) -> tuple[Array, Array]:
    """Cosine or Euclidean distances to the nearest keys, and those keys' places among `keys`."""
    scaled: Callable[[Array], Array] = unit if cosine else np.asarray
    theirs, units = scaled(pool.vectors[keys]), pool.units

    def near(start: int) -> tuple[Array, Array]:
        span = slice(start, start + JOB_ROWS)
        return nearest(scaled(pool.vectors[span]), theirs, count, pool.device, (units[span], units[keys]))

    distances, places = zip(
        *pool.distributed_map(near, range(0, len(pool), JOB_ROWS), "neighbours"), strict=True
    )
    lengths = np.concatenate(distances)
    return np.square(lengths) / 2 if cosine else lengths, np.concatenate(places)


def outlier_scores(pool: Pool) -> Array:
    """The distance to the nearest rows, where 1 is the median."""

    def compute() -> Array:
        keys = np.argsort(pool.random_keys("outliers"))[:FEWEST_KEYS]
        near = neighbours(pool, keys, OUTLIER_NEIGHBOURS, cosine=False)[0]
        distances = np.ma.masked_invalid(near).mean(1).filled(0)
        return np.asarray(distances / (np.median(distances) or 1), float)

    return pool.disk_cache("outliers", compute)


def propagated(pool: Pool) -> Array:
    """`[rows, classes]`: each class's share of what reaches a row along the graph. Zeros if nothing does."""
    labelled = np.flatnonzero(pool.classes >= 0)
    keys = np.lexsort((pool.random_keys("graph"), pool.classes < 0))[: key_count(pool)]
    distances, places = neighbours(pool, keys, LINKS)
    starts = np.repeat(np.arange(len(pool)), places.shape[1])
    links = sparse.csr_array(
        (np.exp(-distances.ravel() / TEMPERATURE), (starts, keys[places.ravel()])), (len(pool),) * 2
    )
    links = links + links.T
    scale = sparse.diags_array(np.maximum(links.sum(1), 1e-30) ** -0.5)
    links = scale @ links @ scale * SPREAD
    seeds = np.zeros((len(pool), len(pool.labels)), np.float32)
    seeds[labelled, pool.classes[labelled]] = 1
    reached = seeds = seeds / seeds.sum(0)  # a class with few labels spreads as far as one with many
    for _ in range(ROUNDS):
        reached = links @ reached + seeds
    return np.asarray(reached / np.maximum(reached.sum(1, keepdims=True), 1e-30))
