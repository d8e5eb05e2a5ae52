"""The nearest-neighbour graph, without links within a group: outlier scores and label propagation."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from synth.curate.selection.pool import BLOCK_CELLS, Pool
from synth.data.columns import Array
from synth.engine.executor import ranges
from synth.models.vectors import unit
from synth.search.neighbours import NeighbourIndex

MOST_PAIRS, FEWEST_KEYS, JOB_ROWS = 5e8, 5000, 4096
TEMPERATURE = 0.07
"""The cosine distance over which a neighbour's weight falls to 1/e."""
OUTLIER_NEIGHBOURS, LINKS, SPREAD, ROUNDS = 5, 10, 0.8, 25
FEWEST_CLASSES_AT_ONCE = 16


def key_count(pool: Pool) -> int:
    """In a large pool, neighbours are sought in a sample of this size, so that time grows linearly."""
    return max(int(MOST_PAIRS / len(pool)), FEWEST_KEYS)


def neighbours(pool: Pool, keys: Array, count: int, cosine: bool = True) -> tuple[Array, Array]:
    """Cosine or Euclidean distances to the nearest keys, and those keys' places among `keys`."""
    scaled: Callable[[Array], Array] = unit if cosine else np.asarray
    index, units = NeighbourIndex(scaled(pool.vectors[keys]), pool.device), pool.units

    def near(start: int) -> tuple[Array, Array]:
        span = slice(start, start + JOB_ROWS)
        return index.nearest(scaled(pool.vectors[span]), count, (units[span], units[keys]))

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


def propagate_labels(pool: Pool) -> tuple[Array, Array]:
    """Each row's likeliest class, and that class's share of what reaches the row: zero if nothing does."""
    keys = np.lexsort((pool.random_keys("graph"), pool.classes < 0))[: key_count(pool)]
    distances, places = neighbours(pool, keys, LINKS)
    starts = np.repeat(np.arange(len(pool)), places.shape[1])
    links = sparse.csr_array(
        (np.exp(-distances.ravel() / TEMPERATURE), (starts, keys[places.ravel()])), (len(pool),) * 2
    )
    links = links + links.T
    scale = sparse.diags_array(np.maximum(links.sum(1), 1e-30) ** -0.5)
    links = scale @ links @ scale * SPREAD
    classes, (best, total) = np.zeros(len(pool), int), np.zeros((2, len(pool)), np.float32)
    size = max(BLOCK_CELLS // len(pool), FEWEST_CLASSES_AT_ONCE)
    for block in ranges(len(pool.labels), size):
        seeds = (pool.classes[:, None] == block).astype(np.float32)
        reached = seeds = seeds / seeds.sum(0)  # a class with few labels spreads as far as one with many
        for _ in range(ROUNDS):
            reached = links @ reached + seeds
        classes = np.where(reached.max(1) > best, block.start + reached.argmax(1), classes)
        best, total = np.maximum(best, reached.max(1)), total + reached.sum(1)
    return classes, best / np.maximum(total, 1e-30)
