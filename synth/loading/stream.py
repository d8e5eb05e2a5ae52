"""Epoch after epoch of batches, from a place that can be saved."""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import distributed
from torch.utils.data import DataLoader, IterableDataset

from synth.data.columns import Array, with_columns
from synth.data.rows import Rows
from synth.data.spill import for_random_access
from synth.engine.draws import Draws
from synth.engine.startup import keep_freed_memory
from synth.errors import SynthError
from synth.loading.classes import Classes
from synth.loading.echo import Timings
from synth.loading.losses import LOSS, Losses
from synth.loading.order import batch_edges, shuffled
from synth.loading.reading import BATCH_COLUMNS
from synth.loading.settings import LoaderOptions
from synth.loading.work import BatchRequest, Work
from synth.parallel import usable_cores

MAX_WORKERS = 16
ROWS_AT_ONCE = 1 << 16
"""Read together, so that a shuffle buffer's runs of rows are each read once or twice."""


class RequestSampler:
    """The sampler of the workers' loader, which outlives an epoch."""

    upcoming: Iterator[BatchRequest] = iter(())

    def __iter__(self) -> Iterator[BatchRequest]:
        yield from self.upcoming


def _start_worker(number: int) -> None:
    import cv2

    cv2.setNumThreads(0)
    keep_freed_memory()


def unchanged(made: Any) -> Any:
    return made


