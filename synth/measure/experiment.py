"""Training the same small model on several choices of rows, for the same number of steps."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import softmax

from synth import progress
from synth.data.cache import disk_cache, key_of
from synth.data.columns import Array, to_numpy
from synth.data.digest import digest
from synth.data.numbering import number_keys, own_group_keys
from synth.data.objects import SOFT_COLUMNS
from synth.data.rows import Rows
from synth.engine.executor import torch_map
from synth.errors import some
from synth.measure.scores import MIN_GROUPS, Predictions
from synth.training.coral import recoloured
from synth.training.features import Features
from synth.training.networks import Classifier
from synth.training.supervised import BATCH, TrainingPlan, TrainingSet, predict, train

EPOCHS, FEWEST_STEPS, MOST_STEPS = 12, 200, 4000
VERSION = 3
"""Raise it when a network, its training or what is cached of it changes."""


class Experiment:
    """Rows with their features and targets, on which models are trained and tested.

    Args:
        rows: Training and held-out rows. Methods take positions among them.
        features: Those of the same rows.
        seed: Each model's seed is derived from it.
        repeats: Models to train on each choice of rows.
        device: Where to train.
        workers: Models that train at once on a CPU.
    """

    def __init__(
        self, rows: Rows, features: Features, seed: int, repeats: int, device: str, workers: int | None
    ) -> None:
        self.rows, self.model, self.device = rows, features.model, device
        self.workers = workers if device == "cpu" else 1
        self.training = rows.equals("split", "train")
        self.labels, self.classes, targets = _targets(rows.load(["label", *SOFT_COLUMNS]))
        self.groups = number_keys(rows.compute(own_group_keys, "group", "id"))[0]
        self.seeds = [int(digest("train", seed, index)[:8], 16) for index in range(repeats)]
        self.build = partial(features.network, len(self.labels))
        self.examples = TrainingSet(
            features.inputs, *targets, to_numpy(rows["weight"]), rows.equals("origin", "real")
        )

    def set_steps(self, requested: int | None, most_rows: int) -> None:
        passes = round(EPOCHS * most_rows / BATCH, -1)
        self.steps = requested or int(np.clip(passes, FEWEST_STEPS, MOST_STEPS))

    def run(
        self, plans: Mapping[Any, TrainingPlan], held_out: Sequence[Array], steps: int | None
    ) -> list[dict[Any, Predictions]]:
        """For each set of held-out rows, each plan's predictions.

        Each model's are cached, so a stopped run resumes, and another slice or page costs no training.
        """
        stopped = threading.Event()
        self.set_steps(steps, max(len(plan.rows) for plan in plans.values()))
        data = key_of(*vars(self.examples).values(), self.classes, *held_out)
        setting = (VERSION, version("torch"), self.device, self.model, self.labels, self.steps, data)
        total, done = len(plans) * len(self.seeds) * self.steps, 0
        with progress.bar("training", total) as show:

            def advance(steps: int) -> None:
                nonlocal done
                if stopped.is_set():
                    raise CancelledError
                done += steps
                show(steps)

            def trained(plan: TrainingPlan, seed: int) -> list[Array]:
                examples, plan = self._aligned(plan)
                network = train(self.build, examples, plan, self.steps, seed, self.device, advance)
                return [self.top_classes(network, examples.inputs, rows) for rows in held_out]

            def cached(job: tuple[TrainingPlan, int]) -> list[Array]:
                plan, seed = job
                key = digest(setting, [(key_of(r), share) for r, share in plan.phases], plan.coral, seed)
                return disk_cache("answers", key, lambda: trained(plan, seed))

            try:
                results = [*torch_map(cached, product(plans.values(), self.seeds), self.workers)]
            finally:
                stopped.set()
            show(total - done)
        return [
            dict(zip(plans, self.predictions(tops, rows), strict=True))
            for rows, tops in zip(held_out, zip(*results, strict=True), strict=True)
        ]

    def top_classes(self, network: Classifier, inputs: Array, rows: Array) -> Array:
        """`[3, rows]`: all that the scores need of a model's logits, as the first fields of `Predictions`.

        Models choose among the classes that these rows have, so that every arm faces the same task.
        """
        tested = np.unique(self.classes[rows])
        offered = tested if len(tested) > 1 else np.arange(len(self.labels))
        tops = []
        for logits in predict(network, inputs, rows, self.device):
            probabilities = softmax(logits.take(offered, 1), axis=1)
            tops.append([offered[probabilities.argmax(1)], probabilities.max(1), logits.argmax(1)])
        return np.concatenate(tops, 1)

    def predictions(self, tops: Sequence[Array], rows: Array) -> list[Predictions]:
        """Join the results of `top_classes`, which come arm by arm with one for each seed."""
        arms = np.reshape(tops, (-1, len(self.seeds), 3, len(rows))).swapaxes(1, 2)
        truth, groups = self.classes[rows], self.groups[rows]
        return [Predictions(top, confidence, overall, truth, groups) for top, confidence, overall in arms]

    def _aligned(self, plan: TrainingPlan) -> tuple[TrainingSet, TrainingPlan]:
        """A probe's features are fixed, so CORAL moves them before training."""
        examples = self.examples
        if not plan.coral or examples.inputs.ndim > 2:
            return examples, plan
        inputs, real = examples.inputs.copy(), examples.real[plan.rows]
        inputs[plan.rows[~real]] = recoloured(inputs[plan.rows[~real]], inputs[plan.rows[real]])
        inputs -= inputs[plan.rows].mean(0)
        return replace(examples, inputs=inputs), replace(plan, coral=False)

    def summary(self) -> dict[str, Any]:
        return {"model": self.model, "steps": self.steps, "seeds": len(self.seeds)}

    def setting(self) -> str:
        seeds = len(self.seeds)
        return f"{self.model['name']}, {self.steps:,} steps, {seeds} seed{'s' * (seeds > 1)}"

    def caveats(self, rows: Array, split: str = "test") -> list[str]:
        """What a reader should know about the held-out rows."""
        trained, tested = (
            {self.labels[c] for c in np.unique(self.classes[r])} for r in (self.training, rows)
        )
        notes = []
        if len(tested) > 1 and trained - tested:
            notes.append(f"No {split} rows, so not offered as answers: {some(sorted(trained - tested))}.")
        if tested - trained:
            notes.append(f"No training rows, so never answered rightly: {some(sorted(tested - trained))}.")
        if (groups := len(np.unique(self.groups[rows]))) < MIN_GROUPS:
            notes.append(
                f"The {split} rows come from only {groups} group(s), so others may score differently."
            )
        return notes


def _targets(rows: pa.Table) -> tuple[list[str], Array, tuple[Array, Array]]:
    """The class names, each row's class, and its target: the label, or the soft labels of a mixed sample."""
    soft = "soft_labels" in rows.column_names and pa.types.is_list(rows["soft_labels"].type)
    names = pc.list_flatten(rows["soft_labels"]) if soft else rows["label"][:0]
    labels = sorted({*pc.unique(rows["label"]).to_pylist(), *pc.unique(names).drop_null().to_pylist()})
    own, named = (
        to_numpy(pc.index_in(column, pa.array(labels)).fill_null(0)) for column in (rows["label"], names)
    )
    owners = to_numpy(pc.list_parent_indices(rows["soft_labels"].combine_chunks())) if soft else named
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    classes = np.repeat(own[:, None].astype(np.int64), places.max(initial=0) + 1, 1)
    shares = np.zeros(classes.shape, np.float32)
    shares[:, 0] = 1
    if soft:
        classes[owners, places], shares[owners, places] = (
            named,
            to_numpy(pc.list_flatten(rows["soft_weights"])),
        )
    return labels, own, (classes, shares)
