"""Rows that are read in a shuffled order. Parquet would decode a whole shard for each of them."""

import os
import weakref

import numpy as np
import pyarrow as pa

from synth.data.columns import Array
from synth.data.leases import remove_own, scratch_folder
from synth.data.rows import Rows, gather
from synth.data.storage import draft_in

MOST_BYTES_HELD = 256 << 20
BLOCK_ROWS = 64
BLOCKS_AT_ONCE = 2048


def for_random_access(rows: Rows) -> Rows:
    """The same rows in memory or, if they are too large for that, in a temporary file of small blocks."""
    sample = rows.take(np.linspace(0, len(rows) - 1, 4, dtype=int) if len(rows) else [])
    row_bytes = sample.nbytes / max(len(sample), 1)
    return Rows.of(rows.load()) if row_bytes * len(rows) <= MOST_BYTES_HELD else _Spilled(rows, row_bytes)


class _Spilled(Rows):
    def __init__(self, rows: Rows, row_bytes: float) -> None:
        super().__init__(rows.schema, len(rows), row_bytes)
        self._path = draft_in(scratch_folder())
        weakref.finalize(self, remove_own, self._path, os.getpid())
        with pa.ipc.new_file(str(self._path), rows.schema) as file:
            for batch in rows.batches(size=BLOCK_ROWS * max(rows.batch_rows // BLOCK_ROWS, 1)):
                file.write_table(batch.combine_chunks(), BLOCK_ROWS)

    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        starts = np.arange(0, len(self), BLOCK_ROWS * BLOCKS_AT_ONCE)
        with pa.OSFile(str(self._path)) as source:
            file = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False))

            def read(piece: int, own: Array) -> pa.Table:
                blocks, places = np.unique((starts[piece] + own) // BLOCK_ROWS, return_inverse=True)
                table = pa.Table.from_batches([*map(file.get_batch, blocks.tolist())]).select(names)
                return table.combine_chunks().take(places * BLOCK_ROWS + own % BLOCK_ROWS)

            return gather(positions, starts, read)
