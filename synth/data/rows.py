"""Tables that are read a batch at a time, so that no stage has to hold one whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import CORE, Array, codes, concatenate, equals, to_arrow
from synth.data.keys import IdIndex

BATCH_ROWS, BATCH_BYTES = 1 << 15, 32 << 20
Names = Sequence[str] | None


class Rows(ABC):
    """A lazy table.

    `subset`, `select`, `with_columns`, `reject`, `map` and `stack` give other lazy tables, and read nothing.
    `take`, `slice` and `batches` read a few rows. `compute`, `equals` and `codes` read columns a batch at a
    time, and keep a number or a truth value for each row. `load` and `rows["name"]` read all the rows.
    """

    def __init__(self, schema: pa.Schema, count: int, row_bytes: float) -> None:
        self.schema, self._count, self.row_bytes = schema, count, row_bytes
        self._names = dict.fromkeys(schema.names)

    @abstractmethod
    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        """Neither the positions nor the names are empty."""

    @staticmethod
    def of(rows: "Rows | pa.Table") -> "Rows":
        return rows if isinstance(rows, Rows) else _InMemory(rows)

    @staticmethod
    def stack(pieces: Iterable["Rows | pa.Table"]) -> "Rows":
        """The tables end to end. A column that one of them lacks is null there."""
        return _Stacked([*map(Rows.of, pieces)])

    def __len__(self) -> int:
        return self._count

    @property
    def column_names(self) -> list[str]:
        return list(self._names)

    @property
    def batch_rows(self) -> int:
        return int(np.clip(BATCH_BYTES // max(self.row_bytes, 1), 1, BATCH_ROWS))

    def take(self, positions: Array | Sequence[int], names: Names = None) -> pa.Table:
        """These rows, with all the columns, or with those of `names` that the table has."""
        names = self.column_names if names is None else [name for name in names if name in self._names]
        if not len(positions):
            return self.schema.empty_table().select(names)
        return self._read(np.asarray(positions), names or self.column_names[:1]).select(names)

    def slice(self, start: int, length: int, names: Names = None) -> pa.Table:
        return self.take(np.arange(start, min(start + length, len(self))), names)

    def batches(self, names: Names = None, size: int | None = None) -> Iterator[pa.Table]:
        """All the rows in order. A table without rows gives one empty batch."""
        size = size or self.batch_rows
        return (self.slice(start, size, names) for start in range(0, len(self) or 1, size))

    def load(self, names: Names = None) -> pa.Table:
        return pa.concat_tables(self.batches(names)).combine_chunks()

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.load([name])[name]

    def compute(self, function: Callable[[pa.Table], Array], *names: str) -> Array:
        """The function's results for each batch of these columns, end to end."""
        return np.concatenate([*map(function, self.batches(names))])

    def equals(self, name: str, value: object) -> Array:
        return self.compute(lambda batch: equals(batch[name], value), name)

    def is_null(self, name: str) -> Array:
        """True throughout for a column that the table lacks."""
        if name not in self.schema.names:
            return np.ones(len(self), bool)
        return self.compute(lambda batch: batch[name].is_null().to_numpy(), name)

    def codes(self, name: str) -> tuple[Array, list[Any]]:
        """Each row's position among the column's distinct values, null included, and those values."""
        known: dict[Any, int] = {}

        def numbered(batch: pa.Table) -> Array:
            own, values = codes(batch[name])
            return np.array([known.setdefault(value, len(known)) for value in values], np.int32)[own]

        return self.compute(numbered, name), [*known]

    def unique(self, name: str) -> list[Any]:
        found = (pc.unique(batch[name]).to_pylist() for batch in self.batches([name]))
        return [*dict.fromkeys(value for values in found for value in values)]

    def count_by(self, *names: str) -> list[dict[str, Any]]:
        """Each combination of these columns' values, with its number of rows as `count`."""
        counted = (batch.group_by(names).aggregate([([], "count_all")]) for batch in self.batches(names))
        totals = concatenate(counted).group_by(names).aggregate([("count_all", "sum")])
        return list(totals.rename_columns({"count_all_sum": "count"}).to_pylist())

    @cached_property
    def _index(self) -> IdIndex:
        return IdIndex(batch["id"] for batch in self.batches(["id"]))

    def find(self, ids: pa.Array | pa.ChunkedArray | Sequence[str]) -> Array:
        """Each id's position, or -1. The first call builds an index."""
        return self._index.find(to_arrow(ids, pa.string()))

    def subset(self, which: Array) -> "Rows":
        """The rows where a mask is true, or those at some positions."""
        if which.dtype == bool:
            return self if which.all() else _Subset(self, np.flatnonzero(which))
        return _Subset(self, which)

    def select(self, names: Iterable[str]) -> "Rows":
        """With those of the columns that the table has."""
        fields = [self.schema.field(name) for name in names if name in self._names]
        return _Extended(self, {}, pa.schema(fields))

    def with_columns(self, columns: Mapping[str, Any]) -> "Rows":
        """With these columns replaced or added. Each has a value a row, or is one `pa.Scalar` for all.

        Text that repeats is best given as a `pa.DictionaryArray`.
        """
        given = {name: v if isinstance(v, pa.Scalar) else to_arrow(v) for name, v in columns.items()}
        kinds = dict(zip(self.schema.names, self.schema.types, strict=True))
        for name, values in given.items():
            kind = CORE.field(name).type if name in CORE.names else values.type
            kinds[name] = kind.value_type if pa.types.is_dictionary(kind) else kind
        return _Extended(self, given, pa.schema(kinds))

    def reject(self, which: Array, reason: str) -> "Rows":
        """Give a reason to the rows of a mask that have none yet."""
        return _Rejected(self, which, reason)

    def map(self, function: Callable[[pa.Table], pa.Table], *needs: str) -> "Rows":
        """With each batch changed by a function that keeps its rows and gives the same types for any batch.

        If `needs` names columns, the function gets only those, and what it returns replaces or adds columns.
        """
        return _Mapped(self, function, needs)