class BatchStream(IterableDataset[dict[str, Any]]):
    def __init__(
        self, work: Work, settings: LoaderOptions, sampler: Any, device: torch.device, classes: Classes
    ) -> None:
        self.work, self.settings, self.sampler, self.device = work, settings, sampler, device
        self._classes = classes
        """Held, so that loaders of held-out data can find them."""
        self.rows = work.reader.rows
        cores = usable_cores()
        self.workers = min(max(cores, 1), MAX_WORKERS) if settings.workers is None else settings.workers
        self.echo = 1 if settings.echo == "auto" else settings.echo
        self.epoch = self.step = 0
        """The next batch to yield."""
        self.abandoned = False
        """Whether an iteration has begun and not ended."""
        self.losses = Losses(len(self.rows)) if getattr(sampler, "needs_losses", False) else None
        self.timings = Timings()
        """Those of the latest pass."""
        self._draws = Draws.of_names([f"loader/{settings.seed}"])
        self._tasks = RequestSampler()

    @property
    def shard(self) -> tuple[int, int]:
        launched = distributed.is_available() and distributed.is_initialized()
        return self.settings.shard or (
            (distributed.get_rank(), distributed.get_world_size()) if launched else (0, 1)
        )

    @cached_property
    def _row_draws(self) -> Draws:
        keys = self.rows.compute(lambda batch: Draws.of_names(batch["id"].to_pylist()).keys, "id")
        return Draws(keys).child(f"sampler/{self.settings.seed}")

    @cached_property
    def table(self) -> pa.Table:
        """All the rows in memory, for whoever asks for them."""
        return self.rows.load()

    @cached_property
    def _batch_rows(self) -> Rows:
        """The columns that batches are made of."""
        rows = self.rows.select(dict.fromkeys([*BATCH_COLUMNS, *self.settings.columns]))
        return for_random_access(rows) if self.settings.is_shuffled or self.sampler else rows

    def _positions(self, epoch: int) -> Array:
        if self.sampler is None:
            return np.arange(len(self.rows), dtype=np.int32)
        losses = {LOSS: self.losses.settled} if self.losses else {}
        lazy = getattr(self.sampler, "takes_lazy_rows", False)
        rows = self.rows.with_columns(losses) if lazy else with_columns(self.table, losses)
        positions = np.asarray(self.sampler.epoch(rows, epoch, self._row_draws.at(epoch)), np.int64)
        if positions.ndim != 1 or ((positions < 0) | (positions >= len(rows))).any():
            raise SynthError(f"The sampler must give positions from 0 to {len(rows) - 1}.")
        return positions.astype(np.int32)

    def _edges(self, count: int) -> Array:
        return batch_edges(count, self.settings.batch_size, self.shard[1], self.settings.drop_last)

    def steps_in(self, epoch: int) -> int:
        return (len(self._edges(len(self._positions(epoch)))) - 1) // self.shard[1] * self.echo

    def __len__(self) -> int:
        return self.steps_in(self.epoch)

    def start_epoch(self, epoch: int) -> None:
        self.epoch, self.step, self.abandoned = epoch, 0, False

    def batch_of(self, positions: Array) -> dict[str, Any]:
        """These rows as one batch, made in this process with the draws of the first epoch."""
        draws = self._draws.at(0).at(positions)
        made = self.work[BatchRequest(positions, self._batch_rows.take(positions), draws, range(1), 0)]
        if isinstance(made, SynthError):
            raise made
        return self.work.finish(made, 0, self.device)

    def _settle(self, losses: Losses) -> None:
        losses.settle(self.shard[1])
        if self.epoch and np.isnan(losses.settled).all():
            raise SynthError(
                "This sampler needs the model's losses, and none were recorded. "
                "Call loader.record(batch, losses) at each step, with one loss per sample."
            )

    def _plan_epoch(self) -> Iterator[BatchRequest]:
        """A sample's draws follow from its place in the sampler's list, not from its batch or process."""
        settings, (rank, processes) = self.settings, self.shard
        positions, draws = self._positions(self.epoch), self._draws.at(self.epoch)
        edges = self._edges(len(positions))
        if settings.is_shuffled:
            order = shuffled(positions, draws.child("order"), settings.shuffle_buffer)
        else:
            order = np.arange(len(positions), dtype=np.int32)
        done, echoes = divmod(self.step, self.echo)
        own = range(done * processes + rank, len(edges) - 1, processes)
        at_once = max(1, ROWS_AT_ONCE // settings.batch_size)
        for first in range(0, len(own), at_once):
            batches = [order[edges[batch] : edges[batch + 1]] for batch in own[first : first + at_once]]
            table, start = self._batch_rows.take(positions[np.concatenate(batches)]).combine_chunks(), 0
            for places in batches:
                rows = table.take(np.arange(start, start + len(places)))  # a slice would be pickled whole
                chosen = positions[places].astype(np.int64)
                yield BatchRequest(chosen, rows, draws.at(places), range(echoes, self.echo), self.epoch)
                start, echoes = start + len(places), 0

    @cached_property
    def _made(self) -> DataLoader[Any]:
        return DataLoader(
            self.work,
            batch_size=None,
            sampler=self._tasks,
            num_workers=self.workers,
            collate_fn=unchanged,
            pin_memory=self.device.type == "cuda",
            worker_init_fn=_start_worker if self.work.reader.kind == "image" else None,
            persistent_workers=self.workers > 0,
            generator=torch.Generator(),  # torch would take the workers' seed from the global one
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The place moves on before a batch is yielded, so a checkpoint after its step does not repeat it."""
        if self.abandoned:
            self.epoch, self.step = self.epoch + 1, 0
        if self.losses and not self.step:
            self._settle(self.losses)
        self.timings = Timings()
        steps, timings = len(self), self.timings
        self._tasks.upcoming = self._plan_epoch()
        for made in self._made:
            if isinstance(made, SynthError):
                raise made
            timings.decoding.append(made.decoding)
            timings.transforming.append(made.transforming / len(made.echoes))
            for echo in made.task.echoes:
                start = time.perf_counter()
                batch = self.work.finish(made, echo, self.device)
                self.step += 1
                self.abandoned = self.step < steps
                if not self.abandoned:
                    self._end_epoch(timings)
                yield batch
                timings.stepping.append(time.perf_counter() - start)

    def _end_epoch(self, timings: Timings) -> None:
        self.epoch, self.step = self.epoch + 1, 0
        if self.settings.echo == "auto":
            wishes: list[Any] = [timings.best_echo(self.workers)] * self.shard[1]
            if len(wishes) > 1:
                distributed.all_gather_object(wishes, wishes[0])
            self.echo = max(wishes)
