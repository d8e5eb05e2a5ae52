"""Query strategies of active learning: ways to choose a batch of rows to label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from synth.curate.selection.pool import Pool, row_blocks
from synth.curate.selection.probing import fit_probe, name_of_probe
from synth.data.columns import Array
from synth.models.vectors import unit
from synth.search.neighbours import nearest
from synth.training.probe import Probe

AT_ONCE, SAMPLE, COMMITTEE = 256, 3000, 7
RIDGE, LEAST_WEIGHT, LEAST_KNOWN_WEIGHT = 4, 0.02, 0.3
"""The ridge is for each dimension. The others are the least weights of a candidate and of a labelled row."""
NEEDS_LABELS = ("hybrid", "uncertainty", "committee", "change")
Proposer = Callable[[Array, Array, int], Array]
"""From the candidates, the rows that are chosen already and a count, to so many candidates, best first."""


@dataclass(frozen=True)
class QueryBatch:
    rows: Array
    strategy: str
    """The one that was used: until two classes have labels, there is no model."""
    model: str | None


def query_batch(pool: Pool, candidates: Array, count: int, strategy: str, similarity: float) -> QueryBatch:
    if strategy in NEEDS_LABELS and len(pool.labels) < 2:
        strategy = "diversity"
    probe, directions = fit_probe(pool) if strategy in NEEDS_LABELS else None, unit(pool.vectors)
    propose = _proposer(pool, strategy, probe, directions)
    contents = pool.contents
    candidates = candidates[np.sort(np.unique(contents[candidates], return_index=True)[1])]
    candidates = candidates[~np.isin(contents[candidates], contents[pool.classes >= 0])]
    chosen = candidates[:0]
    while len(chosen) < count and len(candidates):
        proposed = propose(candidates, chosen, min(count - len(chosen), len(candidates), AT_ONCE))
        alike, accepted = directions[proposed] @ directions[proposed].T >= similarity, list[int]()
        for place in range(len(proposed)):
            if not alike[place][accepted].any():
                accepted.append(place)
        chosen = np.r_[chosen, proposed[accepted]]
        if len(chosen) < count:
            free = (directions @ directions[proposed[accepted]].T).max(1) < similarity
            free[proposed] = False
            candidates = candidates[free[candidates]]
    return QueryBatch(chosen, strategy, name_of_probe(probe) if probe else None)


def _proposer(pool: Pool, strategy: str, probe: Probe | None, directions: Array) -> Proposer:
    scores = pool.random_keys("query") if probe is None else _scores(pool, strategy, probe)
    if strategy not in ("hybrid", "diversity"):
        return lambda candidates, _, count: candidates[np.argsort(-scores[candidates], kind="stable")[:count]]
    labelled = np.flatnonzero(pool.classes >= 0)

    def propose(candidates: Array, chosen: Array, count: int) -> Array:
        known = np.r_[labelled, chosen]
        sample = candidates[np.argsort(pool.random_keys(f"query/{len(known)}")[candidates])[:SAMPLE]]
        if strategy == "diversity":
            return np.asarray(
                sample[_facility_location(directions[sample], directions[known], count, pool.device)]
            )
        return np.asarray(sample[_a_optimal(pool.vectors, np.sqrt(scores), sample, known, count)])

    return propose


def _scores(pool: Pool, strategy: str, probe: Probe) -> Array:
    """Higher for the rows that are more worth labelling."""
    weights = pool.random("committee").exponential(size=(COMMITTEE, int((pool.classes >= 0).sum())))
    committee = [fit_probe(pool, each) for each in weights] if strategy == "committee" else []

    def score(vectors: Array) -> Array:
        if committee:
            return _disagreement([member.probabilities(vectors) for member in committee])
        probabilities = probe.probabilities(vectors)
        return (
            _expected_gradient(probabilities, vectors)
            if strategy == "change"
            else _margin_uncertainty(probabilities)
        )

    blocks = row_blocks(np.arange(len(pool)), len(pool.labels) * max(len(committee), 1))
    return np.concatenate([score(pool.vectors[block]) for block in blocks])


def _margin_uncertainty(probabilities: Array) -> Array:
    """One less the margin between the two likeliest classes."""
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return np.asarray(1 - first + second)


def _expected_gradient(probabilities: Array, vectors: Array) -> Array:
    """The length of the probe's gradient, averaged over the labels that the row may turn out to have."""
    errors = np.sqrt(np.maximum(np.vecdot(probabilities, probabilities)[:, None] - 2 * probabilities + 1, 0))
    return np.asarray(np.vecdot(probabilities, errors) * np.sqrt(np.vecdot(vectors, vectors) + 1))


def _disagreement(predictions: list[Array]) -> Array:
    """The Jensen-Shannon divergence among probes that weigh the labelled rows at random."""
    entropies = [entr(each).sum(1) for each in predictions]
    return np.asarray(entr(np.mean(predictions, 0, float)).sum(1) - np.mean(entropies, 0, float))


def _a_optimal(vectors: Array, uncertainty: Array, sample: Array, known: Array, count: int) -> list[int]:
    """Always the row whose label most shrinks a linear model's variance over the sample's uncertain rows.

    This is a greedy A-optimal design. Each choice changes the model's covariance by rank one.
    """
    rows, known_rows, width = vectors[sample], vectors[known], vectors.shape[1]
    weights = (uncertainty[sample] + LEAST_WEIGHT).astype(np.float32)
    known_weights = np.maximum(uncertainty[known], LEAST_KNOWN_WEIGHT)
    precision = (known_rows.T * known_weights) @ known_rows + RIDGE * width * np.eye(width)
    covariances = rows @ np.linalg.inv(precision).astype(np.float32)
    weighted = covariances @ ((rows.T * weights) @ rows / len(rows))
    gains, variances = np.vecdot(covariances, weighted), np.vecdot(covariances, rows) + 1 / weights
    chosen: list[int] = []
    for _ in range(count):
        scores = gains / variances
        scores[chosen] = -np.inf
        chosen.append(best := int(scores.argmax()))
        shared = covariances @ rows[best]
        share = shared / variances[best]
        gains += share * (share * gains[best] - 2 * (covariances @ weighted[best]))
        variances -= share * shared
        covariances -= np.outer(share, covariances[best])
        weighted -= np.outer(share, weighted[best])
    return chosen


def _facility_location(rows: Array, known: Array, count: int, device: str) -> list[int]:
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
