"""Optuna's study of the candidates: TPE proposes them, and successive halving over folds stops weak ones."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import optuna
from filelock import FileLock
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from synth.data.cache_entries import cache_entry
from synth.data.digest import digest
from synth.engine.processes import current

from .candidates import Candidate, Space

SPENT, CANDIDATE, FOLDS = "seconds", "candidate", "folds"
"""Attributes: the time that a study's runs have taken, and a trial's candidate and its folds so far."""
MOST_REPEATED = 30
"""After so many trials that repeat a candidate, the space counts as exhausted."""


class Study:
    """Threads and processes share one through its journal in `folder`."""

    def __init__(self, folder: Path, space: Space, seed: int) -> None:
        journal = str(folder / "journal")
        self._space, self._asking = space, FileLock(folder / "ask.lock")
        self._study = optuna.create_study(
            storage=JournalStorage(JournalFileBackend(journal, JournalFileOpenLock(journal))),
            pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2),
            study_name="tune",
            direction="maximize",
            load_if_exists=True,
        )
        own_seed = int(digest(seed, current().rank, len(self._study.trials))[:8], 16)
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=len(space.starts), seed=own_seed)

    @property
    def spent(self) -> float:
        return float(self._study.user_attrs.get(SPENT, 0))

    @spent.setter
    def spent(self, seconds: float) -> None:
        self._study.set_user_attr(SPENT, seconds)

    def queue_unfinished(self) -> None:
        """The trials that a stopped run left come next."""
        for trial in self._study.get_trials(states=[TrialState.RUNNING]):
            self._study.tell(trial.number, state=TrialState.FAIL)
            self._study.enqueue_trial(trial.params)

    def ask(self, most: float) -> tuple[optuna.Trial, Candidate] | None:
        """The space's starts, and then TPE's proposals. None after the baseline and `most` others."""
        study = self._study
        with self._asking:
            begun = study.get_trials(False, [TrialState.RUNNING, TrialState.COMPLETE, TrialState.PRUNED])
            distinct = len({trial.user_attrs.get(CANDIDATE) for trial in begun})
            if distinct > most or len(begun) - distinct >= MOST_REPEATED:
                return None
            if len(begun) < len(starts := self._space.starts) and not study.get_trials(
                False, [TrialState.WAITING]
            ):
                study.enqueue_trial(starts[len(begun)])
            trial = study.ask()
            trial.set_user_attr(CANDIDATE, (candidate := self._space.suggest(trial)).key)
        return trial, candidate

    def goes_on(self, trial: optuna.Trial, gain: float, folds: int, of: int) -> bool:
        """Record the gain over the baseline on so many folds, and end the trial if it is weak or done.

        The baseline is never stopped, so that TPE knows its value. Nor is the favourite, which follows it.
        """
        trial.set_user_attr(FOLDS, folds)
        trial.report(gain, folds)
        if folds == of:
            self._study.tell(trial, gain)
        elif trial.should_prune() and not any(
            trial.params.items() <= s.items() for s in self._space.starts[:2]
        ):
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            return True
        return False

    def scored(self) -> list[tuple[Candidate, int]]:
        """Each trial's candidate, with the number of its folds."""
        trials = (trial for trial in self._study.get_trials(False) if FOLDS in trial.user_attrs)
        return [(self._space.candidate(trial.params), trial.user_attrs[FOLDS]) for trial in trials]


@contextmanager
def opened_study(key: str, space: Space, seed: int) -> Iterator[Study]:
    """The study in the cache, for every process of this run. Another run of the same search waits."""
    folder = cache_entry("answers", f"{key}.study")
    folder.mkdir(exist_ok=True)

    def prepare() -> None:
        stack.enter_context(FileLock(folder / "run.lock"))
        Study(folder, space, seed).queue_unfinished()

    with ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        current().on_main(prepare)
        yield Study(folder, space, seed)
