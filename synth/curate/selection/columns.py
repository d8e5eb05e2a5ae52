"""The columns that selection stages write, and that the app and `synth cost` read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from synth.data.columns import Array, to_arrow, with_columns
from synth.data.dataset import Dataset

SELECTION_RANK, DIFFICULTY = "selection_rank", "difficulty"
ERROR_SCORE, SUSPECT, SUGGESTED = "label_error_score", "label_suspect", "suggested_label"
OUTLIER_SCORE, CONFIDENCE = "outlier_score", "label_confidence"
QUERY_RANK, QUERY_MODEL, QUERY_POOL = "query_rank", "query_model", "query_pool"


def marked(
    rows: pa.Table, positions: Array, columns: Mapping[str, Any], others_stay: bool = False
) -> pa.Table:
    """The rows with these values at these positions. Elsewhere they are null, or what they were."""
    places = np.full(len(rows), -1)
    places[positions] = np.arange(len(positions))
    spread = {}
    for name, given in columns.items():
        values = to_arrow(given)
        if others_stay and name in rows.column_names:
            both = pa.concat_arrays([values, rows[name].cast(values.type).combine_chunks()])
            spread[name] = both.take(np.where(places < 0, len(values) + np.arange(len(rows)), places))
        else:
            spread[name] = values.take(pa.array(places, mask=places < 0))
    return with_columns(rows, spread)


def difficulty_of(dataset: Dataset, scores: Array) -> dict[str, pa.Array]:
    """The column to add: none if the user's files brought one of that name, or no row has a score."""
    sources = [member for member in dataset.lineage if member.record.kind == "ingest"]
    own = DIFFICULTY in dataset.table.column_names and any(
        DIFFICULTY in s.table.column_names for s in sources
    )
    return {} if own or np.isnan(scores).all() else {DIFFICULTY: pa.array(scores, from_pandas=True)}
