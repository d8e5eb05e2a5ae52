"""Finding wrong labels from out-of-fold predictions, with confident learning."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from synth.curate.selection.graph import TEMPERATURE, key_count, neighbours
from synth.curate.selection.pool import Pool, row_blocks
from synth.data.cache import key_of
from synth.data.columns import Array, rank_within
from synth.training.probe import Probe

FOLDS, FEWEST_UNITS = 5, 5
PENALTIES = (0.01, 0.1, 0.7)
"""For each dimension. The one that predicts a fold best is used."""
MOST_FITTED = 20_000
SUSPECT_RATIO = 4
"""A label is suspect if another class is so many times as likely."""
NEIGHBOURS, VOTE_SHARES = 30, (0, 0.25, 0.5, 0.75)


@dataclass(frozen=True)
class LabelIssues:
    """A value for every row. One that could not be scored has NaN, and is no suspect."""

    scores: Array
    """One less the probability of the row's label."""
    suspects: Array
    suggested: Array
    """The likeliest class."""


def find_label_issues(pool: Pool) -> LabelIssues:
    """The models are fitted on training rows only, and then score held-out rows too."""
    training = _rows_to_fit(pool)
    known = np.unique(pool.classes[training])
    scores, suspects, suggested = np.full(len(pool), np.nan), np.zeros(len(pool), bool), pool.classes.copy()
    if len(known) > 1:
        rows = np.flatnonzero(np.isin(pool.classes, known))
        classes, is_training = np.searchsorted(known, pool.classes[rows]), np.isin(rows, training)
        scores[rows], suspects[rows], likeliest = pool.disk_cache(
            ("label issues", key_of(training)), lambda: _scored(pool[rows], classes, is_training)
        )
        suggested[rows] = known[likeliest.astype(int)]
    return LabelIssues(scores, suspects, suggested)


