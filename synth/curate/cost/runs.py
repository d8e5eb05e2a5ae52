"""Timed runs: training on choices of rows, embedding and loading."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from synth import progress
from synth.curate.cost.curves import Point
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.devices import for_device
from synth.engine.executor import torch_map
from synth.errors import SynthError
from synth.measure.experiment import Experiment
from synth.models.embedder import Embedder
from synth.training.supervised import BATCH, TrainingPlan, predict, train
from synth.training.user_function import UserFunction

Key = TypeVar("Key")
Result = TypeVar("Result")
EMBEDDED_ROWS, EMBEDDED_AT_ONCE, LOADED_BATCHES = {"cpu": 16, "cuda": 512}, {"cpu": 4, "cuda": 128}, 5


def timed(
    work: Callable[[], Result], device: str, cpu_clock: Callable[[], float] = time.thread_time
) -> tuple[Result, float]:
    """The result, and the seconds of one core that it took, or of the GPU. Other programs do not count."""
    clock = cpu_clock if device == "cpu" else time.perf_counter
    start, result = clock(), work()
    if device != "cpu":
        torch.accelerator.synchronize(device)
    return result, clock() - start


def timed_training(
    experiment: Experiment, plans: Mapping[Key, tuple[Sequence[Array], int]], tested: Array
) -> dict[Key, Point]:
    """A plan is the rows for each seed, and the steps. Nothing is cached, since the time is a result."""
    device, examples = experiment.device, experiment.examples
    network = experiment.features.network
    if isinstance(network, UserFunction):
        raise SynthError("`synth cost` counts the operations of a network, so --model cannot be a function.")
    build = partial(network, examples.class_count)
    jobs = [(rows, steps, seed) for choices, steps in plans.values() for seed, rows in enumerate(choices)]
    with FlopCounterMode(display=False) as counter:  # this step also warms the kernels up
        train(build, examples, TrainingPlan([(jobs[0][0], 1.0)]), 1, 0, device)
    with progress.bar("training", sum(steps for _, steps, _ in jobs)) as advance:

        def run(job: tuple[Array, int, int]) -> tuple[Array, float]:
            rows, steps, index = job
            plan, seed = TrainingPlan([(rows, 1.0)]), experiment.seeds[index]
            network, seconds = timed(lambda: train(build, examples, plan, steps, seed, device), device)
            advance(steps)
            return experiment.top_classes(predict(network, examples.inputs, tested, device), tested), seconds

        results = iter([*torch_map(run, jobs, experiment.workers)])
    points = {}
    for key, (choices, steps) in plans.items():
        tops, seconds = zip(*islice(results, len(choices)), strict=True)
        [predictions] = experiment.predictions(tops, tested)
        flops = counter.get_total_flops() * steps
        points[key] = Point(len(choices[0]), predictions, float(np.median(seconds)), flops)
    return points


def embedding_seconds(embedder: Embedder, dataset: Dataset, rows: Rows) -> float:
    """What embedding these rows takes when none is cached, judged from a few."""
    encoder, device = embedder.encoder, embedder.device
    sample = rows.take(np.linspace(0, len(rows) - 1, for_device(EMBEDDED_ROWS, device)).astype(int))
    stored = sample["text"].to_pylist() if embedder.kind == "text" else dataset.read(sample)
    size = for_device(EMBEDDED_AT_ONCE, device)

    def seconds(start: int) -> float:
        return timed(lambda: encoder([*map(encoder.decode, stored[start : start + size])]), device)[1]

    return float(np.median([*torch_map(seconds, range(0, len(stored), size), 1)])) / size * len(rows)


def loading_rate(dataset: Dataset, side: int | None) -> float:
    """Samples that one core decodes in a second."""
    from synth.loading.loader import make_loader

    def rate(_: object) -> float:
        batches = iter(make_loader(dataset, BATCH, size=side, workers=0, device="cpu"))
        rates: list[float] = []
        while len(rates) < LOADED_BATCHES and (made := timed(lambda: next(batches, None), "cpu"))[0]:
            rates.append(len(made[0]["id"]) / made[1])
        return max(rates)

    return next(torch_map(rate, [None], 1))
