"""A cache in `synth.loader`: each stored view rendered again, with the teacher's output on it."""

from collections import deque
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from synth.data.columns import Array, to_numpy
from synth.data.dataset import Dataset
from synth.data.parts import PLACE, local_pack, read_all_media
from synth.engine.draws import Draws, random_keys
from synth.errors import SynthError
from synth.loading.callables import Call
from synth.loading.examples import Examples
from synth.loading.loader import chains_for
from synth.loading.settings import LoaderOptions
from synth.loading.work import BatchRequest, Work, WorkerBatch

from .loss import Targets
from .storage import RecordLayout
from .views import Views

OUTPUT = ("log_probs", "indices", "log_tail")


class Records:
    """The packs as memory-mapped arrays. Each process maps them for itself, on first use."""

    def __init__(self, cache: Dataset, record: np.dtype[Any]) -> None:
        self._home, self._record, rows = cache.home, record, cache.rows
        for batch in rows.batches(PLACE):  # mapped reads skip the hashes, so check them all now
            deque(read_all_media(cache.home, batch), maxlen=0)
        self._packs, self._pack_names = rows.codes("pack")
        self._first = to_numpy(rows["pack_offset"]) // record.itemsize
        self.counts = to_numpy(rows["pack_bytes"]) // record.itemsize
        self._mapped: dict[int, Array] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_mapped": {}}

    def split(self, longest: int) -> Array:
        """Make each chunk of `longest` records a row of its own, and return the row that each was in."""
        chunks = -(-self.counts // longest)
        rows = np.repeat(np.arange(len(chunks)), chunks)
        starts = (np.arange(len(rows)) - (np.cumsum(chunks) - chunks)[rows]) * longest
        self._packs, self._first = self._packs[rows], self._first[rows] + starts
        self.counts = np.minimum(self.counts[rows] - starts, longest)
        return rows

    def take(self, rows: Array, numbers: Array) -> Array:
        """Record `numbers[i]` of row `rows[i]`."""
        records, packs = np.empty(len(rows), self._record), self._packs[rows]
        for pack in set(packs.tolist()):
            if pack not in self._mapped:
                path = local_pack(self._home, self._pack_names[pack])
                self._mapped[pack] = np.asarray(np.memmap(path, self._record, "r"))
            own = packs == pack
            records[own] = self._mapped[pack][self._first[rows[own]] + numbers[own]]
        return records


class CachedWork(Work):
    """The loader's work for a cache.

    Args:
        cache: The cache, or some of its rows.
        views: What renders a view of any of the rows that the cache was made from.
        layout: The layout of its records.
        prepared: The values that the cache's generator settled.
        settings: The loader's options.
        all_in_workers: Whether workers also run the transforms that could wait for the device.
    """

    def __init__(
        self,
        cache: Dataset,
        views: Views,
        layout: RecordLayout,
        prepared: dict[str, Any],
        settings: LoaderOptions,
        all_in_workers: bool,
    ) -> None:
        self.views, self.layout, reader = views, layout, views.reader
        self.loader_attributes = {
            "teacher_classes": prepared["classes"],
            "teacher_temperature": layout.temperature,
        }
        self.per_token = "tokenizer" in prepared
        if views.chain.mixes and len(cache) != len(reader.rows):
            raise SynthError(
                "This cache's views mix samples, so it cannot be filtered. Filter its source instead."
            )
        self.records = Records(cache, self.layout.record)
        self.parents = cache.rows.compute(
            lambda batch: reader.rows.find(pc.list_element(batch["parents"], 0)), "parents"
        )
        self.offsets = (random_keys(cache.rows, f"view/{settings.seed}") * self.records.counts).astype(int)
        rows = reader.rows.subset(self.parents)
        self.reweighted = to_numpy(cache.rows["weight"]) / np.maximum(to_numpy(rows["weight"]), 1e-30)
        if self.per_token and (self.records.counts > prepared["longest"]).any():
            own = self.records.split(prepared["longest"])
            self.parents, self.offsets, self.reweighted = (
                self.parents[own],
                self.offsets[own],
                self.reweighted[own],
            )
            # Each chunk would hold a copy of the whole text. Batches get it from `views`.
            rows = rows.select(n for n in rows.column_names if n != "text" or n in settings.columns).subset(
                own
            )
        chains = chains_for(reader.kind, settings, cache)
        any_size = np.full((1, 2) if reader.kind == "image" else 1, 4096)
        for transform in chains[0].transforms:
            if not isinstance(transform, Call) and transform.plan(Draws([0]), any_size):
                raise SynthError(
                    f"{type(transform).__name__} would show the student another view than the teacher saw. "
                    "Give it to the cache, with --transforms or --effects."
                )
        super().__init__(replace(reader, rows=rows), chains, settings.columns, all_in_workers)
        if reader.kind == "image":  # views come at one size, whatever their sources have
            self.early, self.late = ([half] for half in chains[0].split(False))
        stays = all_in_workers or reader.kind == "text" or self.early[0].transforms
        self.steps_in_workers = None if stays else views.steps_in_workers(self.crops_in_workers)
        """Of a view's transforms, if the device runs the others."""

    def _view_numbers(self, positions: Array, epoch: int) -> Array:
        return np.asarray((self.offsets[positions] + epoch) % self.records.counts[positions])

    def _records_of(self, positions: Array, epoch: int) -> Array:
        return self.records.take(positions, self._view_numbers(positions, epoch))

    def read(self, task: BatchRequest, span: slice, rows: pa.Table) -> tuple[Examples, torch.Tensor | None]:
        """Where the device finishes the views, each sample is followed by its partners, if any."""
        positions = task.positions[span]
        parents, records = self.parents[positions], self._records_of(positions, task.epoch)
        if self.steps_in_workers is None:
            sides = [self.views.render(parents, records, "cpu")]
        else:
            sides = self.views.begin(parents, records, "cpu", self.steps_in_workers)
        examples = sides[0]
        if sides[1:]:
            order = np.arange(len(sides) * len(positions)).reshape(len(sides), -1).T.ravel()
            examples = Examples.joined(sides).map_tensors(lambda values: values[order])
        assert examples.weights is not None
        factors = torch.from_numpy(self.reweighted[positions].repeat(len(sides))).float()
        return replace(examples, weights=examples.weights * factors), None

    def on_device(self, views: list[Examples], task: BatchRequest, device: torch.device) -> list[Examples]:
        examples = views[0].to(device)
        if self.steps_in_workers is None:
            return [examples]
        count = len(examples) // len(task.positions)
        sides = [examples.map_tensors(itemgetter(slice(side, None, count))) for side in range(count)]
        return [self.views.finish(sides, self._records_of(task.positions, task.epoch), self.steps_in_workers)]

    def extra_fields(self, task: BatchRequest) -> dict[str, Array]:
        positions = task.positions
        if self.per_token:
            counts = self.records.counts[positions]
            mask = np.arange(counts.max()) < counts[:, None]
            records = np.zeros(mask.shape, self.layout.record)
            rows, numbers = np.nonzero(mask)
            records[mask] = self.records.take(positions[rows], numbers)
            found = {"input_ids": records["token"].astype(np.int64), "attention_mask": mask.astype(np.int64)}
            in_loss = records["in_loss"] if "in_loss" in (records.dtype.names or ()) else mask
            found["loss_mask"] = in_loss.astype(np.int64)
        else:
            found = {"view": self._view_numbers(positions, task.epoch)}
            records = self.records.take(positions, found["view"])
        kinds = {name: np.int64 if name == "indices" else np.float16 for name in OUTPUT}
        return found | {
            f"teacher_{n}": records[n].astype(kinds[n]) for n in OUTPUT if n in (records.dtype.names or ())
        }

    def finish(self, made: WorkerBatch, echo: int, device: torch.device) -> dict[str, Any]:
        batch = super().finish(made, echo, device)
        output = {name: batch.pop(f"teacher_{name}", None) for name in OUTPUT}
        batch["teacher"] = Targets(self.layout.classes, **output, temperature=self.layout.temperature)
        return batch
