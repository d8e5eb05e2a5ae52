"""A source's cells as Python values, by column and a batch at a time, so that a table need not fit in memory.

Arrow cannot hold them yet: a JSON column may mix types, and a key that a row lacks is not one that is null.
"""

import copy
import pickle
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import accumulate, chain, compress, groupby, islice
from tempfile import SpooledTemporaryFile
from types import EllipsisType, NoneType
from typing import IO, Any, TypeVar

import numpy as np

from synth.data.columns import Array
from synth.data.leases import scratch_folder

Row = dict[str, Any]
Batch = dict[str, list[Any]]
"""Some rows' cells, by heading."""
ABSENT = ...
"""In a batch, the cell of a row that lacks the heading."""
BATCH_ROWS, SHORTEST_VECTOR = 1024, 32
MOST_BYTES_HELD = 32 << 20
Kept = TypeVar("Kept", list[Any], bytes)


def batch_of(rows: list[Row]) -> Batch:
    return {name: [row.get(name, ABSENT) for row in rows] for name in dict.fromkeys(chain(*rows))}


def batches_of(rows: Iterable[Row]) -> Iterator[Batch]:
    rest = iter(rows)
    while some := [*islice(rest, BATCH_ROWS)]:
        yield batch_of(some)


def rows_of(batch: Batch) -> list[Row]:
    rows = [dict(zip(batch, cells, strict=True)) for cells in zip(*batch.values(), strict=True)]
    for name, cells in batch.items():
        for row in rows if ABSENT in cells else ():
            if row[name] is ABSENT:
                del row[name]
    return rows


def size_of(batch: Batch) -> int:
    return len(next(iter(batch.values()), ()))


def with_nulls(cells: list[Any]) -> list[Any]:
    return [None if cell is ABSENT else cell for cell in cells] if ABSENT in cells else cells


def is_vector(cell: Any) -> bool:
    """Whether a cell is a long list of floats, such as an embedding."""
    return isinstance(cell, list) and len(cell) >= SHORTEST_VECTOR and {*map(type, cell)} == {float}


def keys_of(values: Iterable[str | tuple[str, ...] | None]) -> Array:
    """A number for each value, so that millions can be compared without being held."""
    return np.fromiter(map(hash, values), np.int64)


class Spill:
    """A temporary file of columns, which stays in memory while it is small."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = SpooledTemporaryFile(MOST_BYTES_HELD, dir=str(scratch_folder()))  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keep(self, cells: Kept) -> Callable[[], Kept]:
        """Store the cells or a file's bytes, and return a function that reads them back."""
        try:
            data = pickle.dumps(cells)
        except RecursionError:
            return partial(copy.copy, cells)
        with self._lock:
            return partial(self._load, self._file.seek(0, 2), self._file.write(data))

    def _load(self, offset: int, size: int) -> Any:
        with self._lock:
            self._file.seek(offset)
            data = self._file.read(size)
        return pickle.loads(data)


class _SpilledBatch:
    def __init__(self, batch: Batch, spill: Spill) -> None:
        self.size, self._spill = size_of(batch), spill
        self._columns = {name: spill.keep(cells) for name, cells in batch.items()}

    def headings(self) -> Iterable[str]:
        return [*self._columns]

    def read(self, name: str) -> list[Any]:
        return self._columns[name]()

    def cells(self, name: str) -> list[Any]:
        return with_nulls(self._columns[name]()) if name in self._columns else [None] * self.size

    def write(self, name: str, cells: list[Any]) -> None:
        self._columns[name] = self._spill.keep(cells)

    def drop(self, name: str) -> None:
        self._columns.pop(name, None)


class _HeldBatch:
    def __init__(self, rows: list[Row]) -> None:
        self.size, self._rows = len(rows), rows

    def headings(self) -> Iterable[str]:
        return dict.fromkeys(chain.from_iterable(self._rows))

    def read(self, name: str) -> list[Any]:
        return [row.get(name, ABSENT) for row in self._rows]

    def cells(self, name: str) -> list[Any]:
        return [row.get(name) for row in self._rows]

    def write(self, name: str, cells: list[Any]) -> None:
        for row, cell in zip(self._rows, cells, strict=True):
            if cell is not ABSENT:
                row[name] = cell

    def drop(self, name: str) -> None:
        for row in self._rows:
            row.pop(name, None)


