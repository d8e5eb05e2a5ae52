"""Embeddings of a dataset's rows, computed once for each content and model revision."""

import logging
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth import progress
from synth.data.cache_entries import cache_entry
from synth.data.columns import Array, to_numpy
from synth.data.dataset import Dataset
from synth.data.digest import digest, sha256
from synth.engine.executor import torch_map
from synth.engine.processes import Processes
from synth.errors import SynthError
from synth.models.batching import of_like_size
from synth.models.pretrained import Pretrained
from synth.models.shared_vectors import join_shares
from synth.models.vector_cache import Lookup, VectorCache
from synth.parallel import thread_map

DEFAULTS = {
    "image": "facebook/dinov2-small",
    "audio": "openai/whisper-tiny",
    "text": "sentence-transformers/all-MiniLM-L6-v2",
}
BATCH = {"image": 3, "audio": 32, "text": 3000}
"""Images of 224 pixels, seconds and characters that a core handles at once."""
GPU_BATCHES = 32
SAVE_SECONDS = 20
VERSION = 2
"""Raise it when the same model would give other vectors."""
log = logging.getLogger(__name__)


class Encoding(Protocol):
    def decode(self, stored: Any) -> Any:
        """Stored media as an item to encode."""

    def __call__(self, items: Sequence[Any]) -> Array:
        """The embeddings of decoded items: float32 `[items, width]`."""


class Embedder:
    """A pretrained model with its cache of vectors. The network loads only if some row is not cached.

    Args:
        kind: image, audio or text.
        name: A hub name, NAME@REVISION or a folder. By default, the one in `DEFAULTS`, which a CPU
            runs in int8. A model that is named always runs in floating point.
        device: Where the network runs.
        side: The size to which images are scaled. By default, the model's own.
    """

    def __init__(
        self, kind: str, name: str | None = None, device: str = "cpu", side: int | None = None
    ) -> None:
        self.kind, self.device, self.side = kind, device, side if kind == "image" else None
        self.pretrained = Pretrained.find(name or DEFAULTS[kind])
        self.model = self.pretrained.model
        self.in_int8 = name is None and device == "cpu"
        key = digest(VERSION, kind, self.model.revision, self.side, self._precision())
        self.cache = VectorCache(cache_entry("embeddings", key, self))

    def _precision(self) -> object:
        if self.in_int8:
            return "int8"
        from synth.models.precision import fast_dtype

        return fast_dtype(self.device)

    @cached_property
    def encoder(self) -> Encoding:
        """Call it on decoded items that belong to no dataset yet."""
        if self.in_int8:
            from synth.models.int8_encoders import int8_encoder

            return int8_encoder(self.kind, self.pretrained.folder, self.side)
        from synth.models.encoders import encoder_for

        return encoder_for(self.kind, self.pretrained, self.device, self.side)

    def embed(
        self,
        dataset: Dataset,
        rows: pa.Table | None = None,
        batch_size: int | None = None,
        workers: int | None = None,
        processes: Processes | None = None,
    ) -> Array:
        """float32 `[rows, width]`. A text embedder reads the column `text`, so it also takes captions.

        Args:
            dataset: Holds the media.
            rows: Some of its rows. By default, all.
            batch_size: The most samples that the network sees at once.
            workers: The number of threads.
            processes: Give it if all of them call this together. Each then embeds a share, and the result
                is memory-mapped.
        """
        table = dataset.table if rows is None else rows
        keys = self._keys(table)

        def cache_share(share: range) -> Lookup:
            own, own_keys = table.slice(share.start, len(share)), keys.slice(share.start, len(share))
            lookup = self.cache.find(own_keys)
            log.debug("%d of %d embeddings are in %s", lookup.found().sum(), len(own), self.cache.folder)
            if not len(missing := pc.unique(own_keys.filter(~lookup.found()))):
                return lookup
            self._compute(dataset, own.take(pc.index_in(missing, own_keys)), missing, batch_size, workers)
            return self.cache.find(own_keys)

        if processes is None or processes.count == 1 or not len(table):
            return cache_share(range(len(table))).read()
        size = -(-len(table) // processes.count)
        shares = [range(len(table))[rank * size : (rank + 1) * size] for rank in range(processes.count)]
        processes.together(lambda: cache_share(shares[processes.rank]))
        return join_shares(self.cache, keys, shares, processes)

    def _keys(self, rows: pa.Table) -> pa.Array | pa.ChunkedArray:
        if pc.all(pc.equal(rows["media"], self.kind), skip_nulls=False).as_py():
            return rows["sha256"]
        if self.kind != "text" or rows["text"].null_count:
            raise SynthError(f"Some rows have no {self.kind} for {self.model.name} to embed.")
        return pa.array([sha256(text.encode()) for text in rows["text"].to_pylist()])

    def _compute(
        self, dataset: Dataset, rows: pa.Table, keys: pa.Array, batch_size: int | None, workers: int | None
    ) -> None:
        """Vectors are saved as they are computed, so a stopped run resumes."""
        encoder = self.encoder
        rows = rows.select(
            ["text", "pack", "pack_offset", "pack_bytes", "sha256", *["duration"] * (self.kind == "audio")]
        )
        rows = rows.combine_chunks()

        def encode(batch: Array) -> tuple[Array, Array]:
            stored = (
                rows["text"].take(batch).to_pylist()
                if self.kind == "text"
                else dataset.read(rows.take(batch))
            )
            vectors = encoder([encoder.decode(item) for item in stored])
            if not np.isfinite(vectors).all():
                raise SynthError(f"{self.model.name} gave values that are not numbers. Try another embedder.")
            return batch, vectors

        def save() -> None:
            if done:
                batches, vectors = zip(*done, strict=True)
                done.clear()
                self.cache.add(keys.take(np.concatenate(batches)), np.concatenate(vectors))

        done: list[tuple[Array, Array]] = []
        saved, run = time.monotonic(), thread_map if self.in_int8 else torch_map
        with progress.bar(self.model.name.rpartition("/")[2][:24], len(rows)) as advance:
            try:
                for result in run(encode, self._batches(rows, batch_size), workers):
                    done.append(result)
                    advance(len(result[0]))
                    if time.monotonic() > saved + SAVE_SECONDS:
                        save()
                        saved = time.monotonic()
            finally:
                save()

    def _batches(self, rows: pa.Table, batch_size: int | None) -> Iterator[Array]:
        if self.kind == "image":
            sizes = np.full(len(rows), ((self.side or 224) / 224) ** 2)
        else:
            sizes = to_numpy(rows["duration"] if self.kind == "audio" else pc.utf8_length(rows["text"]))
        return of_like_size(
            sizes, BATCH[self.kind] * (1 if self.device == "cpu" else GPU_BATCHES), batch_size
        )
