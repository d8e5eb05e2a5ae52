"""Ways to choose a batch of rows to label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from synth.curate.selection.pool import Pool
from synth.curate.selection.teaching import name_of_probe, taught
from synth.data.columns import Array, codes
from synth.models.vectors import unit
from synth.search.neighbours import nearest
from synth.training.probe import Probe

AT_ONCE, SAMPLE, COMMITTEE = 256, 3000, 7
RIDGE, LEAST_DOUBT, LEAST_LESSON = 4, 0.02, 0.3
"""The ridge is for each dimension. No row counts for nothing, and a label always teaches something."""
NEEDS_LABELS = ("hybrid", "uncertainty", "committee", "change")
Offer = Callable[[Array, Array, int], Array]
"""From the candidates, the rows that are chosen already and a count, to so many candidates, best first."""


@dataclass(frozen=True)
class QueryBatch:
    rows: Array
    strategy: str
    """The one that was used: until two classes have labels, there is no model to ask."""
    model: str | None


def ask(pool: Pool, candidates: Array, count: int, strategy: str, similarity: float) -> QueryBatch:
    if strategy in NEEDS_LABELS and len(pool.labels) < 2:
        strategy = "diversity"
    probe, directions = taught(pool) if strategy in NEEDS_LABELS else None, unit(pool.vectors)
    offer = _offer(pool, strategy, probe, directions)
    contents = codes(pool.rows["sha256"].fill_null(pool.rows["id"]))[0]
    candidates = candidates[np.sort(np.unique(contents[candidates], return_index=True)[1])]
    candidates, chosen = (
        candidates[~np.isin(contents[candidates], contents[pool.classes >= 0])],
        candidates[:0],
    )
    while len(chosen) < count and len(candidates):
        offered = offer(candidates, chosen, min(count - len(chosen), len(candidates), AT_ONCE))
        twins, accepted = directions[offered] @ directions[offered].T >= similarity, list[int]()
        for place in range(len(offered)):
            if not twins[place][accepted].any():
                accepted.append(place)
        chosen = np.r_[chosen, offered[accepted]]
        if len(chosen) < count:
            free = (directions @ directions[offered[accepted]].T).max(1) < similarity
            free[offered] = False
            candidates = candidates[free[candidates]]
    return QueryBatch(chosen, strategy, name_of_probe(probe) if probe else None)


def _offer(pool: Pool, strategy: str, probe: Probe | None, directions: Array) -> Offer:
    if probe is None:
        scores = pool.random_keys("query")
    elif strategy == "committee":
        scores = _disagreement(pool)
    else:
        odds = probe.probabilities(pool.vectors)
        scores = _expected_gradient(odds, pool.vectors) if strategy == "change" else _margin_uncertainty(odds)
    if strategy not in ("hybrid", "diversity"):
        return lambda candidates, _, count: candidates[np.argsort(-scores[candidates], kind="stable")[:count]]
    labelled = np.flatnonzero(pool.classes >= 0)

    def offer(candidates: Array, chosen: Array, count: int) -> Array:
        known = np.r_[labelled, chosen]
        sample = candidates[np.argsort(pool.random_keys(f"query/{len(known)}")[candidates])[:SAMPLE]]
        if strategy == "diversity":
            return np.asarray(sample[_covering(directions[sample], directions[known], count, pool.device)])
        return np.asarray(sample[_informative(pool.vectors, np.sqrt(scores), sample, known, count)])

    return offer


def _margin_uncertainty(odds: Array) -> Array:
    """One less the margin between the two likeliest classes."""
    second, first = np.partition(odds, -2, axis=1)[:, -2:].T
    return np.asarray(1 - first + second)


def _expected_gradient(odds: Array, vectors: Array) -> Array:
    """The length of the probe's gradient, averaged over the labels that the row may turn out to have."""
    errors = np.sqrt(np.maximum(np.vecdot(odds, odds)[:, None] - 2 * odds + 1, 0))
    return np.asarray(np.vecdot(odds, errors) * np.sqrt(np.vecdot(vectors, vectors) + 1))


def _disagreement(pool: Pool) -> Array:
    """The Jensen-Shannon divergence among probes that weigh the labelled rows at random."""
    mean, entropy = np.zeros((len(pool), len(pool.labels))), np.zeros(len(pool))
    for weights in pool.random("committee").exponential(size=(COMMITTEE, int((pool.classes >= 0).sum()))):
        odds = taught(pool, weights).probabilities(pool.vectors)
        mean += odds / COMMITTEE
        entropy += entr(odds).sum(1) / COMMITTEE
    return np.asarray(entr(mean).sum(1) - entropy)


def _informative(vectors: Array, doubt: Array, sample: Array, known: Array, count: int) -> list[int]:
    """Always the row whose label most shrinks a linear model's variance over the sample's doubtful rows.

    This is a greedy A-optimal design. Each choice changes the model's covariance by rank one.
    """
    rows, taught_by, width = vectors[sample], vectors[known], vectors.shape[1]
    worth, lessons = (doubt[sample] + LEAST_DOUBT).astype(np.float32), np.maximum(doubt[known], LEAST_LESSON)
    precision = (taught_by.T * lessons) @ taught_by + RIDGE * width * np.eye(width)
    pulls = rows @ np.linalg.inv(precision).astype(np.float32)
    felt = pulls @ ((rows.T * worth) @ rows / len(rows))
    gains, variances = np.vecdot(pulls, felt), np.vecdot(pulls, rows) + 1 / worth
    chosen: list[int] = []
    for _ in range(count):
        offers = gains / variances
        offers[chosen] = -np.inf
        chosen.append(best := int(offers.argmax()))
        shared = pulls @ rows[best]
        share = shared / variances[best]
        gains += share * (share * gains[best] - 2 * (pulls @ felt[best]))
        variances -= share * shared
        pulls -= np.outer(share, pulls[best])
        felt -= np.outer(share, felt[best])
    return chosen


def _covering(rows: Array, known: Array, count: int, device: str) -> list[int]:
    """Always the row that brings the others nearest to a labelled one.

    A row's gain only falls as others are chosen, so only the best need be brought up to date.
    """
    closeness = np.exp(rows @ rows.T - 1)
    cover = np.zeros(len(rows), np.float32)
    if len(known):
        cover = np.exp(-np.square(nearest(rows, known, 1, device)[0][:, 0]) / 2)
    gains, chosen = np.maximum(closeness - cover, 0).sum(1), list[int]()
    while len(chosen) < count:
        best = int(gains.argmax())
        gains[best] = np.maximum(closeness[best] - cover, 0).sum()
        if gains.argmax() == best:
            chosen.append(best)
            cover, gains[best] = np.maximum(cover, closeness[best]), -1
    return chosen