def _rows_to_fit(pool: Pool) -> Array:
    """The labelled training rows (or all, if none trains) of the classes that have enough to learn from."""
    labelled = pool.classes >= 0
    if (training := labelled & pool.rows.equals("split", "train")).any():
        labelled = training
    rows = np.flatnonzero(labelled)
    pairs = np.unique(pool.classes[rows] * len(pool) * 2 + pool.units[rows])
    units = np.bincount(pairs // (len(pool) * 2), minlength=len(pool.labels))
    return np.asarray(rows[units[pool.classes[rows]] >= FEWEST_UNITS])


def _scored(pool: Pool, classes: Array, is_training: Array) -> Array:
    """`[3, rows]`: the fields of `LabelIssues`, from a mix of a probe's prediction and the neighbours' votes.

    A row is confidently of a class if it scores as well as that class's rows do on average. Training rows
    and held-out rows have separate averages, so a held-out label never changes a training row's result.
    """
    training, count, everything = np.flatnonzero(is_training), classes.max() + 1, np.arange(len(pool))
    # A sample takes the classes in turn, so that it holds the rare ones whole.
    turns = rank_within(classes[training], np.argsort(pool.random_keys("teachers")[training]))
    training = training[np.argsort(turns, kind="stable")]
    probes, votes = _cross_validated(pool, classes, training), _votes(pool, classes, training)
    probed, voted = np.empty(len(pool), np.float32), votes[everything, classes]
    for probe, rows in probes:
        probed[rows] = _label_probabilities(probe, pool.vectors, classes, rows)
    share = min(VOTE_SHARES, key=lambda share: _loss(((1 - share) * probed + share * voted)[training]))
    own = (1 - share) * probed + share * voted

    best, (likeliest, confident) = np.empty_like(own), np.empty((2, len(pool)), int)
    suspects = np.zeros(len(pool), bool)
    for part in (is_training, ~is_training):
        sizes = np.bincount(classes[part], minlength=count)
        means = np.bincount(classes[part], own[part], count) / np.maximum(sizes, 1)
        thresholds = np.where(sizes, means, np.inf) - 1e-6
        for probe, rows in probes:
            for block in row_blocks(rows[part[rows]], count):
                mixed = (1 - share) * probe.probabilities(pool.vectors[block])
                mixed += share * votes[block].toarray()
                best[block], likeliest[block] = mixed.max(1), mixed.argmax(1)
                mixed *= mixed >= thresholds
                confident[block] = np.where(mixed.any(1), mixed.argmax(1), -1)
        beaten = likeliest[part] != classes[part]
        suspects[part] = beaten & _flagged(own[part], best[part], confident[part], classes[part])
    return np.array([1 - own, suspects, likeliest])


def _flagged(own: Array, best: Array, confident: Array, classes: Array) -> Array:
    """The share of a label's confident rows that are of another class is its error rate, and so many of its
    least likely rows are flagged. So is a row whose label is far less likely than the best, which that count
    misses where errors are few.
    """
    counted = confident >= 0
    wrong = np.bincount(classes, counted & (confident != classes))
    errors = np.rint(np.bincount(classes) * wrong / np.maximum(np.bincount(classes, counted), 1))
    least = rank_within(classes, np.argsort(own, kind="stable")) < errors[classes]
    return np.asarray(own * np.where(least, 1, SUSPECT_RATIO) < best)


def _loss(label_probabilities: Array) -> float:
    """Bounded, or wrong labels would decide what is best."""
    return float(-np.log(label_probabilities + 0.02).mean())


def _balanced_weights(classes: Array) -> Array:
    """Weights under which all classes count alike. Otherwise a rare label would always look wrong."""
    counts = np.bincount(classes)
    return np.asarray(len(classes) / np.count_nonzero(counts) / counts[classes], np.float32)


def _label_probabilities(probe: Probe, vectors: Array, classes: Array, rows: Array) -> Array:
    blocks = row_blocks(rows, len(probe.bias))
    return np.concatenate([probe.probabilities(vectors[b])[np.arange(len(b)), classes[b]] for b in blocks])


def _cross_validated(pool: Pool, classes: Array, training: Array) -> list[tuple[Probe, Array]]:
    """For each fold, a probe that was fitted without it, and the fold's rows. A group lies in one fold."""
    count, vectors = int(classes.max()) + 1, pool.vectors
    firsts = training[np.sort(np.unique(pool.units[training], return_index=True)[1])]
    by_unit = np.zeros(pool.units.max() + 1, int)
    by_unit[pool.units[firsts]] = rank_within(classes[firsts], np.arange(len(firsts))) + classes[firsts]
    folds = by_unit[pool.units] % FOLDS

    def fitted(fold: int, penalty: float, most: int) -> Probe:
        rows = training[folds[training] != fold][:most]
        weights = _balanced_weights(classes[rows])
        return Probe.fit(vectors[rows], classes[rows], count, weights, penalty * vectors.shape[1])

    def loss(penalty: float) -> float:
        fold, most = folds[training[0]], MOST_FITTED // 4
        held = training[folds[training] == fold][:most]
        return _loss(_label_probabilities(fitted(fold, penalty, most), vectors, classes, held))

    penalty, used = (
        PENALTIES[int(np.argmin(pool.distributed_map(loss, PENALTIES)))],
        np.unique(folds).tolist(),
    )
    probes = pool.distributed_map(lambda fold: fitted(fold, penalty, MOST_FITTED), used, "probes")
    return [(probe, np.flatnonzero(folds == fold)) for probe, fold in zip(probes, used, strict=True)]


def _votes(pool: Pool, classes: Array, training: Array) -> sparse.csr_array:
    """`[rows, classes]`: each class's share of a row's nearest training rows outside its own group."""
    keys = training[: key_count(pool)]
    distances, places = neighbours(pool, keys, NEIGHBOURS)
    weights = np.exp(-distances / TEMPERATURE) * _balanced_weights(classes[keys])[places]
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-30)
    starts, shape = np.arange(0, weights.size + 1, weights.shape[1]), (len(pool), classes.max() + 1)
    votes = sparse.csr_array((weights.ravel(), classes[keys][places].ravel(), starts), shape)
    votes.sum_duplicates()
    return votes
