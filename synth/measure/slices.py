"""Dividing test rows by the values of a column."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, codes, to_numpy
from synth.data.rows import Rows
from synth.errors import SynthError, unknown

MAX_NUMBERS = 10
MISSING = "(none)"


def slices(rows: Rows | pa.Table, name: str) -> dict[str, Array]:
    """The positions of the rows with each value. Numbers with many values are cut into quarters."""
    if name not in rows.column_names:
        raise unknown("column of the test rows", name, rows.column_names)
    column = rows[name]
    if pa.types.is_nested(column.type):
        raise SynthError(
            f"The column '{name}' holds several values in each row, so rows cannot be grouped by it."
        )
    numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if numeric and len(pc.unique(column)) > MAX_NUMBERS:
        numbers = to_numpy(column).astype(float)
        edges = np.unique(np.nanquantile(numbers, np.linspace(0, 1, 5)))
        which = np.where(
            np.isnan(numbers), len(edges) - 1, np.searchsorted(edges[1:-1], numbers, side="right")
        )
        found = [*(f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)), MISSING]
        return {value: np.flatnonzero(which == i) for i, value in enumerate(found) if (which == i).any()}
    which, values = codes(column)
    members = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    return dict(
        sorted({MISSING if v is None else str(v): m for v, m in zip(values, members, strict=True)}.items())
    )
