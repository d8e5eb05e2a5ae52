"""Rows as arrays, and scores of them that are computed once and alike in any number of processes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from synth.data.cache import disk_cache, key_of
from synth.data.columns import Array, codes, to_numpy
from synth.data.digest import digest
from synth.data.leakage import components
from synth.data.record import Model
from synth.engine.draws import Draws
from synth.engine.processes import current
from synth.models.embedding import models_in

Job = TypeVar("Job")
Result = TypeVar("Result")
FEWEST_GROUPS = 5
VERSION = 2
"""Raise it when the same rows would get other scores."""


@dataclass(frozen=True)
class Pool:
    rows: pa.Table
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
    def of(cls, rows: pa.Table, vectors: Array | None = None, **settings: Any) -> Self:
        """The centre and scale are the training rows', if there are any."""
        labels = sorted(pc.unique(rows["label"]).drop_null().to_pylist())
        classes = to_numpy(pc.index_in(rows["label"], pa.array(labels, pa.string())).fill_null(-1))
        if vectors is None:
            vectors = np.empty((len(rows), 0), np.float32)
        else:
            training = to_numpy(pc.equal(rows["split"], "train"))
            basis = training if training.any() else ~training
            vectors = vectors - vectors.mean(0, np.float64, where=basis[:, None]).astype(np.float32)
            vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)[basis].mean() / vectors.shape[1]) or 1
        return cls(rows, vectors, classes.astype(np.int64), labels, **settings)

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, positions: Array) -> Self:
        """Some of the rows, in rising order."""
        if len(positions) == len(self):
            return self
        rows = self.rows.take(positions)
        return replace(self, rows=rows, vectors=self.vectors[positions], classes=self.classes[positions])

    @property
    def models(self) -> list[Model]:
        return models_in(self.embedder)

    def random_keys(self, purpose: str) -> Array:
        """A uniform number for each row, which follows from its id and the seed."""
        return Draws.of_ids(self.rows["id"]).uniform(f"{purpose}/{self.seed}")

    def random(self, purpose: object) -> np.random.Generator:
        return np.random.default_rng(int(digest(purpose, self.seed), 16))

    @cached_property
    def units(self) -> Array:
        """One number for rows that would give each other's labels away: a group, or else copies."""
        units = components(self.rows)
        if units.max() + 1 >= FEWEST_GROUPS:
            return units
        return codes(self.rows["sha256"].fill_null(self.rows["id"]))[0]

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
    def _content(self) -> str:
        return key_of(self.vectors, self.classes, self.units, self.random_keys("content"))

    def disk_cache(self, name: object, compute: Callable[[], Array]) -> Array:
        if self.alone:
            return compute()
        return disk_cache("scores", digest(VERSION, name, self._content), lambda: [compute()], current())[0]
