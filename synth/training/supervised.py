"""Training a classifier on weighted rows with soft labels, and running it on others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.training.augmentation import Augmentation
from synth.training.coral import coral_loss
from synth.training.loop import fit, to_tensor, warmup_cosine
from synth.training.networks import Classifier

BATCH, CORAL_WEIGHT = 64, 0.2
VALUES_AT_ONCE, STEPS_AT_ONCE = 1 << 21, 8
"""Several batches of small inputs are augmented together, since a chain has a cost for each call."""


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
    class_count: int
    augmentation: Augmentation | None = None

    def targets(self, rows: Array) -> Array:
        """`[rows, class_count]`, each row a distribution."""
        targets = np.zeros((len(rows), self.class_count), np.float32)
        np.add.at(targets, (np.arange(len(rows))[:, None], self.classes[rows]), self.shares[rows])
        return targets


@dataclass(frozen=True)
class TrainingPlan:
    """Which rows a network learns from, and when."""

    phases: Sequence[tuple[Array, float]]
    """Positions of rows, and the share of the steps that is spent on them."""
    coral: bool = False
    """Also pull the features of generated rows toward those of real ones."""
    restarts: bool = True
    """Whether each phase has its own learning-rate cycle. The second peaks at half the first's rate."""

    @property
    def rows(self) -> Array:
        return np.unique(np.concatenate([rows for rows, _ in self.phases]))

    def steps_by_phase(self, steps: int) -> Array:
        ends = np.rint(np.cumsum([0, *(share for _, share in self.phases)]) * steps)
        return np.asarray(np.diff(ends), int)

    def schedule(self, steps: int) -> Array:
        cycles = self.steps_by_phase(steps) if self.restarts else [steps]
        return np.concatenate([warmup_cosine(count) / (phase + 1) for phase, count in enumerate(cycles)])


@dataclass(frozen=True)
class TrainingBatch:
    rows: Array
    inputs: Array
    targets: Array


def batches(examples: TrainingSet, plan: TrainingPlan, steps: int, seed: int) -> Iterator[TrainingBatch]:
    """One for each step, augmented. For CORAL, half as many real rows follow each batch's own."""
    random = np.random.default_rng(seed)
    drawn = [
        _draw(rows, examples.weights[rows], count * BATCH, random)
        for (rows, _), count in zip(plan.phases, plan.steps_by_phase(steps), strict=True)
    ]
    order = np.concatenate(drawn).reshape(steps, BATCH)
    if plan.coral:
        order = np.c_[order, random.choice(plan.rows[examples.real[plan.rows]], (steps, BATCH // 2))]
    values = BATCH * (examples.inputs[:1].size + examples.class_count)
    at_once = int(np.clip(VALUES_AT_ONCE // values, 1, STEPS_AT_ONCE))
    for start in range(0, steps, at_once):
        some = order[start : start + at_once]
        rows, targets = some.ravel(), examples.targets(some.ravel())
        if examples.augmentation:
            draws = Draws([seed]).at(start).at(np.arange(len(rows)))
            inputs, targets = examples.augmentation(examples.inputs, rows, targets, draws)
        else:
            inputs = examples.inputs[rows]
        yield from map(TrainingBatch, some, np.split(inputs, len(some)), np.split(targets, len(some)))


def train(
    build: Callable[[], Classifier],
    examples: TrainingSet,
    plan: TrainingPlan,
    steps: int,
    seed: int,
    device: str,
    advance: Callable[[int], None] = lambda steps: None,
) -> Classifier:
    """Train a new network with cross-entropy.

    Args:
        build: Makes the untrained network.
        examples: The inputs and targets of all the rows.
        plan: Which of them to train on.
        steps: Batches of `BATCH` rows, over all the phases.
        seed: Decides the initial weights and the order of the rows.
        device: Where to train.
        advance: Called with 1 after each step.
    """

    def loss(network: Classifier, batch: TrainingBatch) -> Tensor:
        with network.autocast(device):
            features = network.body(network_input(batch.inputs, device)).float()
        targets = to_tensor(batch.targets[:BATCH], device)
        logits: Tensor = network.head(features[:BATCH])
        cross_entropy = -(logits.log_softmax(1) * targets).sum() / BATCH
        if not plan.coral:
            return cross_entropy
        generated = to_tensor(~examples.real[batch.rows], device)
        return cross_entropy + CORAL_WEIGHT * coral_loss(features[generated], features[~generated])

    return fit(build, batches(examples, plan, steps, seed), loss, plan.schedule(steps), seed, device, advance)


def network_input(inputs: Array, device: str) -> Any:
    """A tensor, or a list of texts."""
    return inputs.tolist() if inputs.dtype == object else to_tensor(inputs, device)


@torch.inference_mode()
def predict(network: Classifier, inputs: Array, rows: Array, device: str) -> Iterator[Array]:
    """The logits of these rows, a batch at a time."""
    size = network.rows_at_once
    for start in range(0, len(rows), size):
        yield network(network_input(inputs[rows[start : start + size]], device)).cpu().numpy()


def _draw(rows: Array, weights: Array, count: int, random: np.random.Generator) -> Array:
    """Systematic sampling: rows in proportion to their weights. Equal weights give plain shuffled epochs."""
    epochs = []
    for start in range(0, count, len(rows)):
        order, size = random.permutation(len(rows)), min(len(rows), count - start)
        edges = np.cumsum(weights[order])
        points = (np.arange(size) + random.random()) * (edges[-1] / size)
        epochs.append(random.permutation(rows[order[np.searchsorted(edges[:-1], points, side="right")]]))
    return np.concatenate([rows[:0], *epochs])
