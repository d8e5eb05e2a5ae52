"""Embeddings on disk, by the hash of what was embedded."""

import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.checksums import SEAL_BYTES, is_intact, sealed_file
from synth.data.columns import Array, to_numpy


class VectorCache:
    """A folder of immutable Arrow files, so any number of runs may share it. A damaged one is deleted."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, keys: pa.Array, vectors: Array) -> None:
        table = pa.table(
            {"key": keys, "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])}
        )
        path = self.folder / f"{uuid.uuid4().hex}.arrow"
        with sealed_file(path) as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)

    def has(self, keys: pa.Array) -> Array:
        """The files that hold any of these keys are checked here, and only they."""
        tables, known = self._tables(), []
        wanted = pc.is_in(_keys_of([*tables.values()]), keys)
        for path, table in tables.items():
            needed, wanted = pc.any(wanted[: len(table)]).as_py(), wanted[len(table) :]
            if needed and is_intact(path):
                known.append(table)
            elif needed:
                path.unlink(missing_ok=True)
        return to_numpy(pc.is_in(keys, _keys_of(known)))

    def get(self, keys: pa.Array | pa.ChunkedArray) -> Array:
        """For keys that `has` found, or that were added since."""
        tables = [*self._tables().values()]
        found = to_numpy(pc.index_in(keys, _keys_of(tables)))
        stored = [chunk for table in tables for chunk in table["vector"].chunks]
        order, starts = np.argsort(found), np.cumsum([0, *map(len, stored)])
        wanted = np.split(order, np.searchsorted(found[order], starts[1:-1]))
        width = stored[np.argmax([*map(len, wanted)])].type.list_size
        vectors = np.empty((len(keys), width), np.float32)
        for chunk, start, rows in zip(stored, starts, wanted, strict=False):
            if len(rows):
                vectors[rows] = chunk.flatten().to_numpy().reshape(-1, width)[found[rows] - start]
        return vectors

    def _tables(self) -> dict[Path, pa.Table]:
        """Mapped, not read: only the keys are known to be sound."""
        tables = {}
        for path in sorted(self.folder.glob("*.arrow")):
            try:
                with pa.memory_map(str(path)) as file:
                    table = pa.ipc.open_file(file, max(file.size() - SEAL_BYTES, 0)).read_all()
                table.validate()
                _keys_of([table]).validate(full=True)
                tables[path] = table.select(["key", "vector"])
            except (pa.ArrowException, OSError, KeyError, ValueError):
                path.unlink(missing_ok=True)
        return tables


def _keys_of(tables: list[pa.Table]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for table in tables for chunk in table["key"].chunks], pa.string())