Tabular = TypeVar("Tabular", Rows, pa.Table)


def take_from(table: pa.Table, positions: Array) -> pa.Table:
    """A run of positions costs no copy."""
    is_run = positions[-1] - positions[0] == len(positions) - 1 and (np.diff(positions) == 1).all()
    return table.slice(positions[0], len(positions)) if is_run else table.take(positions)


def gather(positions: Array, starts: Array, read: Callable[[int, Array], pa.Table]) -> pa.Table:
    """Rows of pieces that begin at `starts`. `read` takes a piece's number and positions within it."""
    pieces = np.searchsorted(starts, positions, "right") - 1
    order = np.argsort(pieces, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(pieces[order])) + 1)
    tables = [read(pieces[run[0]], positions[run] - starts[pieces[run[0]]]) for run in runs]
    return tables[0] if len(tables) == 1 else take_from(pa.concat_tables(tables), np.argsort(order))


def conformed(table: pa.Table, schema: pa.Schema, names: list[str]) -> pa.Table:
    """With these columns of the schema, in its types."""
    wanted = pa.schema([schema.field(name) for name in names])
    if table.schema.equals(wanted):
        return table
    present = {name: table[name] for name in names if name in table.column_names}
    columns = [present.get(field.name, pa.nulls(len(table), field.type)) for field in wanted]
    return concatenate([wanted.empty_table(), pa.table(columns, names=names)])


class _InMemory(Rows):
    def __init__(self, table: pa.Table) -> None:
        super().__init__(table.schema, len(table), table.nbytes / max(len(table), 1))
        self._table = table

    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        return take_from(self._table.select(names), positions)


class _Subset(Rows):
    def __init__(self, rows: Rows, positions: Array) -> None:
        super().__init__(rows.schema, len(positions), rows.row_bytes)
        self._rows, self._positions = rows, positions.astype(np.int32)

    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        return self._rows.take(self._positions[positions], names)


class _Extended(Rows):
    def __init__(self, rows: Rows, columns: dict[str, Any], schema: pa.Schema) -> None:
        super().__init__(schema, len(rows), rows.row_bytes)
        self._rows, self._columns = rows, columns

    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        others = [name for name in names if name not in self._columns]
        found = self._rows.take(positions, others) if others else {}
        columns = [self._own(name, positions) if name in self._columns else found[name] for name in names]
        return pa.table(columns, names=names)

    def _own(self, name: str, positions: Array) -> pa.Array:
        values = self._columns[name]
        own = pa.repeat(values, len(positions)) if isinstance(values, pa.Scalar) else values.take(positions)
        return own.cast(self.schema.field(name).type)


class _Rejected(_Extended):
    def __init__(self, rows: Rows, which: Array, reason: str) -> None:
        columns = {"rejected": pa.scalar(None, pa.string())}
        super().__init__(rows, columns, rows.with_columns(columns).schema)
        self._which, self._reason = which, reason

    def _own(self, name: str, positions: Array) -> pa.Array:
        reasons = pc.if_else(pa.array(self._which[positions], pa.bool_()), self._reason, None)
        if name not in self._rows.column_names:
            return reasons
        return pc.coalesce(self._rows.take(positions, [name])[name], reasons)


class _Mapped(Rows):
    def __init__(self, rows: Rows, function: Callable[[pa.Table], pa.Table], needs: Sequence[str]) -> None:
        self._rows, self._function, self._needs = rows, function, needs or None
        made = function(rows.slice(0, 0, self._needs)).schema
        self._made = made.names
        kinds = {field.name: field.type for field in (*(rows.schema if needs else ()), *made)}
        super().__init__(pa.schema(kinds), len(rows), rows.row_bytes)

    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        others = [name for name in names if name not in self._made]
        found = self._rows.take(positions, others) if others else {}
        made = self._function(self._rows.take(positions, self._needs)) if others != names else {}
        return pa.table([(found if name in others else made)[name] for name in names], names=names)


class _Stacked(Rows):
    def __init__(self, pieces: list[Rows]) -> None:
        schema = pa.unify_schemas([piece.schema for piece in pieces], promote_options="permissive")
        *self._starts, count = np.cumsum([0, *map(len, pieces)]).tolist()
        super().__init__(schema, count, max(piece.row_bytes for piece in pieces))
        self._pieces = pieces

    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        def read(piece: int, own: Array) -> pa.Table:
            return conformed(self._pieces[piece].take(own, names), self.schema, names)

        return gather(positions, np.array(self._starts), read)
