"""Training a small classifier for a fixed number of steps."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from synth.data.columns import Array
from synth.models.precision import fast_dtype
from synth.training.coral import coral_loss
from synth.training.descent import Descent, one_cycle
from synth.training.networks import Classifier

BATCH, CORAL_WEIGHT = 64, 0.2
_seeding = threading.Lock()
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class TrainingSet:
    inputs: Array
    """One network input a row. It may be a memory map."""
    classes: Array
    """`[rows, k]`: the classes among which each row's target is shared."""
    shares: Array
    """`[rows, k]`, each row adding up to one."""
    weights: Array
    """How often each row is drawn, relative to the others."""
    real: Array


@dataclass(frozen=True)
class TrainingPlan:
    """Which rows a network learns from, and when."""

    phases: Sequence[tuple[Array, float]]
    """Positions of rows, and the share of the steps that is spent on them."""
    coral: bool = False
    """Also pull the features of generated rows toward those of real ones."""

    @property
    def rows(self) -> Array:
        return np.unique(np.concatenate([rows for rows, _ in self.phases]))


def train(
    build: Callable[[], Classifier],
    examples: TrainingSet,
    plan: TrainingPlan,
    steps: int,
    seed: int,
    device: str,
    advance: Callable[[int], None] = lambda steps: None,
) -> Classifier:
    """AdamW, with one cycle of the learning rate a phase, and half the peak in the second.

    The result depends on the seed, and not on other threads.
    """
    network = seeded(build, seed).to(device)
    random, half = np.random.default_rng(seed), _half_precision(network, device)
    descent = Descent(network)
    ends = np.rint(np.cumsum([0, *(share for _, share in plan.phases)]) * steps).astype(int)
    drawn = [
        _draw(rows, examples.weights[rows], count * BATCH, random)
        for (rows, _), count in zip(plan.phases, np.diff(ends), strict=True)
    ]
    rates = np.concatenate([one_cycle(count) / (phase + 1) for phase, count in enumerate(np.diff(ends))])
    real = plan.rows[examples.real[plan.rows]]
    for batch, rate in zip(np.concatenate(drawn).reshape(steps, BATCH), rates, strict=True):
        seen = np.r_[batch, random.choice(real, BATCH // 2)] if plan.coral else batch
        with half:
            features = network.body(_on(examples.inputs[seen], device)).float()
        scores = network.head(features[:BATCH]).log_softmax(1).gather(1, _on(examples.classes[batch], device))
        loss = -(scores * _on(examples.shares[batch], device)).sum() / BATCH
        if plan.coral:
            generated = _on(~examples.real[seen], device)
            loss = loss + CORAL_WEIGHT * coral_loss(features[generated], features[~generated])
        descent.step(loss, network.learning_rate * float(rate))
        advance(1)
    return network.eval()


def seeded(build: Callable[[], Network], seed: int) -> Network:
    """A network whose first weights follow from the seed. Torch's own generator is left as it was."""
    with _seeding, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return build()


@torch.inference_mode()
def predict(network: nn.Module, inputs: Array, rows: Array, device: str) -> Array:
    """Logits for these rows."""
    batches = (inputs[rows[start : start + 256]] for start in range(0, len(rows), 256))
    return np.concatenate([network(_on(batch, device)).cpu().numpy() for batch in batches])


def _half_precision(network: Classifier, device: str) -> torch.autocast:
    wanted = network.half_precision and fast_dtype(device) == torch.bfloat16
    return torch.autocast(device.partition(":")[0], torch.bfloat16, enabled=wanted)


def _on(values: Array, device: str) -> Tensor:
    return torch.from_numpy(np.asarray(values)).to(device)


def _draw(rows: Array, weights: Array, count: int, random: np.random.Generator) -> Array:
    """Rows in proportion to their weights, and as evenly as that allows: equal weights give plain epochs."""
    epochs = []
    for start in range(0, count, len(rows)):
        order, size = random.permutation(len(rows)), min(len(rows), count - start)
        edges = np.cumsum(weights[order])
        points = (np.arange(size) + random.random()) * (edges[-1] / size)
        epochs.append(random.permutation(rows[order[np.searchsorted(edges[:-1], points, side="right")]]))
    return np.concatenate([rows[:0], *epochs])
