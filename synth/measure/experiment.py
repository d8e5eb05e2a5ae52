"""Training the same small model on several choices of rows, for the same number of steps."""

import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import softmax

from synth import progress
from synth.data.cache import disk_cache, key_of
from synth.data.columns import Array, codes, equals, to_numpy
from synth.data.digest import digest
from synth.data.storage import cache_folder
from synth.engine.executor import torch_map
from synth.errors import SynthError, some
from synth.measure.scores import MIN_GROUPS, Answers
from synth.models.embedding import Part, are_small, kind_of
from synth.training import networks
from synth.training.coral import recoloured
from synth.training.loop import BATCH, TrainingPlan, TrainingSet, predict, train

if TYPE_CHECKING:
    from synth.measure.trial import Trial

EPOCHS, FEWEST_STEPS, MOST_STEPS = 12, 200, 4000
SECONDS = (0.25, 10.0)
READ_AT_ONCE = 64
VERSION = 2
"""Raise it when a network or its training changes."""


class Experiment:
    """`rows` is the parts' rows end to end. Their features are computed once, and kept on disk."""

    def __init__(self, trial: "Trial", rows: pa.Table, parts: Sequence[Part], device: str) -> None:
        self.trial, self.rows, self.parts, self.device = trial, rows, parts, device
        self.training = equals(rows["split"], "train")
        self.labels, self.classes, targets = _targets(rows)
        self.groups = codes(rows["group"].fill_null(rows["id"]))[0]
        self.seeds = [int(digest("train", trial.seed, index)[:8], 16) for index in range(trial.seeds)]
        inputs, network, self.model = self._inputs()
        self.build = partial(network, inputs.shape[1], len(self.labels))
        self.examples = TrainingSet(
            inputs, *targets, to_numpy(rows["weight"]), equals(rows["origin"], "real")
        )

    def _inputs(self) -> tuple[Array, Callable[[int, int], networks.Classifier], dict[str, Any]]:
        """What the network is given for each row, the network, and its description."""
        trial, kind = self.trial, kind_of([self.rows])
        embedded = trial.embedder or trial.embeddings
        if trial.model == "scratch" and (kind == "text" or embedded):
            raise SynthError("--model scratch learns from audio or images themselves, with no embedder.")
        suits_scratch = kind == "audio" or (kind == "image" and are_small(self.rows))
        if trial.model == "probe" or (trial.model == "auto" and (embedded or not suits_scratch)):
            from synth.training.probe import spread_of

            parts, embedder = trial.embed(self.parts, self.device)
            vectors = np.concatenate(parts)
            centre, scale = spread_of(vectors[self.training])
            model = {"name": f"a probe on {embedder['name']}", "embedder": embedder}
            return (vectors - centre) / np.float32(scale), networks.linear, model
        if kind == "image":
            from synth.training.thumbnails import SIDE, thumbnails

            side = trial.image_size or SIDE
            inputs = self._decoded(partial(thumbnails, side=side))
            return inputs, networks.small_cnn, {"name": "a small CNN", "image_size": side}
        from synth.training.spectrograms import Spectrograms

        durations = to_numpy(self.rows["duration"])[self.training]
        seconds = float(np.clip(np.quantile(durations, 0.75, method="higher"), *SECONDS))
        return self._decoded(Spectrograms(seconds)), networks.ds_cnn, {"name": "a DS-CNN", "seconds": seconds}

    def _decoded(self, decode: Callable[[list[bytes]], Array]) -> Array:
        size = self.trial.batch_size or READ_AT_ONCE
        batches = ((d, rows.slice(i, size)) for d, rows in self.parts for i in range(0, len(rows), size))
        with tempfile.TemporaryFile(dir=cache_folder("features")) as file:
            with progress.bar("features", len(self.rows)) as advance:
                for block in torch_map(lambda b: decode(b[0].read(b[1])), batches, self.trial.workers):
                    file.write(block.tobytes())
                    advance(len(block))
            file.flush()
            return np.memmap(file, block.dtype, "r", shape=(len(self.rows), *block.shape[1:]))

    def settle_steps(self, most_rows: int) -> None:
        passes = round(EPOCHS * most_rows / BATCH, -1)
        self.steps = self.trial.steps or int(np.clip(passes, FEWEST_STEPS, MOST_STEPS))

    def run(self, training_plans: Mapping[Any, TrainingPlan], held_out: Array) -> dict[Any, Array]:
        """Each course's logits for the held-out rows: `[seeds, rows, classes]`.

        Each model's are cached, so a stopped run resumes, and another slice or page costs no training.
        """
        trial, stopped = self.trial, threading.Event()
        self.settle_steps(max(len(plan.rows) for plan in training_plans.values()))
        data = key_of(*vars(self.examples).values(), held_out)
        setting = (VERSION, version("torch"), self.device, self.model, self.labels, self.steps, data)
        total, done = len(training_plans) * trial.seeds * self.steps, 0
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
                return [predict(network, examples.inputs, held_out, self.device)]

            def answer(job: tuple[TrainingPlan, int]) -> Array:
                plan, seed = job
                key = digest(setting, [(key_of(r), share) for r, share in plan.phases], plan.coral, seed)
                return disk_cache("answers", key, lambda: trained(plan, seed))[0]

            try:
                workers = trial.workers if self.device == "cpu" else 1
                logits = np.stack(
                    list(torch_map(answer, product(training_plans.values(), self.seeds), workers))
                )
            finally:
                stopped.set()
            show(total - done)
        return dict(zip(training_plans, np.split(logits, len(training_plans)), strict=True))

    def _aligned(self, plan: TrainingPlan) -> tuple[TrainingSet, TrainingPlan]:
        """A probe's features are fixed, so CORAL moves them before training."""
        examples = self.examples
        if not plan.coral or examples.inputs.ndim > 2:
            return examples, plan
        inputs, real = examples.inputs.copy(), examples.real[plan.rows]
        inputs[plan.rows[~real]] = recoloured(inputs[plan.rows[~real]], inputs[plan.rows[real]])
        inputs -= inputs[plan.rows].mean(0)
        return replace(examples, inputs=inputs), replace(plan, coral=False)

    def answers(self, logits: Array, rows: Array) -> Answers:
        """Models choose among the classes that these rows have, so that every arm faces the same task."""
        tested, truth = np.unique(self.classes[rows], return_inverse=True)
        offered = logits[:, :, tested] if len(tested) > 1 else logits
        return Answers(
            softmax(offered, axis=2), truth if len(tested) > 1 else self.classes[rows], self.groups[rows]
        )

    def summary(self) -> dict[str, Any]:
        return {"model": self.model, "steps": self.steps, "seeds": self.trial.seeds}

    def setting(self) -> str:
        seeds = self.trial.seeds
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
