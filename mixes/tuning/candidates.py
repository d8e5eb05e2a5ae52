"""A candidate is one way to feed a model: a policy, generated rows on a schedule, a teacher's labels."""

from dataclasses import asdict, dataclass, field
from pathlib import PurePath
from typing import Any

from optuna.trial import BaseTrial, FixedTrial

from synth.data.digest import digest
from synth.training.supervised import BATCH

from .policies import Parameters, Policies, Policy

EPOCHS, SYNTHETIC_EPOCHS = 10, 7
"""A schedule divides the training steps into so many epochs."""


@dataclass(frozen=True)
class Candidate:
    policy: Policy
    taken: dict[int, float] = field(default_factory=dict)
    """By its place among the generated inputs, the share of an input's rows that is used."""
    share: float = 0
    """Of generated rows in an epoch, or in the first."""
    schedule: str = "constant"
    softness: float = 0
    """The teacher's share in the target of a labelled row."""
    pseudo: float = 0
    """The share of the unlabelled rows that is used: in each class, those that the teacher is surest of."""
    temperature: float = 1

    @property
    def key(self) -> str:
        return digest(asdict(self))

    def sampler(self, steps: int) -> dict[str, Any]:
        """`EPOCHS` epochs are as long as the training that was tuned for."""
        options: dict[str, dict[str, Any]] = {
            "constant": {"fraction": self.share},
            "annealed": {"start": self.share, "epochs": EPOCHS},
            "synthetic-first": {"epochs": SYNTHETIC_EPOCHS, "then": round(self.share / 2, 3)},
        }
        size = {"size": -(-steps // EPOCHS) * BATCH, "repeat": True}
        return {"name": self.schedule} | options[self.schedule] | size


@dataclass(frozen=True)
class Space:
    """All the candidates for some data.

    Args:
        policies: Those of its kind of media.
        generated: The names of the inputs that have generated rows.
        has_teacher: Whether there are soft labels to try.
        has_unlabelled: Whether the teacher has seen unlabelled rows.
    """

    policies: Policies
    generated: list[str]
    has_teacher: bool
    has_unlabelled: bool

    def suggest(self, trial: BaseTrial) -> Candidate:
        chosen: dict[str, Any] = {"policy": self.policies.suggest(trial)}
        portions = [0.0, 1.0, 0.5, 0.25] if len(self.generated) > 1 else [0.0, 1.0]
        taken = (
            trial.suggest_categorical(f"input {place}", portions) for place in range(len(self.generated))
        )
        if used := {place: portion for place, portion in enumerate(taken) if portion}:
            chosen |= {"taken": used, "share": round(trial.suggest_float("share", 0.1, 0.9, step=0.1), 1)}
            chosen["schedule"] = trial.suggest_categorical(
                "schedule", ["constant", "annealed", "synthetic-first"]
            )
        if self.has_teacher:
            chosen["softness"] = trial.suggest_float("softness", 0, 1, step=0.25)
        if self.has_unlabelled:
            chosen["pseudo"] = trial.suggest_float("pseudo", 0, 1, step=0.25)
        if chosen.get("softness") or chosen.get("pseudo"):
            chosen["temperature"] = 2.0 ** trial.suggest_int("log temperature", -1, 2)
        return Candidate(**chosen)

    def candidate(self, parameters: Parameters) -> Candidate:
        return self.suggest(FixedTrial(parameters))

    @property
    def starts(self) -> list[Parameters]:
        """The baseline, and then what is likeliest to beat it: more rows come before other policies."""
        baseline, *policies = self.policies.starts
        inputs = [f"input {place}" for place in range(len(self.generated))]
        baseline = baseline | dict.fromkeys(inputs, 0.0) | {"share": 0.5, "schedule": "constant"}
        baseline |= {"softness": 0.0, "pseudo": 0.0, "log temperature": 0}
        changes: list[Parameters] = [{}]
        if self.has_unlabelled:
            changes += [{"pseudo": 1.0} | self.policies.light, {"pseudo": 0.75}]
        changes += [{name: 1.0} for name in inputs]
        if inputs:
            changes += [
                dict.fromkeys(inputs, 1.0) | {"share": 0.8, "schedule": s} for s in ("constant", "annealed")
            ]
        if self.has_teacher:
            changes.append(next(iter(policies), {}) | {"softness": 0.5, "log temperature": 1})
        return [baseline | change for change in (*changes, *policies)]

    def describe(self, candidate: Candidate) -> str:
        parts = [", ".join(candidate.policy.words) or "no augmentation"]
        if candidate.taken:
            names = (
                f"{portion:.0%} of " * (portion < 1) + PurePath(self.generated[place]).name
                for place, portion in candidate.taken.items()
            )
            schedule = {
                "constant": f"as {candidate.share:.0%}",
                "annealed": f"from {candidate.share:.0%} down to none",
                "synthetic-first": f"first, then as {candidate.share / 2:.0%}",
            }
            parts.append(f"{' and '.join(names)} {schedule[candidate.schedule]}")
        teaching = {"soft labels": candidate.softness, "pseudo-labels": candidate.pseudo}
        if taught := [f"{name} {share:.0%}" for name, share in teaching.items() if share]:
            parts.append(f"{', '.join(taught)}, T={candidate.temperature:g}")
        return "; ".join(parts)
