"""One order of all the rows, of which any prefix is a selection."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from synth.curate.selection.confident_learning import find_label_issues
from synth.curate.selection.coresets import cells, herding, k_center
from synth.curate.selection.dynamics import KINDS, training_scores
from synth.curate.selection.pool import Pool
from synth.data.cache import key_of
from synth.data.columns import Array, rank_within
from synth.errors import SynthError

RUNS = 4
GREEDY: dict[str, Callable[[Array], Array]] = {"herding": herding, "k-center": k_center}


@dataclass(frozen=True)
class Ranking:
    order: Array
    floor_rows: int
    """So many rows at its start meet every floor."""
    suspects: Array
    difficulty: Array


def ranked(pool: Pool, method: str, slices: list[Array], floor: int, screen: bool) -> Ranking:
    """After the floors, classes keep their shares, and the method orders the rows within each."""
    suspects, difficulty = np.zeros(len(pool), bool), np.full(len(pool), np.nan)
    random_keys = pool.random_keys("select")
    if method in KINDS and ((pool.classes < 0).any() or len(pool.labels) < 2):
        raise SynthError(
            f"'{method}' needs a label on every row, and two classes or more. Try --method herding."
        )
    last, sort_keys = suspects, random_keys
    if method != "random":
        issues = find_label_issues(pool)
        suspects, difficulty = issues.suspects, issues.scores
        # A search for odd rows would find the errors that were not flagged, so it skips any beaten label.
        last = screen & (suspects if method == "herding" else issues.suggested != pool.classes)
        sort_keys = pool.disk_cache((method, key_of(last)), lambda: _sort_keys(pool, method, last))
    classes = pool.classes + 1
    ranks = rank_within(classes, np.lexsort((random_keys, np.where(last, difficulty, sort_keys), last)))
    order = np.lexsort((random_keys, (ranks + 0.5) / np.bincount(classes)[classes], last))
    order, floor_rows = _floors_first(order, slices, floor)
    return Ranking(order, floor_rows, suspects, difficulty)


def _sort_keys(pool: Pool, method: str, last: Array) -> Array:
    """Lower for the rows of a class that should be taken sooner."""
    if method in KINDS:
        return np.asarray(-pool.disk_cache("training", lambda: _training_dynamics(pool))[KINDS.index(method)])
    trusted = np.flatnonzero(~last)
    trusted = trusted[np.lexsort((pool.random_keys("cells")[trusted], pool.classes[trusted]))]
    classes = np.split(trusted, np.flatnonzero(np.diff(pool.classes[trusted])) + 1)
    sort_keys = np.ones(len(pool))
    if method == "prototypes":
        for members, distances in zip(
            classes, pool.distributed_map(lambda m: _from_prototype(pool, m), classes), strict=True
        ):
            sort_keys[members] = -distances
        return sort_keys
    jobs = [cell for members in classes for cell in cells(pool.vectors, members)]
    for cell, order in zip(
        jobs, pool.distributed_map(lambda c: GREEDY[method](pool.vectors[c]), jobs, method), strict=True
    ):
        sort_keys[cell[order]] = (np.arange(len(cell)) + 0.5) / len(cell)
    return sort_keys


def _training_dynamics(pool: Pool) -> Array:
    seeds = pool.random("training").integers(1 << 62, size=RUNS).tolist()
    runs = pool.distributed_map(
        lambda seed: training_scores(pool.vectors, pool.classes, seed), seeds, "proxies"
    )
    return np.asarray(np.mean(runs, 0))


def _from_prototype(pool: Pool, members: Array) -> Array:
    """A class's prototype is its mean. Rows with no label have the centres of a k-means."""
    from synth.search.clusters import kmeans

    count = 1 if pool.classes[members[0]] >= 0 else max(round(len(members) ** 0.5 / 4), 1)
    vectors = pool.vectors[members]
    if count == 1:
        return np.asarray(np.linalg.norm(vectors - vectors.mean(0), axis=1))
    return kmeans(vectors, count, pool.seed, pool.device)[2]


def _floors_first(order: Array, slices: list[Array], floor: int) -> tuple[Array, int]:
    """Each slice's first few rows move to the front: every slice's first, then every slice's second."""
    places, turns = np.argsort(order), np.full(len(order), floor)
    for members in slices:
        first = members[np.argsort(places[members])[:floor]]
        turns[first] = np.minimum(turns[first], np.arange(len(first)))
    return np.lexsort((places, turns)), int((turns < floor).sum())
