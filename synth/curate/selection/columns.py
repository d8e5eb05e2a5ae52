"""The columns that selection stages write, and that the app and `synth cost` read."""

import numpy as np
import pyarrow as pa

from synth.data.columns import Array
from synth.data.dataset import Dataset

SELECTION_RANK, DIFFICULTY = "selection_rank", "difficulty"
ERROR_SCORE, SUSPECT, SUGGESTED = "label_error_score", "label_suspect", "suggested_label"
OUTLIER_SCORE, CONFIDENCE = "outlier_score", "label_confidence"
QUERY_RANK, QUERY_MODEL, QUERY_POOL = "query_rank", "query_model", "query_pool"


def difficulty_of(dataset: Dataset, scores: Array) -> dict[str, pa.Array]:
    """The column to add: none if the user's files brought one of that name, or no row has a score."""
    ingested = (member.rows.column_names for member in dataset.lineage if member.record.kind == "ingest")
    own = DIFFICULTY in dataset.rows.column_names and any(DIFFICULTY in names for names in ingested)
    return {} if own or np.isnan(scores).all() else {DIFFICULTY: pa.array(scores, from_pandas=True)}
