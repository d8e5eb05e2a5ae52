"""Judging labels by out-of-fold predictions, with confident learning."""

from dataclasses import dataclass

import numpy as np

from synth.curate.selection.graph import TEMPERATURE, key_count, neighbours
from synth.curate.selection.pool import Pool
from synth.data.columns import Array, equals, rank_within
from synth.training.probe import Probe

FOLDS, FEWEST_UNITS = 5, 5
PENALTIES = (0.01, 0.1, 0.7)
"""For each dimension. The one that predicts a fold best is used."""
MOST_TAUGHT = 20_000
PLAINLY = 4
"""A label is suspect if another class is so many times as likely."""
NEIGHBOURS, VOTE_SHARES = 30, (0, 0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Verdict:
    """A value for every row. One that could not be judged has NaN, and is no suspect."""

    scores: Array
    """One less the probability of the row's label."""
    suspects: Array
    suggested: Array
    """The likeliest class."""


def judged(pool: Pool) -> Verdict:
    teachers = _teachers(pool)
    known = np.unique(pool.classes[teachers])
    scores, suspects, suggested = np.full(len(pool), np.nan), np.zeros(len(pool), bool), pool.classes.copy()
    if len(known) > 1:
        rows = np.flatnonzero(np.isin(pool.classes, known))
        own, teaching = np.searchsorted(known, pool.classes[rows]), np.isin(rows, teachers)
        odds = pool.disk_cache(("odds", teachers.tolist()), lambda: _odds(pool[rows], own, teaching))
        scores[rows], suggested[rows] = 1 - odds[np.arange(len(rows)), own], known[odds.argmax(1)]
        for part in (teaching, ~teaching):  # held-out labels have no say about training ones
            suspects[rows[part]] = _flagged(odds[part], own[part])
    return Verdict(scores, suspects, suggested)


def _teachers(pool: Pool) -> Array:
    """The labelled training rows (or all, if none trains) of the classes that have enough to learn from."""
    labelled = pool.classes >= 0
    if (training := labelled & equals(pool.rows["split"], "train")).any():
        labelled = training
    rows = np.flatnonzero(labelled)
    pairs = np.unique(pool.classes[rows] * len(pool) * 2 + pool.units[rows])
    units = np.bincount(pairs // (len(pool) * 2), minlength=len(pool.labels))
    return np.asarray(rows[units[pool.classes[rows]] >= FEWEST_UNITS])


def _odds(pool: Pool, classes: Array, teaching: Array) -> Array:
    """`[rows, classes]`: a probe's and the neighbours' opinion of each row, from outside its own group."""
    teachers = np.flatnonzero(teaching)
    # A sample takes the classes in turn, so that it holds the rare ones whole.
    turns = rank_within(classes[teachers], np.argsort(pool.random_keys("teachers")[teachers]))
    teachers = teachers[np.argsort(turns, kind="stable")]
    probes, votes = _probed(pool, classes, teachers), _voted(pool, classes, teachers)
    ours, theirs = (odds[teachers, classes[teachers]] for odds in (probes, votes))
    share = min(VOTE_SHARES, key=lambda share: _loss((1 - share) * ours + share * theirs))
    return np.asarray((1 - share) * probes + share * votes, np.float32)


def _loss(odds_of_label: Array) -> float:
    """Bounded, or wrong labels would decide what is best."""
    return float(-np.log(odds_of_label + 0.02).mean())


def _evening(classes: Array) -> Array:
    """Weights under which all classes count alike. Otherwise a rare label would always look wrong."""
    counts = np.bincount(classes)
    return np.asarray(len(classes) / np.count_nonzero(counts) / counts[classes], np.float32)


def _probed(pool: Pool, classes: Array, teachers: Array) -> Array:
    count, vectors = int(classes.max()) + 1, pool.vectors
    leaders = teachers[np.sort(np.unique(pool.units[teachers], return_index=True)[1])]
    by_unit = np.zeros(pool.units.max() + 1, int)
    by_unit[pool.units[leaders]] = rank_within(classes[leaders], np.arange(len(leaders))) + classes[leaders]
    folds = by_unit[pool.units] % FOLDS

    def fitted(fold: int, penalty: float, most: int) -> Probe:
        taught = teachers[folds[teachers] != fold][:most]
        weights = _evening(classes[taught])
        return Probe.fit(vectors[taught], classes[taught], count, weights, penalty * vectors.shape[1])

    def loss(penalty: float) -> float:
        held = teachers[folds[teachers] == folds[teachers[0]]][: MOST_TAUGHT // 4]
        odds = fitted(folds[teachers[0]], penalty, MOST_TAUGHT // 4).probabilities(vectors[held])
        return _loss(odds[np.arange(len(held)), classes[held]])

    penalty = PENALTIES[int(np.argmin(pool.distributed_map(loss, PENALTIES)))]
    used, odds = np.unique(folds).tolist(), np.empty((len(pool), count), np.float32)
    for fold, probe in zip(
        used, pool.distributed_map(lambda f: fitted(f, penalty, MOST_TAUGHT), used, "probes"), strict=True
    ):
        odds[folds == fold] = probe.probabilities(vectors[folds == fold])
    return odds


def _voted(pool: Pool, classes: Array, teachers: Array) -> Array:
    keys = teachers[: key_count(pool)]
    distances, places = neighbours(pool, keys, NEIGHBOURS)
    weights = np.exp(-distances / TEMPERATURE) * _evening(classes[keys])[places]
    votes = np.zeros((len(pool), classes.max() + 1), np.float32)
    np.add.at(votes, (np.arange(len(pool))[:, None], classes[keys][places]), weights)
    return np.asarray(votes / np.maximum(votes.sum(1, keepdims=True), 1e-30))


def _flagged(odds: Array, classes: Array) -> Array:
    """Confident learning. A row is confidently of a class if it scores as well as that class's rows do on
    average. The share of a label's confident rows that are of another class is its error rate, and so many
    of its least likely rows are flagged, if another class is likelier. So is a row whose label is plainly
    beaten, which the count misses where errors are few.
    """
    count, own = odds.shape[1], odds[np.arange(len(odds)), classes]
    sizes = np.bincount(classes, minlength=count)
    thresholds = np.where(sizes, np.bincount(classes, own, count) / np.maximum(sizes, 1), np.inf)
    sure = np.where(odds >= thresholds - 1e-6, odds, 0)
    counted = sure.any(1)
    wrong = np.bincount(classes, counted & (sure.argmax(1) != classes), count)
    errors = np.rint(sizes * wrong / np.maximum(np.bincount(classes, counted, count), 1))
    least = rank_within(classes, np.argsort(own, kind="stable")) < errors[classes]
    return np.asarray(own * np.where(least, 1, PLAINLY) < odds.max(1))
