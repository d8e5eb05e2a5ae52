"""The columns that it takes to embed rows."""

import pyarrow as pa

from synth.data.columns import MEASURED
from synth.data.parts import PLACE
from synth.data.rows import Rows
from synth.models.embedding import COLUMN, Embedding


def vector_columns(stage: Embedding) -> list[str]:
    """The column of ready vectors that `--embedder column:NAME` names, if it does."""
    name = stage.embedder or ""
    return [name.removeprefix(COLUMN)] if name.startswith(COLUMN) else []


def rows_to_embed(stage: Embedding, rows: Rows, *others: str) -> pa.Table:
    """Load the columns that `stage.embed` reads, and those of `others` that the rows have."""
    content = vector_columns(stage) if stage.has_vectors else ["text", *PLACE, *MEASURED]
    return rows.load([*dict.fromkeys(["id", "media", *content, *others])])