class CellTable:
    """Columns that are read as streams, and changed in place. A cell that a row lacks reads as None."""

    def __init__(self, pieces: Iterable[_HeldBatch | _SpilledBatch]) -> None:
        self._pieces = [*pieces]
        *self._starts, self.size = accumulate((piece.size for piece in self._pieces), initial=0)

    @classmethod
    def of(cls, rows: list[Row], *others: "CellTable") -> "CellTable":
        """A view of these rows, and then of the other tables. Changing it changes them."""
        return cls([_HeldBatch(rows), *(piece for table in others for piece in table._pieces)])

    @classmethod
    def spilled(cls, batches: Iterable[Batch], spill: Spill) -> "CellTable":
        return cls(_SpilledBatch(batch, spill) for batch in batches if size_of(batch))

    @property
    def headings(self) -> list[str]:
        return [*dict.fromkeys(name for piece in self._pieces for name in piece.headings())]

    def batches(self, heading: str) -> Iterator[list[Any]]:
        return (piece.cells(heading) for piece in self._pieces)

    def cells(self, heading: str) -> Iterator[Any]:
        return chain.from_iterable(self.batches(heading))

    def types(self, heading: str) -> set[type]:
        return {*map(type, self.cells(heading))} - {NoneType}

    def is_filled(self, heading: str) -> bool:
        """Whether any row has a value."""
        return any(cells.count(None) < len(cells) for cells in self.batches(heading))

    def map(self, function: Callable[[Any], Any], heading: str) -> Iterator[Any]:
        """The function of each cell. It is not called again for a value that a nearby row has."""
        return chain.from_iterable(_mapped(function, cells) for cells in self.batches(heading))

    def distinct(self, function: Callable[[Any], str], heading: str) -> Iterator[str]:
        """What `map` gives, without repeats."""

        def texts() -> Iterator[str]:
            return chain.from_iterable(dict.fromkeys(_mapped(function, c)) for c in self.batches(heading))

        is_first = np.zeros(len(keys := keys_of(texts())), bool)
        is_first[np.unique(keys, return_index=True)[1]] = True
        return compress(texts(), is_first)

    def slices(self, start: int, stop: int) -> Iterator[Batch]:
        """The rows of a range, as they are cut into batches."""
        for number in range(bisect_right(self._starts, start) - 1, bisect_right(self._starts, stop - 1)):
            piece, first = self._pieces[number], self._starts[number]
            yield {name: piece.read(name)[max(start - first, 0) : stop - first] for name in piece.headings()}

    def take(self, positions: list[int]) -> list[Row]:
        """The rows at these positions, which are in order."""
        rows = []
        for number, own in groupby(positions, lambda position: bisect_right(self._starts, position) - 1):
            piece, places = self._pieces[number], [position - self._starts[number] for position in own]
            columns = {name: piece.read(name) for name in piece.headings()}
            rows += rows_of({name: [cells[p] for p in places] for name, cells in columns.items()})
        return rows

    def put(self, name: str, values: Iterable[Any]) -> None:
        """Give every row a value. The values may be a stream from the same column."""
        rest = iter(values)
        for piece in self._pieces:
            piece.write(name, [*islice(rest, piece.size)])

    def change(self, heading: str, function: Callable[[Any], Any]) -> None:
        """Replace each cell that has a value."""

        def changed(cell: Any) -> Any:
            return cell if cell is None or cell is ABSENT else function(cell)

        for piece in self._pieces:
            if heading in piece.headings():
                piece.write(heading, _mapped(changed, piece.read(heading)))

    def rewrite(self, function: Callable[[Batch], Batch]) -> None:
        """Replace each batch with another of as many rows."""
        for piece in self._pieces:
            old = {name: piece.read(name) for name in piece.headings()}
            for name in old:
                piece.drop(name)
            for name, cells in function(old).items() if old else ():
                piece.write(name, cells)

    def edit(self, function: Callable[[Row], object]) -> None:
        """Let a function change each row in place. It is much slower than changing a column."""

        def edited(batch: Batch) -> Batch:
            for row in (rows := rows_of(batch)):
                function(row)
            return batch_of(rows)

        self.rewrite(edited)

    def drop(self, name: str) -> None:
        for piece in self._pieces:
            piece.drop(name)


def _mapped(function: Callable[[Any], Any], cells: list[Any]) -> list[Any]:
    """Values of other types are no keys of a dictionary, or are the same key, as 1.0 and True are."""
    if {*map(type, cells)} <= {str, int, NoneType, EllipsisType}:
        function = {cell: function(cell) for cell in dict.fromkeys(cells)}.__getitem__
    return [*map(function, cells)]
