"""Training the same small model on several choices of rows, for the same number of steps."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import softmax

from synth import progress
from synth.data.cache import disk_cache, key_of
from synth.data.columns import Array, to_numpy
from synth.data.digest import digest
from synth.data.labels import labels_in
from synth.data.numbering import number_keys, own_group_keys
from synth.data.objects import SOFT_COLUMNS
from synth.data.rows import Rows
from synth.engine.executor import ranges, torch_map
from synth.engine.global_random import borrowed_generators
from synth.errors import some
from synth.measure.scores import MIN_GROUPS, Predictions
from synth.training.augmentation import USUAL, StoredViews
from synth.training.coral import recoloured
from synth.training.features import Features
from synth.training.supervised import BATCH, TrainingPlan, TrainingSet, batches, network_input, predict, train
from synth.training.user_function import Batches, UserFunction

EPOCHS, MOST_STEPS, FEWEST_AUGMENTED_CNN_STEPS = 12, 4000, 1000
VERSION = 4
"""Raise it when a network, its training or what is cached of it changes."""
Job = TypeVar("Job")
Result = TypeVar("Result")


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
        self.rows, self.features, self.model, self.device = rows, features, features.model, device
        self.workers = workers if device == "cpu" and not features.one_at_a_time else 1
        self.training = rows.equals("split", "train")
        self.labels, self.classes, targets = _targets(rows.load(["label", *SOFT_COLUMNS]))
        self.groups = number_keys(rows.compute(own_group_keys, "group", "id"))[0]
        self.seeds = [int(digest("train", seed, index)[:8], 16) for index in range(repeats)]
        weights, real = to_numpy(rows["weight"]), rows.equals("origin", "real")
        self.examples = TrainingSet(features.inputs, *targets, weights, real, len(self.labels))
        self.augmentation: str | None = None
        """What every model's rows get, in words."""

    def augment(self) -> None:
        """Give every model the usual augmentation. Where views must be embedded, only real rows get some."""
        features = self.features
        if usual := features.usual_augmentation(np.flatnonzero(self.training & self.examples.real)):
            assert features.decoder
            self.examples = replace(self.examples, augmentation=usual)
            self.augmentation = USUAL[features.decoder.kind] + " (of the real rows)" * features.is_probe

    def usual_steps(self, most_rows: int, augmented: bool) -> int:
        """A CNN that starts from nothing gains from augmentation only if it trains for long enough."""
        features = self.features
        is_cnn = features.inputs.ndim == 4 and not features.one_at_a_time
        fewest = FEWEST_AUGMENTED_CNN_STEPS if augmented and is_cnn else features.fewest_steps
        return int(np.clip(round(EPOCHS * most_rows / BATCH, -1), fewest, MOST_STEPS))

    def set_steps(self, requested: int | None, most_rows: int) -> None:
        self.steps = requested or self.usual_steps(most_rows, bool(self.augmentation))

    @cached_property
    def key(self) -> str:
        """A digest of the model, and of the rows' inputs and targets."""
        inputs, *others = (value for value in vars(self.examples).values() if isinstance(value, np.ndarray))
        media = inputs.tolist() if inputs.dtype == object else key_of(inputs)
        data = digest(media, key_of(*others, self.classes), self.labels)
        return digest(VERSION, version("torch"), self.device, self.model, data)

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Run jobs that train models: side by side, unless each model needs the whole machine."""
        return map(work, jobs) if self.features.one_at_a_time else torch_map(work, jobs, self.workers)

    def run(
        self,
        plans: Mapping[Any, TrainingPlan | list[TrainingPlan]],
        held_out: Sequence[Array],
        steps: int | None,
    ) -> list[dict[Any, Predictions]]:
        """For each set of held-out rows, the predictions of each plan, or of each list of one plan a seed.

        Each model's are cached, so a stopped run resumes, and another slice or page costs no training.
        """
        stopped = threading.Event()
        listed = (each if isinstance(each, list) else [each] * len(self.seeds) for each in plans.values())
        jobs = [job for each in listed for job in zip(each, self.seeds, strict=True)]
        self.set_steps(steps, max(len(plan.rows) for plan, _ in jobs))
        setting = (self.key, self.augmentation, self.steps, key_of(*held_out))
        total, done = len(jobs) * self.steps, 0
        with progress.bar("training", total) as show:

            def advance(steps: int) -> None:
                nonlocal done
                if stopped.is_set():
                    raise CancelledError
                done += steps
                show(steps)

            def trained(plan: TrainingPlan, seed: int) -> list[Array]:
                logits = self.logits(*self._aligned(plan), self.steps, seed, held_out, advance)
                return [*map(self.top_classes, logits, held_out)]

            def cached(job: tuple[TrainingPlan, int]) -> list[Array]:
                plan, seed = job
                key = digest(setting, [(key_of(r), share) for r, share in plan.phases], plan.coral, seed)
                return disk_cache("answers", key, lambda: trained(plan, seed))

            try:
                results = [*self.map(cached, jobs)]
            finally:
                stopped.set()
            show(total - done)
        return [
            dict(zip(plans, self.predictions(tops, rows), strict=True))
            for rows, tops in zip(held_out, zip(*results, strict=True), strict=True)
        ]

    def logits(
        self,
        examples: TrainingSet,
        plan: TrainingPlan,
        steps: int,
        seed: int,
        held_out: Sequence[Array],
        advance: Callable[[int], None],
    ) -> list[Iterable[Array]]:
        """Train one model, and give its logits for each set of held-out rows, in batches."""
        network = self.features.network
        if isinstance(network, UserFunction):
            advance(steps)  # it may raise to stop the run, which is best done before the work
            rows = np.concatenate(held_out)
            logits = network.logits(*self._batches(examples, plan, steps, seed, rows), len(rows))
            return [[own] for own in np.split(logits, np.cumsum([*map(len, held_out)])[:-1])]
        with borrowed_generators() if self.features.one_at_a_time else nullcontext(int) as seed_dropout:
            seed_dropout(seed)
            build = partial(network, len(self.labels))
            trained = train(build, examples, plan, steps, seed, self.device, advance)
        return [predict(trained, examples.inputs, rows, self.device) for rows in held_out]

    def _batches(
        self, examples: TrainingSet, plan: TrainingPlan, steps: int, seed: int, tested: Array
    ) -> tuple[Batches, Batches]:
        """What a user's function trains on, and what it predicts, under the loader's keys."""
        assert self.features.decoder
        kind, spans = self.features.decoder.kind, ranges(len(tested), BATCH)

        def training() -> Iterator[dict[str, Any]]:
            for batch in batches(examples, plan, steps, seed):
                arrays = {kind: batch.inputs, "target": batch.targets, "label": batch.targets.argmax(1)}
                yield {name: network_input(values, self.device) for name, values in arrays.items()}

        def test() -> Iterator[dict[str, Any]]:
            return ({kind: network_input(examples.inputs[tested[span]], self.device)} for span in spans)

        return Batches(training, steps, self.labels, seed), Batches(test, len(spans), self.labels, seed)

    def top_classes(self, batched_logits: Iterable[Array], rows: Array) -> Array:
        """`[3, rows]`: all that the scores need of a model's logits, as the first fields of `Predictions`.

        Models choose among the classes that these rows have, so that every arm faces the same task.
        """
        tested = np.unique(self.classes[rows])
        offered = tested if len(tested) > 1 else np.arange(len(self.labels))
        tops = []
        for logits in batched_logits:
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
        if not plan.coral or not self.features.is_probe:
            return examples, plan
        inputs, real = examples.inputs.copy(), examples.real[plan.rows]
        inputs[plan.rows[~real]] = recoloured(inputs[plan.rows[~real]], inputs[plan.rows[real]])
        centre, stored = inputs[plan.rows].mean(0), examples.augmentation
        if isinstance(stored, StoredViews):
            examples = replace(examples, augmentation=replace(stored, views=stored.views - centre))
        return replace(examples, inputs=inputs - centre), replace(plan, coral=False)

    def summary(self) -> dict[str, Any]:
        return {"model": self.model, "steps": self.steps, "seeds": len(self.seeds)}

    def describe_augmentation(self) -> str:
        if self.augmentation:
            return f"Every model trained with the usual augmentation: {self.augmentation}."
        cause = "" if self.features.augmenter else ", because precomputed embeddings cannot be augmented"
        return f"Nothing was augmented{cause}. Ordinary augmentation might give part of any gain shown here."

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
            notes.append(
                f"These classes have no {split} rows, so they were excluded from the predictions: "
                f"{some(sorted(trained - tested))}."
            )
        if tested - trained:
            notes.append(
                "These classes have no training rows, so they cannot be predicted correctly: "
                f"{some(sorted(tested - trained))}."
            )
        if (groups := len(np.unique(self.groups[rows]))) < MIN_GROUPS:
            notes.append(
                f"The {split} rows come from only {groups} group(s), so accuracy on other groups may differ."
            )
        return notes


def _targets(rows: pa.Table) -> tuple[list[str], Array, tuple[Array, Array]]:
    """The class names, each row's class, and its target: the label, or the soft labels of a mixed sample."""
    soft = "soft_labels" in rows.column_names and pa.types.is_list(rows["soft_labels"].type)
    names = pc.list_flatten(rows["soft_labels"]) if soft else rows["label"][:0]
    labels = sorted(labels_in(rows, "label", *["soft_labels"] * soft))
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
