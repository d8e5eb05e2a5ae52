"""A dataset's Parquet parts as one lazy table, with the shards that were last read kept in memory."""

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from synth.data.columns import CORE, Array
from synth.data.parts import fetch_rows, opened_rows
from synth.data.rows import BATCH_BYTES, BATCH_ROWS, Rows, conformed, gather, take_from
from synth.data.storage import Location
from synth.parallel import thread_map

CACHE_BYTES = 192 << 20
"""Of decoded columns, for all the datasets of a process together."""
WHOLE_SHARD_BYTES, MANY_GROUPS = 4 << 20, 32
"""All columns of a small dataset, or of small parts, are decoded at once: opening the parts costs more."""
THREADED_BYTES = 8 << 20
"""For a smaller row group, Arrow's threads double the work."""


@dataclass(frozen=True)
class _RowGroup:
    file: Path
    number: int
    rows: int
    bytes: int
    columns: frozenset[str]


@dataclass(frozen=True, eq=False)
class _Shard:
    """Neighbouring row groups, which are decoded together."""

    groups: list[_RowGroup]


class _ColumnCache:
    def __init__(self) -> None:
        self._shards: OrderedDict[_Shard, dict[str, pa.Array]] = OrderedDict()
        self._bytes = 0
        self.reset_lock()

    def reset_lock(self) -> None:
        self._lock = threading.Lock()

    def get(self, shard: _Shard) -> dict[str, pa.Array]:
        with self._lock:
            if shard in self._shards:
                self._shards.move_to_end(shard)
            return dict(self._shards.get(shard, {}))

    def add(self, shard: _Shard, columns: dict[str, pa.Array]) -> None:
        """The shard in use stays, however large it is."""
        with self._lock:
            held = self._shards.setdefault(shard, {})
            self._bytes += sum(column.nbytes for name, column in columns.items() if name not in held)
            held |= columns
            self._shards.move_to_end(shard)
            while self._bytes > CACHE_BYTES and len(self._shards) > 1:
                self._bytes -= sum(column.nbytes for column in self._shards.popitem(last=False)[1].values())


_cache = _ColumnCache()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_cache.reset_lock)


class StoredRows(Rows):
    """Each part is checked against its hash when this is made, and each page whenever it is read.

    Args:
        folder: The dataset's folder.
        parts: Each part's name and SHA-256, in row order. A part without a hash is not checked.
    """

    def __init__(self, folder: Location, parts: Mapping[str, str | None]) -> None:
        schemas, groups = [CORE], list[_RowGroup]()
        for schema, own in thread_map(lambda part: _describe(folder, *part), parts.items()):
            schemas += [schema] * (not schema.equals(schemas[-1]))
            groups += own
        self._shards = _cut(groups)
        self.written = frozenset[str]().union(*{group.columns for group in groups})
        """The columns that some part has."""
        *starts, count = np.cumsum([0, *(sum(group.rows for group in s.groups) for s in self._shards)])
        self._starts, self._bytes = np.array(starts), sum(group.bytes for group in groups)
        schema = pa.unify_schemas(schemas, promote_options="permissive").remove_metadata()
        super().__init__(schema, int(count), self._bytes / max(count, 1))

    def _read(self, positions: Array, names: list[str]) -> pa.Table:
        return gather(positions, self._starts, lambda shard, own: take_from(self._shard(shard, names), own))

    def _shard(self, number: int, names: list[str]) -> pa.Table:
        shard = self._shards[number]
        columns = _cache.get(shard)
        if any(name not in columns for name in names):
            is_small = self._bytes <= WHOLE_SHARD_BYTES or len(shard.groups) > MANY_GROUPS
            wanted = [*self.written.union(names)] if is_small else names
            decoded = self._decode(shard, [name for name in wanted if name not in columns])
            _cache.add(shard, decoded)
            columns |= decoded
        return pa.table([columns[name] for name in names], names=names)

    def _decode(self, shard: _Shard, names: list[str]) -> dict[str, pa.Array]:
        tables = []
        for path, run in groupby(shard.groups, lambda group: group.file):
            groups = [*run]
            table = pa.table([pa.nulls(sum(group.rows for group in groups))], [""])
            if present := [name for name in names if name in groups[0].columns]:
                with opened_rows(path) as file:
                    is_large = groups[0].bytes > THREADED_BYTES
                    table = file.read_row_groups([group.number for group in groups], present, is_large)
            tables.append(conformed(table, self.schema, names))
        joined = pa.concat_tables(tables)
        return {name: joined[name].combine_chunks() for name in names}


def _describe(folder: Location, part: str, sha256: str | None) -> tuple[pa.Schema, list[_RowGroup]]:
    path = fetch_rows(folder, part, sha256)[0]
    with opened_rows(path) as file:
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        schema = file.schema_arrow
        names = frozenset(map(sys.intern, schema.names))
        described = [_RowGroup(path, n, g.num_rows, g.total_byte_size, names) for n, g in enumerate(groups)]
        return schema, [group for group in described if group.rows]


def _cut(groups: list[_RowGroup]) -> list[_Shard]:
    shards: list[_Shard] = []
    rows = size = 0
    for group in groups:
        if not shards or rows + group.rows > BATCH_ROWS or size + group.bytes > BATCH_BYTES:
            shards.append(_Shard([]))
            rows = size = 0
        shards[-1].groups.append(group)
        rows, size = rows + group.rows, size + group.bytes
    return shards
