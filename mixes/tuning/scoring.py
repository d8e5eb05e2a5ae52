"""Training a model as a candidate says, and scoring it on the rows that a fold holds out."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from synth.data.cache import disk_cache, key_of
from synth.data.columns import Array
from synth.data.digest import digest
from synth.engine.draws import Draws
from synth.loading.named import build_sampler
from synth.measure.experiment import Experiment
from synth.parallel import Once
from synth.training.augmentation import Augmentation
from synth.training.supervised import TrainingPlan, TrainingSet

from ..shares import mix_keys, queue
from .candidates import EPOCHS, Candidate
from .pool import Fold, Pool
from .teacher import Opinions, Teacher

SHARPNESS = (-5.0, 3.0)
"""The range of the logarithm of the factor that calibrates a model's logits."""
VERSION = 2
"""Raise it when a candidate, a fold or a score comes to mean something else."""
Advance = Callable[[int], None]


@dataclass(frozen=True)
class Scores:
    """One model's, for each row that its fold holds out."""

    hits: Array
    brier: Array
    seconds: float


class Arm:
    """A candidate with its augmentation, whose stored views serve all the folds."""

    def __init__(self, candidate: Candidate, make: Callable[[], Augmentation | None]) -> None:
        self.candidate, self._make, self._once = candidate, make, Once()

    @property
    def augmentation(self) -> Augmentation | None:
        return self._once("views", "cpu", lambda _: self._make())


class Scorer:
    """Any thread may use it. Scores are cached, so processes that share a cache never train a model twice."""

    def __init__(
        self, pool: Pool, experiment: Experiment, teacher: Teacher | None, folds: int, seed: int
    ) -> None:
        self.pool, self.experiment, self.teacher, self.seed = pool, experiment, teacher, seed
        self._count, self._once = folds, Once()
        self.everything = Fold(np.ones(len(pool.rows), bool), pool.test)
        """All the training rows, to be scored on the test rows."""
        self._queues = [
            rows[queue(experiment.classes[rows], mix_keys(pool.rows.subset(rows), seed))]
            for _, rows in pool.generated
        ]
        roles = [
            pool.real,
            pool.unlabelled,
            *self._queues,
            *((teacher.rows, teacher.vectors) if teacher else ()),
        ]
        self.key = digest(VERSION, experiment.key, key_of(*roles), folds, seed)

    def folds(self, repeat: int = 0) -> list[Fold]:
        return self._once(f"folds {repeat}", "cpu", lambda _: self.pool.folds(self._count, self.seed, repeat))

    def opinions(self, fold: Fold) -> Opinions:
        assert self.teacher
        labelled, experiment = self.pool.real[fold.usable[self.pool.real]], self.experiment
        fit = partial(self.teacher.opinions, labelled, experiment.classes, len(experiment.labels))
        return self._once(key_of(labelled), "cpu", lambda _: fit())

    def rows(self, candidate: Candidate, fold: Fold) -> Array:
        """Those that it trains on."""
        queues = ((self._queues[place], portion) for place, portion in candidate.taken.items())
        chosen = [self.pool.real, *(rows[: int(np.ceil(portion * len(rows)))] for rows, portion in queues)]
        if candidate.pseudo:
            chosen.append(self.opinions(fold).surest(self.pool.unlabelled, candidate.pseudo))
        rows = np.sort(np.concatenate(chosen))
        return np.asarray(rows[fold.usable[rows]])

    def examples(self, candidate: Candidate, fold: Fold) -> TrainingSet:
        """The whole pool, with the targets that the candidate gives it."""
        examples = self.experiment.examples
        if not (candidate.softness or candidate.pseudo):
            return examples
        opinions = self.opinions(fold)
        taught = (opinions.seen * np.float32(candidate.softness))[:, None]
        taught[self.pool.unlabelled] = 1
        shares = np.c_[(1 - taught) * examples.shares, taught * opinions.shares(candidate.temperature)]
        return replace(examples, classes=np.c_[examples.classes, opinions.classes], shares=shares)

    def arm(self, candidate: Candidate) -> Arm:
        def make() -> Augmentation | None:
            augmenter, transforms = self.experiment.features.augmenter, candidate.policy.transforms
            rows = self.rows(replace(candidate, pseudo=float(candidate.pseudo > 0)), self.everything)
            return augmenter(transforms, rows) if augmenter and transforms else None

        return Arm(candidate, make)

    def logits(self, arm: Arm, fold: Fold, steps: int, seed: int, advance: Advance) -> Iterable[Array]:
        """Train a model, and give its logits for the fold's scored rows.

        Real rows alone go through a sampler too. Batches drawn in another way would move the score.
        """
        examples = replace(self.examples(arm.candidate, fold), augmentation=arm.augmentation)
        rows = self.rows(arm.candidate, fold)
        scheduled = Candidate(arm.candidate.policy) if examples.real[rows].all() else arm.candidate
        sampler, draws = build_sampler(scheduled.sampler(steps)), Draws(rows).at(seed)
        table = self.pool.rows.take(rows, ["origin", "label"])
        epochs = (rows[sampler.epoch(table, epoch, draws.at(epoch))] for epoch in range(EPOCHS))
        plan = TrainingPlan([(epoch, 1 / EPOCHS) for epoch in epochs], restarts=False)
        return self.experiment.logits(examples, plan, steps, seed, [fold.scored], advance)[0]

    def scores(self, arm: Arm, repeat: int, number: int, advance: Advance) -> Scores:
        """Of one fold. Every candidate gets the same seed there, which makes their differences less noisy."""
        fold, steps = self.folds(repeat)[number], self.experiment.steps
        seed = int(digest(self.seed, repeat, number)[:8], 16)

        def compute() -> list[Array]:
            start, truth = time.monotonic(), self.experiment.classes[fold.scored]
            logits = np.nan_to_num(np.concatenate([*self.logits(arm, fold, steps, seed, advance)]))
            return [
                logits.argmax(1) == truth,
                brier_scores(logits, truth),
                np.array(time.monotonic() - start),
            ]

        key = digest(self.key, arm.candidate.key, key_of(fold.usable, fold.scored), steps, seed)
        hits, brier, seconds = disk_cache("answers", key, compute)
        return Scores(np.array(hits, float), np.array(brier), float(seconds))

    def test(self, arm: Arm, seed: int, advance: Advance) -> Array:
        """`Experiment.top_classes` on the test rows, of a model of all the training rows."""
        experiment, fold = self.experiment, self.everything

        def compute() -> list[Array]:
            logits = self.logits(arm, fold, experiment.steps, seed, advance)
            return [experiment.top_classes(logits, fold.scored)]

        key = digest(self.key, arm.candidate.key, key_of(fold.scored), experiment.steps, seed)
        return np.array(disk_cache("answers", key, compute)[0])


def brier_scores(logits: Array, truth: Array) -> Array:
    """Each row's Brier score, from 0 to 1, after temperature scaling.

    On few rows it tells models apart with much less noise than accuracy does. The scaling keeps a model from
    winning by its confidence alone.
    """
    own = np.arange(len(truth)), truth

    def loss(sharpness: float) -> float:
        return float(-log_softmax(logits * np.exp(sharpness), axis=1)[own].mean())

    best = minimize_scalar(loss, bounds=SHARPNESS, options={"xatol": 0.01}).x
    errors = softmax(logits * np.exp(best), axis=1)
    errors[own] -= 1
    return np.asarray(np.square(errors).sum(1) / 2)
