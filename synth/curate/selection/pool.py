"""The pool that a selector chooses from: rows with their embeddings and classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from synth.data.cache import disk_cache, key_of
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.keys import hash_keys
from synth.data.leakage import components
from synth.data.numbering import number_keys
from synth.data.record import Model
from synth.data.rows import Rows
from synth.engine.draws import random_keys
from synth.engine.processes import current
from synth.models.embedding import Embedding, models_in

Job = TypeVar("Job")
Result = TypeVar("Result")
FEWEST_GROUPS = 5
BLOCK_CELLS = 1 << 22
"""The most rows times classes in one array."""
VERSION = 2
"""Raise it when the same rows would get other scores."""


@dataclass(frozen=True)
class Pool:
    """Its scores are cached, and are the same in any number of processes."""

    rows: Rows
    vectors: Array
    """Centred, and scaled to a variance of one in the average dimension. There may be no dimensions."""
    classes: Array
    """Places in `labels`, or -1."""
    labels: list[str]
    seed: int = 0
    device: str = "cpu"
    workers: int | None = None
    alone: bool = False
    """Work in this process only, and without the cache."""
    embedder: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows | pa.Table, vectors: Array | None = None, **settings: Any) -> Self:
        """The centre and scale are the training rows', if there are any."""
        rows = Rows.of(rows)
        numbers, values = rows.codes("label")
        labels = sorted({*values} - {None})
        places = {label: place for place, label in enumerate(labels)}
        classes = np.array([places.get(value, -1) for value in values], np.int64)[numbers]
        if vectors is None:
            vectors = np.empty((len(rows), 0), np.float32)
        else:
            training = rows.equals("split", "train")
            basis = training if training.any() else ~training
            vectors = vectors - vectors.mean(0, np.float64, where=basis[:, None]).astype(np.float32)
            vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)[basis].mean() / vectors.shape[1]) or 1
        return cls(rows, vectors, classes, labels, **settings)

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, positions: Array) -> Self:
        """Some of the rows, in rising order."""
        if len(positions) == len(self):
            return self
        rows = self.rows.subset(positions)
        return replace(self, rows=rows, vectors=self.vectors[positions], classes=self.classes[positions])

    @property
    def models(self) -> list[Model]:
        return models_in(self.embedder)

    def random_keys(self, purpose: str) -> Array:
        """A uniform number for each row, which follows from its id and the seed."""
        return random_keys(self.rows, f"{purpose}/{self.seed}")

    def random(self, purpose: object) -> np.random.Generator:
        return np.random.default_rng(int(digest(purpose, self.seed), 16))

    @cached_property
    def units(self) -> Array:
        """One number for rows that would give each other's labels away: a group, or else copies."""
        units = components(self.rows)
        return units if units.max() + 1 >= FEWEST_GROUPS else self.contents

    @cached_property
    def contents(self) -> Array:
        """One number for rows that are exact copies."""
        keys = self.rows.compute(lambda batch: hash_keys(pc.coalesce(*batch.columns)), "sha256", "id")
        return number_keys(keys)[0]

    def distributed_map(
        self, work: Callable[[Job], Result], jobs: Sequence[Job], title: str = ""
    ) -> list[Result]:
        """A job gets one thread, since sums round differently on several and a greedy choice would stray."""
        from synth.engine.executor import distributed_map, torch_map

        with threadpool_limits(1, "blas"):
            if self.alone:
                return [*torch_map(work, jobs, self.workers)]
            return distributed_map(work, jobs, self.workers, title)

    @cached_property
    def _cache_key(self) -> str:
        return key_of(self.vectors, self.classes, self.units, self.random_keys("content"))

    def disk_cache(self, name: object, compute: Callable[[], Array]) -> Array:
        if self.alone:
            return compute()
        return disk_cache("scores", digest(VERSION, name, self._cache_key), lambda: [compute()], current())[0]


class PoolStage(Embedding):
    """A stage that scores rows by their embeddings."""

    def pool(
        self, dataset: Dataset, rows: Rows | pa.Table, device: str, alone: bool = False, embedded: bool = True
    ) -> Pool:
        """Unless `alone`, every process must call this, and embeds its share of the rows."""
        settings: dict[str, Any] = {"seed": self.seed, "device": device, "workers": self.workers}
        if not embedded:
            return Pool.of(rows, alone=alone, **settings)
        part = dataset, self.rows_to_embed(Rows.of(rows))
        [vectors], embedder = self.embed([part], device, None if alone else current())
        return Pool.of(rows, vectors, embedder=embedder, alone=alone, **settings)


def row_blocks(rows: Array, classes: int) -> list[Array]:
    """The rows in blocks that are small enough to hold a probability for every class."""
    size = max(BLOCK_CELLS // classes, 1)
    return [rows[start : start + size] for start in range(0, len(rows), size)]
