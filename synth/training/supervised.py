"""Training a classifier on weighted rows with soft labels, and running it on others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array
from synth.training.coral import coral_loss
from synth.training.loop import fit, to_tensor, warmup_cosine
from synth.training.networks import Classifier

BATCH, PREDICTION_BATCH, CORAL_WEIGHT = 64, 256, 0.2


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
    """Each phase has its own learning-rate cycle, and the second peaks at half the first's rate.

    Args:
        build: Makes the untrained network.
        examples: The inputs and targets of all the rows.
        plan: Which of them to train on.
        steps: Batches of `BATCH` rows, over all the phases.
        seed: Decides the initial weights and the order of the rows.
        device: Where to train.
        advance: Called with 1 after each step.
    """
    random = np.random.default_rng(seed)
    counts = np.diff(np.rint(np.cumsum([0, *(share for _, share in plan.phases)]) * steps).astype(int))
    drawn = [
        _draw(rows, examples.weights[rows], count * BATCH, random)
        for (rows, _), count in zip(plan.phases, counts, strict=True)
    ]
    schedule = np.concatenate([warmup_cosine(count) / (phase + 1) for phase, count in enumerate(counts)])
    real = plan.rows[examples.real[plan.rows]]

    def loss(network: Classifier, batch: Array) -> Tensor:
        seen = np.r_[batch, random.choice(real, BATCH // 2)] if plan.coral else batch
        with network.autocast(device):
            features = network.body(to_tensor(examples.inputs[seen], device)).float()
        classes, shares = (to_tensor(each[batch], device) for each in (examples.classes, examples.shares))
        log_probabilities: Tensor = network.head(features[:BATCH]).log_softmax(1)
        cross_entropy = -(log_probabilities.gather(1, classes) * shares).sum() / BATCH
        if not plan.coral:
            return cross_entropy
        generated = to_tensor(~examples.real[seen], device)
        return cross_entropy + CORAL_WEIGHT * coral_loss(features[generated], features[~generated])

    return fit(build, np.concatenate(drawn).reshape(steps, BATCH), loss, schedule, seed, device, advance)


@torch.inference_mode()
def predict(network: Classifier, inputs: Array, rows: Array, device: str) -> Iterator[Array]:
    """The logits of these rows, a batch at a time."""
    for start in range(0, len(rows), PREDICTION_BATCH):
        yield network(to_tensor(inputs[rows[start : start + PREDICTION_BATCH]], device)).cpu().numpy()


def _draw(rows: Array, weights: Array, count: int, random: np.random.Generator) -> Array:
    """Systematic sampling: rows in proportion to their weights. Equal weights give plain shuffled epochs."""
    epochs = []
    for start in range(0, count, len(rows)):
        order, size = random.permutation(len(rows)), min(len(rows), count - start)
        edges = np.cumsum(weights[order])
        points = (np.arange(size) + random.random()) * (edges[-1] / size)
        epochs.append(random.permutation(rows[order[np.searchsorted(edges[:-1], points, side="right")]]))
    return np.concatenate([rows[:0], *epochs])
