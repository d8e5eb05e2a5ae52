"""Giving some rows of a lazy table new values, from memory or from a temporary file."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from synth.data.columns import Array, to_arrow
from synth.data.leases import scratch_folder
from synth.data.parts import write_rows
from synth.data.rows import Rows
from synth.data.shards import StoredRows


def overlay(
    rows: Rows, positions: Array, columns: Rows | Mapping[str, Any], keep_others: bool = False
) -> Rows:
    """The rows with new values at some positions.

    Args:
        rows: The table to change.
        positions: Distinct positions in it.
        columns: The columns to replace or add, each with one value for each position.
        keep_others: Whether the other rows keep their values in these columns. If not, they get null.
    """
    if not isinstance(columns, Rows):
        columns = Rows.of(pa.table({name: to_arrow(values) for name, values in columns.items()}))
    blanked = [field for field in columns.schema if not (keep_others and field.name in rows.column_names)]
    places = np.full(len(rows), -1, np.int32)
    places[positions] = np.arange(len(positions), dtype=np.int32)
    return _Overlaid(rows.with_columns({f.name: pa.scalar(None, f.type) for f in blanked}), places, columns)


def spill(batches: Iterable[pa.Table]) -> Rows:
    """Write one or more batches to temporary files, which last as long as the returned table."""
    folder, parts = Path(tempfile.mkdtemp(dir=scratch_folder())), dict[str, str | None]()
    try:
        for number, batch in enumerate(batches):
            write_rows(folder, str(number), batch)
            parts[str(number)] = None
        rows = StoredRows(folder, parts)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(rows, shutil.rmtree, folder, ignore_errors=True)
    return rows.select(batch.column_names)


class _Overlaid(Rows):
    def __init__(self, rows: Rows, places: Array, columns: Rows) -> None:
        typed = rows.with_columns({field.name: pa.scalar(None, field.type) for field in columns.schema})
        super().__init__(typed.schema, len(rows), rows.row_bytes)
        self._rows, self._places, self._columns = rows, places, columns

    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        table, places = self._rows.take(positions, names), self._places[positions]
        changed = places >= 0
        picks = np.where(changed, len(table) + np.cumsum(changed) - 1, np.arange(len(table)))
        for name in {*names} & {*self._columns.column_names}:
            kind = self.schema.field(name).type
            old, new = table[name].cast(kind), self._columns.take(places[changed], [name])[name].cast(kind)
            merged = pa.chunked_array([*old.chunks, *new.chunks], kind).take(picks)
            table = table.set_column(names.index(name), name, merged)
        return table
