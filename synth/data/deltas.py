"""A selector's rows, stored as what differs from its inputs' rows.

A stored row holds the position of a row among the inputs' kept rows, end to end. A null cell stands for that
row's cell, unless the row lists the column as cleared.
"""

import base64
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, choose, codes, concatenate, same_cells, to_numpy
from synth.data.parts import add_rows
from synth.data.rows import Rows
from synth.data.shards import StoredRows
from synth.data.storage import Location

POSITION, CLEARED = "__position", "__cleared"
SEPARATOR = "\x1f"
MOST_SHARDS = 4


def _inherited(inputs: Sequence[Rows], schema: pa.Schema) -> Rows:
    """Cells are inherited only from columns of their own type."""
    types = dict(zip(schema.names, schema.types, strict=True))
    pieces = (rows.select(f.name for f in rows.schema if types.get(f.name) == f.type) for rows in inputs)
    return Rows.stack([*pieces] or [schema.empty_table()])


class DeltaRows(Rows):
    """The whole rows.

    Args:
        stored: What `DeltaWriter` wrote.
        columns: Its `columns`.
        inputs: The kept rows of each input.
    """

    def __init__(self, stored: StoredRows, columns: str, inputs: Sequence[Rows]) -> None:
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(columns)))
        self._stored, self._base = stored.select(stored.written), _inherited(inputs, schema)
        super().__init__(schema, len(stored), self._base.row_bytes + stored.row_bytes)

    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        own = self._stored.take(positions, [*names, POSITION, CLEARED])
        linked = to_numpy(own[POSITION].is_valid())
        columns = {name: own[name] for name in names if name in own.column_names}
        needed = [name for name in names if name not in columns or columns[name].null_count]
        if linked.any() and needed:
            places = to_numpy(own[POSITION].fill_null(own[POSITION][int(linked.argmax())]))
            base = self._base.take(places, needed)
            numbers, lists = codes(own[CLEARED]) if CLEARED in own.column_names else (0, [None])
            for name, values in zip(base.column_names, base.columns, strict=True):
                cells = columns.get(name) or pa.chunked_array([pa.nulls(len(own), values.type)])
                cleared = np.array([name in (listed or "").split(SEPARATOR) for listed in lists])[numbers]
                columns[name] = choose(linked & ~cleared & to_numpy(cells.is_null()), values, cells)
        fields = [self.schema.field(name) for name in names]
        return pa.table({f.name: columns.get(f.name) or pa.nulls(len(own), f.type) for f in fields})


class DeltaWriter:
    """Takes rows a batch at a time, in order, and writes them a part at a time.

    Args:
        schema: Of the rows.
        inputs: The kept rows of each input.
    """

    def __init__(self, schema: pa.Schema, inputs: Sequence[Rows]) -> None:
        self.columns = base64.b64encode(schema.remove_metadata().serialize()).decode()
        self.packs: set[str] = set()
        """Those that stored cells point into."""
        self._base, self._next = _inherited(inputs, schema), 0
        self._batches: list[pa.Table] = []

    def add(self, batch: pa.Table) -> None:
        places = self._places(batch["id"])
        linked, cleared = places >= 0, np.full(len(batch), "", object)
        base = self._base.take(np.where(linked, places, places.max())) if linked.any() else pa.table({})
        columns = {POSITION: pa.array(places, pa.int64(), mask=~linked)}
        for name, values in zip(batch.column_names, batch.columns, strict=True):
            if name in base.column_names:
                same = linked & same_cells(values, base[name])
                if same.all():
                    continue
                cleared[linked & ~same & to_numpy(values.is_null())] += name + SEPARATOR
                values = values.take(pa.array(np.arange(len(batch)), mask=same))
            if values.null_count < len(values):
                columns[name] = values
        if cleared.any():
            columns[CLEARED] = pa.array(cleared, pa.string())
        if "pack" in columns:
            self.packs |= {*pc.unique(columns["pack"]).drop_null().to_pylist()}
        self._batches.append(pa.table(columns))

    def _places(self, ids: pa.ChunkedArray) -> Array:
        """Rows that come in their inputs' order need no index. Shuffled ones would be slow to read."""
        places = np.arange(self._next, self._next + len(ids))
        if not self._base.slice(self._next, len(ids), ["id"])["id"].equals(ids):
            places = self._base.find(ids)
            shards = places[places >= 0] // self._base.batch_rows
            if len(np.unique(shards)) > MOST_SHARDS and (np.diff(shards) < 0).sum() > MOST_SHARDS:
                return np.full(len(ids), -1)
        self._next = int(places[-1]) + 1 if len(places) else self._next
        return places

    def write(self, folder: Location) -> tuple[str, str]:
        """Write the batches since the last call as a part, and give its name and SHA-256."""
        table, self._batches = concatenate(self._batches), []
        others = [name for name in table.column_names if name != POSITION]
        encoding = {POSITION: "DELTA_BINARY_PACKED"}
        return add_rows(folder, table, use_dictionary=others, column_encoding=encoding)
