"""Numbering the distinct values of a column by their 64-bit hashes, so that the values are never held."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, to_numpy


def value_keys(column: pa.ChunkedArray) -> Array:
    """Python's hash of each value. It differs between processes, so it only tells which values are equal."""
    # Texts are hashed as UTF-8: as strings, "up" and "灵" have the same bytes in memory, and so one hash.
    is_text = pa.types.is_string(column.type)
    values = to_numpy(column.cast(pa.binary())) if is_text else map(repr, column.to_pylist())
    return np.fromiter(map(hash, values), np.int64, len(column)).view(np.uint64)


def own_group_keys(batch: pa.Table) -> Array:
    """The `value_keys` of the rows' groups. A row that has none is a group of its own."""
    return value_keys(pc.coalesce(batch["group"], batch["id"]))


def number_keys(keys: Array) -> tuple[Array, Array]:
    """A number for each key, in order of first appearance, and the position of each number's first key."""
    order = np.argsort(keys).astype(np.int32)
    ordered = keys[order]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    del ordered
    first = np.empty(len(keys), np.int32)
    first[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(keys)))
    is_first = first == np.arange(len(keys), dtype=np.int32)
    return (np.cumsum(is_first, dtype=np.int32) - 1)[first], np.flatnonzero(is_first).astype(np.int32)
