"""Scores for a concept, the threshold that meets a recall, and the rows that are most worth a label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from synth.data.columns import Array, rank_within

FOLDS, FEWEST = 5, 5
"""A probe needs so many groups of each class."""
MISSED_SHARE = 0.1


@dataclass(frozen=True)
class LabelledVectors:
    vectors: Array
    unwanted: Array
    groups: Array

    @property
    def can_fit_probe(self) -> bool:
        return all(len(np.unique(self.groups[side])) >= FEWEST for side in (self.unwanted, ~self.unwanted))

    def cross_validated(self, vectors: Array, seed: int) -> tuple[Array, Array]:
        """Log-odds for the examples, each from the fold's probe that did not see its group, and for other
        vectors, from the mean of those probes, so that both are on one scale.
        """
        from sklearn.model_selection import StratifiedGroupKFold

        from synth.training.probe import Probe

        classes, held_out, probes = self.unwanted.astype(int), np.zeros(len(self.vectors)), []
        folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed % 2**32)
        for fitted, held in folds.split(self.vectors, classes, self.groups):
            balance = len(fitted) / 2 / np.bincount(classes[fitted])[classes[fitted]]
            probes.append(probe := Probe.fit(self.vectors[fitted], classes[fitted], 2, balance))
            held_out[held] = np.diff(probe.logits(self.vectors[held]))[:, 0]
        mean = Probe(np.mean([p.weights for p in probes], 0), np.mean([p.bias for p in probes], 0))
        return held_out, np.diff(mean.logits(vectors))[:, 0]


def threshold_for(recall: float, scores: Array) -> float:
    """A new unwanted row scores at least the k-th lowest of n with probability 1 - k / (n + 1)."""
    return float(np.sort(scores)[max(int((len(scores) + 1) * (1 - recall) + 1e-9), 1) - 1])


def quality(unwanted: Array, fine: Array, threshold: float) -> dict[str, Any]:
    """From held-out scores. The recall's interval is Clopper and Pearson's, at 95%."""
    from scipy.special import betaincinv

    count, caught = len(unwanted), int((unwanted >= threshold).sum())
    return {
        "unwanted_examples": count,
        "fine_examples": len(fine),
        "recall": caught / count if count else None,
        "recall_low": float(betaincinv(caught, count - caught + 1, 0.025)) if caught else 0.0,
        "false_positive_rate": float((fine >= threshold).mean()) if len(fine) else None,
    }


def missed(scores: Array, threshold: float) -> Array:
    """Positions of the unwanted examples under the threshold, or the lowest tenth if that is more."""
    count = max(int((scores < threshold).sum()), int(np.ceil(len(scores) * MISSED_SHARE)))
    return np.argsort(scores, kind="stable")[:count]


def neighbours(misses: Array, candidates: Array, count: int, device: str) -> tuple[Array, Array]:
    """Candidates nearest to the misses, which take turns, and the cosine of each to its miss."""
    from synth.models.vectors import unit
    from synth.search.neighbours import nearest

    distances, found = nearest(unit(misses), unit(candidates), count, device)
    found, distances = found.T.ravel(), distances.T.ravel()
    first = np.flatnonzero(rank_within(found, np.arange(len(found))) == 0)[:count]
    return found[first], 1 - distances[first] ** 2 / 2
