"""The columns that every dataset has, and conversion between Arrow and NumPy."""

import operator
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Any]
"""Column names to NumPy arrays (one or more dimensions), Arrow arrays or lists."""

SPLITS = ("train", "validation", "test")
CORE = pa.schema(
    {
        "id": pa.string(),
        "label": pa.string(),
        "text": pa.string(),
        "split": pa.string(),
        "group": pa.string(),
        "origin": pa.string(),
        "depth": pa.int32(),
        "parents": pa.list_(pa.string()),
        "generator": pa.string(),
        "weight": pa.float64(),
        "rejected": pa.string(),
    }
)
STORAGE = pa.schema(
    {
        "media": pa.string(),
        "extension": pa.string(),
        "sha256": pa.string(),
        "pack": pa.string(),
        "pack_offset": pa.int64(),
        "pack_bytes": pa.int64(),
    }
)
MEASURED = ("sample_rate", "duration", "width", "height")
"""What a codec reports of the stored media."""
OWN = frozenset({*CORE.names, *STORAGE.names, *MEASURED, "file", "seed", "index"})
"""Names that Synth fills in, which a user's column cannot have."""
REVIEW_COLUMNS = OUTCOME, OLD_LABEL = "review", "label_before_review"
"""What a person decided about a row."""


def to_arrow(values: Any, kind: pa.DataType | None = None) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values if kind is None else values.cast(kind)
    if isinstance(values, np.ndarray) and values.ndim > 1:
        count, width = values.shape[:2]
        flat = to_arrow(values.reshape(count * width, *values.shape[2:]))
        return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * width, flat)
    return pa.array(values, kind)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> Array:
    """A column as an array. Lists of one length become a further dimension."""
    if pa.types.is_list(column.type):
        flat = to_numpy(pc.list_flatten(column))
        return flat.reshape(len(column), len(flat) // max(len(column), 1), *flat.shape[1:])
    return np.asarray(column.to_numpy(zero_copy_only=False))


def sizes_of(rows: pa.Table) -> Array:
    """`[N, 2]`: each image's height and width."""
    return np.stack([to_numpy(rows["height"]), to_numpy(rows["width"])], 1).astype(np.int64)


def with_columns(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """The table with these columns replaced or added."""
    merged = dict(zip(table.column_names, table.columns, strict=True))
    for name, values in columns.items():
        merged[name] = to_arrow(values, CORE.field(name).type if name in CORE.names else None)
    return pa.table(merged)


def from_rows(rows: list[dict[str, Any]]) -> Columns:
    """Rows that need not have the same keys, as columns."""
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}


def with_core(table: pa.Table) -> pa.Table:
    """The table with the core columns first, any that it lacks being null."""
    present = table.column_names
    core = {f.name: table[f.name] if f.name in present else pa.nulls(len(table), f.type) for f in CORE}
    return pa.table(core | {name: table[name] for name in present})


def concatenate(tables: Iterable[pa.Table]) -> pa.Table:
    """Stack tables whose columns may differ. Missing values are null."""
    return pa.concat_tables(tables, promote_options="permissive")


def reject(table: pa.Table, which: Array, reason: str) -> pa.Table:
    """Give a reason to the chosen rows that have none yet."""
    reasons = pc.if_else(pa.array(which, pa.bool_()), reason, None)
    if "rejected" in table.column_names:
        reasons = pc.coalesce(table["rejected"], reasons)
    return with_columns(table, {"rejected": reasons})


def codes(column: pa.Array | pa.ChunkedArray) -> tuple[Array, list[Any]]:
    """Each row's position among the column's distinct values, null included, and those values."""
    values = pc.unique(column)
    return to_numpy(pc.index_in(column, values, skip_nulls=False)), values.to_pylist()


def equals(column: pa.Array | pa.ChunkedArray, value: object) -> Array:
    return to_numpy(pc.equal(column, value).fill_null(False))


def among(column: pa.Array | pa.ChunkedArray, values: pa.Array | pa.ChunkedArray) -> Array:
    return to_numpy(pc.is_in(column, pc.unique(values), skip_nulls=True))


def rank_within(classes: Array, order: Array) -> Array:
    """Each row's place in its class when the rows are taken in `order`."""
    by_class = order[np.argsort(classes[order], kind="stable")]
    sizes = np.bincount(classes)
    ranks = np.empty(len(classes), np.int32)
    ranks[by_class] = np.arange(len(classes), dtype=np.int32)
    ranks -= (np.cumsum(sizes) - sizes).astype(np.int32)[classes]
    return ranks


def same_cells(first: pa.ChunkedArray, second: pa.ChunkedArray) -> Array:
    """Where two columns of one length agree. Null equals null, and NaN equals nothing."""
    if first.equals(second):
        return np.ones(len(first), bool)
    if len(first) in (first.null_count, second.null_count):
        return to_numpy(pc.and_(first.is_null(), second.is_null()))
    if first.type == second.type and (pa.types.is_primitive(first.type) or first.type == pa.string()):
        both_null = pc.and_(first.is_null(), second.is_null())
        return to_numpy(pc.coalesce(pc.equal(first, second), both_null))
    return np.fromiter(map(operator.eq, first.to_pylist(), second.to_pylist()), bool, len(first))


def choose(which: Array, chosen: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells of one column where a mask is true, and of the other elsewhere. They may be of any type."""
    if which.all() or not which.any():
        return chosen if which.all() else others
    both = concatenate(pa.table({"cells": column}) for column in (others, chosen))["cells"]
    return both.take(np.arange(len(which)) + which * len(which))


def column_of(table: pa.Table, name: str) -> pa.ChunkedArray:
    """All null, if the table lacks it."""
    return table[name] if name in table.column_names else pa.chunked_array([pa.nulls(len(table))])
