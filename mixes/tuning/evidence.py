"""What cross-validation says of a candidate against the baseline, allowing for the number that were tried."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from synth.data.columns import Array
from synth.measure.scores import units_of

from .candidates import Candidate
from .scoring import Scorer, Scores

RISK = 0.05
"""The most chance that any candidate replaces a baseline that none of them beats."""
FAVOURITE_SHARE = 0.5
"""The part of that risk which goes to the first candidate, since it was named before any row was seen."""
Run = tuple[int, int]
"""A repeat of the cross-validation, and one of its folds."""


@dataclass
class Tried:
    candidate: Candidate
    scores: dict[Run, Scores] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        """Of one model."""
        return float(np.mean([scores.seconds for scores in self.scores.values()]))


@dataclass(frozen=True)
class Comparison:
    """A candidate's gains in accuracy and in Brier score, on the runs that it had."""

    tried: Tried
    is_complete: bool
    """False if it was stopped before the last fold."""
    accuracy: float
    gain: dict[str, float]
    """With a 95% interval that holds for all the candidates at once."""
    brier_gain: float
    beats_baseline: bool


def compared(tried: list[Tried], scorer: Scorer) -> list[Comparison]:
    """Best first, and those that were stopped early last. The first of `tried` is the baseline."""
    found = [
        _against(each, tried[0], scorer, risk) for each, risk in zip(tried, risks(len(tried)), strict=True)
    ]
    return sorted(found, key=lambda each: (not each.is_complete, not each.beats_baseline, -each.brier_gain))


def risks(count: int) -> list[float]:
    """The weighted Bonferroni correction: the baseline's level, which is not spent, and then each rival's."""
    if count <= 2:
        return [RISK] * count
    return [RISK, RISK * FAVOURITE_SHARE, *[RISK * (1 - FAVOURITE_SHARE) / (count - 2)] * (count - 2)]


def _against(own: Tried, baseline: Tried, scorer: Scorer, risk: float) -> Comparison:
    """Each row counts once, with its mean over the repeats."""
    pairs = [(own.scores[run], baseline.scores[run]) for run in own.scores]
    scored = np.concatenate([scorer.folds(repeat)[number].scored for repeat, number in own.scores])
    rows, places = np.unique(scored, return_inverse=True)
    values = np.concatenate([[a.hits, a.hits - b.hits, b.brier - a.brier] for a, b in pairs], 1)
    hits, gains, briers = (np.bincount(places, each) / np.bincount(places) for each in values)
    units = units_of(scorer.experiment.groups[rows])
    gain, margin = float(gains.mean()), max(_margin(gains, units, risk / 2), 2 / len(rows))
    is_complete = len(own.scores) >= len(scorer.folds())
    is_sure = briers.mean() > _margin(briers, units, risk)
    interval = {"value": gain, "low": max(gain - margin, -1), "high": min(gain + margin, 1)}
    beats = bool(is_complete and is_sure and gain > 1e-9)
    return Comparison(own, is_complete, float(hits.mean()), interval, float(briers.mean()), beats)


def _margin(values: Array, units: Array, risk: float) -> float:
    """By how much their mean exceeds the true one with that chance. Rows of one unit err together."""
    residuals = np.bincount(units, values - values.mean())
    if (count := len(residuals)) < 2:
        return 1.0
    error = np.sqrt(np.square(residuals).sum() * count / (count - 1)) / len(values)
    return float(stdtrit(count - 1, 1 - risk) * error)
