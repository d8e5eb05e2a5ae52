"""One distillation loss, for a cache of any form and for a teacher in the loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from synth.data.words import fold
from synth.errors import SynthError, some

from .storage import LOWEST


@dataclass(frozen=True)
class Targets:
    """A teacher's output on a batch: `[N, entries]`, or `[N, tokens, entries]`."""

    classes: int
    log_probs: Tensor
    indices: Tensor | None = None
    """The class index of each entry, or None if there is an entry for every class."""
    log_tail: Tensor | None = None
    """For top-k entries, the log of the other classes' total probability. Otherwise None."""
    temperature: float = 1
    """The temperature that the teacher's logits were divided by."""

    @classmethod
    def of_logits(cls, logits: Tensor) -> "Targets":
        return cls(logits.shape[-1], logits.detach().float().log_softmax(-1).clamp_min(LOWEST))

    def _softened(self, temperature: float | None) -> tuple[Tensor, Tensor]:
        """Each entry's weight in the loss and its log-probability at a temperature. Any tail comes last."""
        log_probs, temperature = self.log_probs.float(), temperature or self.temperature
        if self.indices is None:
            log_probs = log_probs * (self.temperature / temperature)
        elif temperature != self.temperature:
            raise SynthError(
                "This cache holds only some classes, so it is right only at its own temperature, "
                f"{self.temperature:g}. For {temperature:g}, build one with --temperature {temperature:g}, "
                "or with --storage dense."
            )
        elif self.log_tail is None:
            return torch.full_like(log_probs, 1 / log_probs.shape[-1]), log_probs
        else:
            log_probs = torch.cat([log_probs, self.log_tail.float()[..., None]], -1)
        log_probs = log_probs.log_softmax(-1)
        return log_probs.exp(), log_probs

    def probabilities(self, temperature: float | None = None) -> Tensor:
        """Soft targets over all classes. Classes outside the top k share the remaining probability."""
        weights = self._softened(temperature)[0]
        if self.indices is None:
            return weights
        kept = self.indices.shape[-1]
        others = weights.new_ones(*weights.shape[:-1], self.classes).scatter(-1, self.indices, 0)
        spread = (
            others * weights[..., kept:].sum(-1, keepdim=True) / others.sum(-1, keepdim=True).clamp_min(1)
        )
        return spread.scatter_add(-1, self.indices, weights[..., :kept])

    def divergence(self, logits: Tensor, temperature: float | None = None) -> Tensor:
        """KL(teacher || student) for each sample or token. Classes outside the top k count as one."""
        weights, teacher = self._softened(temperature)
        student = (logits.float() / (temperature or self.temperature)).log_softmax(-1)
        entries = student[..., : self.classes] if self.indices is None else student.gather(-1, self.indices)
        if self.indices is not None and weights.shape[-1] > entries.shape[-1]:
            entries = torch.cat([entries, student.scatter(-1, self.indices, LOWEST).logsumexp(-1, True)], -1)
        return (weights * (teacher - entries)).sum(-1)


class Distillation:
    """The distillation loss: T² · KL(teacher || student), optionally mixed with hard-label cross-entropy.

    The student needs one output for each of the teacher's classes. Sample weights are applied.

    Args:
        loader: The training loader. The class names of the data and of a cache are read from it.
        temperature: T, which divides the logits of teacher and student. By default the cache's, or else 1.
            Only a dense cache can be used at a temperature other than its own.
        hard_weight: The share of the loss, from 0 to 1, that is cross-entropy on the true labels.
        teacher_classes: The names of an online teacher's classes. They are needed only with `hard_weight`.
    """

    def __init__(
        self,
        loader: Any,
        temperature: float | None = None,
        hard_weight: float = 0,
        teacher_classes: Sequence[str] | None = None,
    ) -> None:
        if temperature is None:
            temperature = getattr(loader, "teacher_temperature", 1)
        if not (temperature > 0 and 0 <= hard_weight <= 1):
            raise SynthError("The temperature must be above 0, and hard_weight from 0 to 1.")
        self.temperature, self.hard_weight = temperature, hard_weight
        names = teacher_classes or getattr(loader, "teacher_classes", None)
        self._places = torch.tensor(match_classes(loader.classes, names)) if hard_weight and names else None

    def __call__(
        self, logits: Tensor, batch: Mapping[str, Any], teacher_logits: Tensor | None = None
    ) -> Tensor:
        """The mean loss.

        Args:
            logits: The student's logits, `[N, classes]` or `[N, tokens, vocabulary]`.
            batch: The loader's batch.
            teacher_logits: An online teacher's logits. Without them, the batch must come from a cache.
        """
        targets: Targets = batch["teacher"] if teacher_logits is None else Targets.of_logits(teacher_logits)
        per_token = logits.ndim == 3
        if logits.shape[-1] < targets.classes or (logits.shape[-1] > targets.classes and not per_token):
            raise SynthError(
                f"The student has {logits.shape[-1]:,} outputs; the teacher has {targets.classes:,}."
            )
        weights = batch["weight"]
        if per_token:
            weights = weights[:, None] * batch.get("loss_mask", batch["attention_mask"])
        loss = self.temperature**2 * _mean(targets.divergence(logits, self.temperature), weights)
        if not self.hard_weight:
            return loss
        log_probs = logits.float().log_softmax(-1)
        if per_token:  # the true label of a token is the next one
            following, is_there = (pad(batch[key][:, 1:], (0, 1)) for key in ("input_ids", "attention_mask"))
            weights = weights * is_there
            hard = -log_probs.gather(-1, following[..., None])[..., 0]
        elif self._places is None:
            raise SynthError("To use hard labels with a teacher in the loop, give teacher_classes.")
        else:
            hard = -(batch["target"] * log_probs[:, self._places]).sum(-1)
        return (1 - self.hard_weight) * loss + self.hard_weight * _mean(hard, weights)


def _mean(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses * weights).sum() / weights.sum().clamp_min(1e-12)


def match_classes(labels: Sequence[str], teacher_classes: Sequence[str]) -> list[int]:
    """Each label's place among the teacher's classes: by its name, or else by one of its synonyms."""

    def plain(name: str) -> str:
        return " ".join(fold(name).replace("_", " ").split())

    places, unmatched = [], []
    for label in labels:
        found = [i for i, name in enumerate(teacher_classes) if name == label] or [
            i
            for i, name in enumerate(teacher_classes)
            if plain(label) in map(plain, (name, *name.split(",")))
        ]
        places += found
        unmatched += [label] * (len(found) != 1)
    if unmatched or not labels:
        raise SynthError(
            f"These labels of the data do not match exactly one class of the teacher: {some(unmatched, 50)}. "
            f"The teacher's classes are: {some(teacher_classes, 20)}."
        )
    return places
