"""Embeddings in the disk cache, by the hash of what was embedded."""

import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.cache import CRC_BYTES, discard, is_intact, write_entry
from synth.data.columns import Array, among, to_numpy
from synth.errors import SynthError

Keys: TypeAlias = pa.Array | pa.ChunkedArray
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lookup:
    """Where the vectors of some keys lie. It maps the shards, and copies vectors only when they are read."""

    shards: list[Array]
    positions: Array
    """Of each key among the shards' rows, end to end, or -1."""

    def found(self, which: slice = slice(None)) -> Array:
        return self.positions[which] >= 0

    def read(self, which: Array | slice = slice(None)) -> Array:
        """float32 `[keys, width]`, for keys that were found."""
        positions = self.positions[which]
        if (positions < 0).any():
            raise SynthError("The cache of embeddings changed while it was read. Run the same command again.")
        order, starts = np.argsort(positions), np.cumsum([0, *map(len, self.shards)])
        wanted = np.split(order, np.searchsorted(positions[order], starts[1:]))
        vectors = np.empty((len(positions), self.shards[0].shape[1] if self.shards else 0), np.float32)
        for shard, start, rows in zip(self.shards, starts, wanted, strict=False):
            vectors[rows] = shard[positions[rows] - start]
        return vectors


class VectorCache:
    """A folder of immutable shards: cache entries that each hold an Arrow table of keys and vectors."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, keys: Keys, vectors: Array) -> None:
        table = pa.table(
            {"key": keys, "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])}
        )
        path = self.folder / f"{uuid.uuid4().hex}.arrow"
        with write_entry(path) as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)

    def find(self, keys: Keys) -> Lookup:
        """Only the shards that hold one of these keys are verified. Damaged ones are deleted."""
        tables, usable = {path: _mapped(path) for path in sorted(self.folder.glob("*.arrow"))}, []
        wanted = pc.is_in(_keys_of([table for table in tables.values() if table]), keys)
        for path in [*tables]:
            if table := tables.pop(path):
                needed, wanted = pc.any(wanted[: len(table)]).as_py(), wanted[len(table) :]
                if not needed:
                    continue
            try:
                intact = is_intact(path)
            except OSError as error:  # no permission, or too many open files: the shard may well be sound
                log.debug("Skipping a shard that cannot be read: %s", error)
                continue
            if not intact:
                log.debug("Deleting a damaged shard: %s", path)
                table = None  # Windows deletes no file that is mapped
                discard(path)
            elif table:
                usable.append(table)
        chunks = [chunk for table in usable for chunk in table["vector"].chunks]
        shards = [chunk.flatten().to_numpy().reshape(-1, chunk.type.list_size) for chunk in chunks]
        return Lookup(shards, to_numpy(pc.index_in(keys, _keys_of(usable)).fill_null(-1)))

    def remove(self, keys: Keys) -> None:
        """Write the shards that hold any of these keys again without them."""
        for path in sorted(self.folder.glob("*.arrow")):
            table = _mapped(path)
            if table is None or among(table["key"], keys).any():
                if table and is_intact(path) and len(table := table.filter(~among(table["key"], keys))):
                    self.add(table["key"], to_numpy(pc.list_flatten(table["vector"])).reshape(len(table), -1))
                del table  # Windows deletes no file that is mapped
                path.unlink()

    def get_or_compute(self, keys: Keys, compute: Callable[[Array], Array]) -> Array:
        """float32 `[keys, width]`. `compute` gets the positions of the keys that the cache lacks, if any."""
        if len(missing := np.flatnonzero(~self.has(keys))):
            self.add(keys.take(missing), np.asarray(compute(missing), np.float32))
        return self.get(keys)

    def has(self, keys: Keys) -> Array:
        return self.find(keys).found()

    def get(self, keys: Keys) -> Array:
        """float32 `[keys, width]`. Every key must be in the cache."""
        return self.find(keys).read()


def _mapped(path: Path) -> pa.Table | None:
    """A shard before its checksum is verified: only its structure and its keys are known to be valid."""
    try:
        with pa.memory_map(str(path)) as file:
            table = pa.ipc.open_file(file, max(file.size() - CRC_BYTES, 0)).read_all()
        table.validate()
        _keys_of([table]).validate(full=True)
        return table.select(["key", "vector"])
    except (pa.ArrowException, OSError, KeyError, ValueError):
        return None


def _keys_of(tables: list[pa.Table]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for table in tables for chunk in table["key"].chunks], pa.string())
