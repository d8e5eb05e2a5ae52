"""The search, within its budget: the baseline, Optuna's trials, finals on new folds, and then the test."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import ceil, inf
from typing import TypeVar

import numpy as np
import torch

from synth import progress
from synth.data.cache import disk_cache
from synth.data.digest import digest
from synth.engine.processes import current
from synth.errors import SynthError
from synth.measure.scores import Predictions

from .budget import Budget, OutOfTime
from .candidates import Space
from .evidence import Comparison, Run, Tried, compared
from .scoring import Arm, Scorer, Scores
from .study import Study, opened_study

FINALISTS = (2, 1, 1)
"""How many candidates meet the baseline again in each further repeat, on new folds and with new seeds."""
FINALS_SHARE, TEST_SHARE = 0.2, 0.15
"""The most of the budget that is kept back for each."""
CNN_STEPS, FEWEST_STEPS, FEWEST_MODELS, TIMED_STEPS = 1500, 100, 40, 24
Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Outcome:
    ranking: list[Comparison]
    baseline: Comparison
    winner: Comparison
    """The baseline, unless a candidate clearly beats it."""
    tested: list[Predictions]
    """Of the baseline, and of the winner if that is another. Empty if there are no test rows."""
    seconds: float


class Search:
    """Every process makes one, and calls `run`. They train different models, and agree on the outcome."""

    def __init__(self, scorer: Scorer, space: Space, budget: Budget, most_trials: int | None) -> None:
        self.scorer, self.space, self.budget, self.most_trials = scorer, space, budget, most_trials or inf
        self.experiment, self.processes = scorer.experiment, current()
        self.threads = self.experiment.workers or torch.get_num_threads()
        self.at_once = self.threads * self.processes.count
        self.baseline = Tried(space.candidate(space.starts[0]))

    def run(self, steps: int | None) -> Outcome:
        budget, experiment = self.budget, self.experiment
        experiment.steps = steps or self.processes.on_main(self._affordable_steps)
        key = digest(self.scorer.key, experiment.steps)
        with (
            opened_study(key, self.space, self.scorer.seed) as study,
            progress.bar("seconds", ceil(budget.seconds), shown=self.processes.is_main) as self._show,
        ):
            budget.earlier, self._shown = study.spent, 0
            try:
                return self._outcome(study)
            finally:
                budget.is_stopped = True

    def _outcome(self, study: Study) -> Outcome:
        budget, folds = self.budget, len(self.scorer.folds())
        if not self._score([self.baseline], 0, budget.seconds + budget.earlier):
            raise SynthError(
                f"The budget ran out before the baseline's {folds} models of {self.experiment.steps:,} steps "
                "were trained. Raise --budget, which goes on from here, or lower --steps or --image-size."
            )
        each, seeds = self.baseline.seconds, self.experiment.seeds
        affordable = max(int(TEST_SHARE * budget.seconds / each * self.at_once / 2), 1)
        self.experiment.seeds = seeds[:affordable]
        test = self._duration(2 * len(self.experiment.seeds)) * bool(len(self.scorer.pool.test))
        finals = sum(self._duration((count + 1) * folds) for count in FINALISTS)
        until = budget.seconds - test - min(finals, FINALS_SHARE * budget.seconds)
        self.processes.together(
            lambda: [*self.experiment.map(lambda _: self._try(study, until), range(self.threads))]
        )
        tried = self.processes.on_main(lambda: self._tried(study))
        self.baseline = tried[0]
        self._finals(tried, budget.seconds - test)
        ranking = compared(tried, self.scorer)
        baseline = next(each for each in ranking if each.tried is self.baseline)
        winner = ranking[0] if ranking[0].beats_baseline else baseline
        tested = self._test([baseline] if winner is baseline else [baseline, winner])
        return Outcome(ranking, baseline, winner, tested, budget.spent)

    def _affordable_steps(self) -> int:
        """The usual steps, halved until the budget pays for `FEWEST_MODELS`. Your own model keeps its own."""
        experiment, pool = self.experiment, self.scorer.pool
        rows = len(pool.real) + len(pool.unlabelled) + sum(len(rows) for _, rows in pool.generated)
        steps = experiment.usual_steps(rows, augmented=True)
        if experiment.features.one_at_a_time:
            return steps
        if not experiment.features.is_probe:
            steps = max(steps, CNN_STEPS if experiment.features.inputs.ndim == 4 else 2 * FEWEST_STEPS)

        def timed() -> list[float]:
            arm, times = self.scorer.arm(self.baseline.candidate), []
            self.scorer.logits(
                arm, self.scorer.folds()[0], TIMED_STEPS, 0, lambda _: times.append(self.budget.spent)
            )
            return [(times[-1] - times[7]) / (TIMED_STEPS - 8)]

        key = digest("step", self.scorer.key, self.budget.seconds)
        [[seconds]] = experiment.map(lambda _: disk_cache("answers", key, timed), [None])
        while (
            steps >= 2 * FEWEST_STEPS and FEWEST_MODELS * steps * seconds > self.budget.seconds * self.at_once
        ):
            steps //= 2
        return steps

    def _duration(self, models: int) -> float:
        return ceil(models / self.at_once) * self.baseline.seconds

    def _advance(self, until: float, steps: int) -> None:
        self.budget.check(until)
        if (second := min(int(self.budget.spent), int(self.budget.seconds))) > self._shown:
            self._shown, passed = second, second - self._shown
            self._show(passed)

    def _scores(self, arm: Arm, run: Run, until: float) -> Scores:
        return self.scorer.scores(arm, *run, partial(self._advance, until))

    def _shared(self, work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        processes = self.processes
        shares = processes.on_each(
            lambda: [*self.experiment.map(work, jobs[processes.rank :: processes.count])]
        )
        return [shares[job % processes.count][job // processes.count] for job in range(len(jobs))]

    def _score(self, tried: list[Tried], repeat: int, until: float) -> bool:
        """Give each the scores of one repeat, unless time runs out before all have them."""
        runs = [(repeat, number) for number in range(len(self.scorer.folds(repeat)))]
        arms = [self.scorer.arm(each.candidate) for each in tried]
        jobs = [(each, arm, run) for run in runs for each, arm in zip(tried, arms, strict=True)]

        def score(job: tuple[Tried, Arm, Run]) -> Scores | None:
            try:
                return self._scores(*job[1:], until)
            except OutOfTime:
                return None

        found = [scores for scores in self._shared(score, jobs) if scores]
        for (each, _, run), scores in zip(jobs, found, strict=True) if len(found) == len(jobs) else ():
            each.scores[run] = scores
        return len(found) == len(jobs)

    def _try(self, study: Study, until: float) -> None:
        """Run trials until the time is up. One that is cut short is left for a later run to finish."""
        baseline = self.baseline.scores
        with suppress(OutOfTime):
            while self.budget.spent < until and (asked := study.ask(self.most_trials)):
                arm, gains = self.scorer.arm(asked[1]), []
                for run in baseline:
                    gains.append(baseline[run].brier - self._scores(arm, run, until).brier)
                    study.spent = self.budget.spent
                    if not study.goes_on(
                        asked[0], float(np.concatenate(gains).mean()), len(gains), len(baseline)
                    ):
                        break

    def _tried(self, study: Study) -> list[Tried]:
        """The baseline, and each other candidate that has scores, which are read from the cache."""
        found = {self.baseline.candidate.key: self.baseline}
        for candidate, folds in study.scored():
            tried, arm = found.setdefault(candidate.key, Tried(candidate)), self.scorer.arm(candidate)
            tried.scores |= {(0, number): self._scores(arm, (0, number), inf) for number in range(folds)}
        return [*found.values()]

    def _finals(self, tried: list[Tried], until: float) -> None:
        folds = len(self.scorer.folds())
        for repeat, most in enumerate(FINALISTS, 1):
            ranking = compared(tried, self.scorer)
            if most == 1 and ranking[0].beats_baseline:
                return
            leaders = [c.tried for c in ranking if c.brier_gain > 0 and len(c.tried.scores) == repeat * folds]
            left = self.processes.on_main(lambda: until - self.budget.spent)
            fitting = max(
                (n for n in range(1, most + 1) if self._duration((n + 1) * folds) < left), default=0
            )
            if not leaders[:fitting] or not self._score([self.baseline, *leaders[:fitting]], repeat, until):
                return

    def _test(self, chosen: list[Comparison]) -> list[Predictions]:
        if not len(rows := self.scorer.pool.test):
            return []
        arms = [self.scorer.arm(each.tried.candidate) for each in chosen]
        jobs = [(arm, seed) for arm in arms for seed in self.experiment.seeds]
        tops = self._shared(lambda job: self.scorer.test(*job, partial(self._advance, inf)), jobs)
        return self.experiment.predictions(tops, rows)
