"""Making batches: the part that a worker does, and the part that waits for the device."""

import sys
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import Dataset

from synth.data.columns import Array, to_numpy
from synth.devices import float64_device, to_device
from synth.engine.draws import Draws
from synth.errors import SynthError
from synth.loading.chain import Chain
from synth.loading.examples import Examples
from synth.loading.reading import Reader
from synth.loading.targets import to_dict

MAX_PIXELS_DECODED = 32_000_000
MAX_PIXELS_TO_DEVICE = 512 * 512
"""Larger images are cropped in a worker, as images of mixed sizes are."""


@dataclass(frozen=True)
class BatchRequest:
    """One batch to decode, and the echoes of it to make."""

    positions: Array
    rows: pa.Table
    draws: Draws
    echoes: range
    epoch: int


@dataclass(frozen=True)
class WorkerBatch:
    task: BatchRequest
    echoes: list[list[Examples]]
    """For each echo, each view."""
    fixed: dict[str, Any]
    """What no transform changes."""
    decoding: float
    """Seconds spent."""
    transforming: float

    def pin_memory(self) -> "WorkerBatch":
        distinct = {id(view): view for views in self.echoes for view in views}
        pinned = {key: view.pin_memory() for key, view in distinct.items()}
        return replace(self, echoes=[[pinned[id(view)] for view in views] for views in self.echoes])


class Work(Dataset[Any]):
    loader_attributes: dict[str, Any] = {}
    """Further public attributes of the loader."""

    def __init__(self, reader: Reader, chains: list[Chain], columns: list[str], all_in_workers: bool) -> None:
        self.reader, self.columns, self.all_in_workers = reader, columns, all_in_workers
        ragged, largest = False, 1
        if reader.kind == "image":
            sizes = reader.rows.count_by("height", "width")
            ragged, largest = len(sizes) > 1, max(size["height"] * size["width"] for size in sizes)
        self.crops_in_workers = ragged or largest > MAX_PIXELS_TO_DEVICE
        halves = [chain.split(self.crops_in_workers) for chain in chains]
        self.early, self.late = ([pair[half] for pair in halves] for half in (0, 1))
        whole = any(chain.mixes for chain in self.early)
        self.at_once = sys.maxsize if whole else max(1, MAX_PIXELS_DECODED // largest)
        """Large photos are cropped a few at a time, before the next are decoded."""

    def __getitem__(self, task: BatchRequest) -> WorkerBatch | SynthError:
        """An error is handed back, since torch would bury its one line in a traceback."""
        try:
            return self._make(task)
        except SynthError as error:
            return error

    def _make(self, task: BatchRequest) -> WorkerBatch:
        start, decoding, pieces = time.perf_counter(), 0.0, []
        rows = task.rows
        for first in range(0, len(rows), self.at_once):
            before, span = time.perf_counter(), slice(first, first + self.at_once)
            examples, lengths = self.read(task, span, rows[span])
            decoding += time.perf_counter() - before
            views = [examples] * len(self.early)
            pieces.append([_apply(self.early, views, task.draws[span], echo) for echo in task.echoes])
        echoes = [list(map(Examples.joined, zip(*echo, strict=True))) for echo in zip(*pieces, strict=True)]
        if self.all_in_workers:
            echoes = [_apply(self.late, v, task.draws, e) for e, v in zip(task.echoes, echoes, strict=True)]
        fixed = {name: _plain(rows[name]) for name in ("id", *self.columns)}
        fixed |= {"index": task.positions, "label": self.reader.numbers(rows["label"])}
        fixed |= {} if lengths is None else {"length": lengths.numpy()}
        return WorkerBatch(
            task, echoes, fixed | self.extra_fields(task), decoding, time.perf_counter() - start - decoding
        )

    def read(self, task: BatchRequest, span: slice, rows: pa.Table) -> tuple[Examples, torch.Tensor | None]:
        """Some of a task's rows, decoded."""
        return self.reader.read(rows, self.early)

    def extra_fields(self, task: BatchRequest) -> dict[str, Array]:
        """What a batch holds beside its rows' own columns."""
        return {}

    def on_device(self, views: list[Examples], task: BatchRequest, device: torch.device) -> list[Examples]:
        """What a worker made, ready for the transforms that waited for the device."""
        return [view.to(device) for view in views]

    def finish(self, made: WorkerBatch, echo: int, device: torch.device) -> dict[str, Any]:
        views = made.echoes[echo - made.task.echoes.start]
        if not self.all_in_workers:
            views = _apply(self.late, self.on_device(views, made.task, device), made.task.draws, echo)
        first = views[0]
        if self.reader.kind == "image" and first.is_ragged and not self.reader.has_objects:
            raise SynthError(
                "The images differ in size. Give size=, or a transform such as RandomResizedCrop."
            )
        batch = {self.reader.kind: first.media, "target": first.targets, "weight": first.weights}
        for name, values in made.fixed.items():
            numeric = isinstance(values, np.ndarray)
            values = _column_on(device, values) if numeric else values
            batch.setdefault(name, values)
        if len(views) > 1:
            batch["views"] = [view.media for view in views]
        if first.objects is not None:
            batch["objects"] = [to_dict(found, device) for found in first.objects]
        return batch


def _apply(chains: list[Chain], views: list[Examples], draws: Draws, echo: int) -> list[Examples]:
    return [
        chain.apply(view, draws.at(echo).at(number))
        for number, (chain, view) in enumerate(zip(chains, views, strict=True))
    ]


def _plain(column: pa.ChunkedArray) -> Any:
    numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return to_numpy(column) if numeric else column.to_pylist()


def _column_on(device: torch.device, values: Array) -> torch.Tensor:
    too_wide = values.dtype == np.float64 and float64_device(device) != str(device)
    return to_device(torch.tensor(values, dtype=torch.float32 if too_wide else None), device)
