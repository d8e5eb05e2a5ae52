"""The columns that measures read. A dataset's other columns stay on disk."""

import pyarrow as pa

from synth.data.columns import CORE, MEASURED, STORAGE
from synth.data.objects import SOFT_COLUMNS
from synth.data.rows import Rows
from synth.errors import unknown
from synth.models.embedding import COLUMN

NEEDED = (*CORE.names, *STORAGE.names, *MEASURED, *SOFT_COLUMNS, "file")


def load_needed(rows: Rows, embedder: str | None) -> pa.Table:
    """The `NEEDED` columns, and the column of ready vectors if the embedder names one."""
    if not embedder or not embedder.startswith(COLUMN):
        return rows.load(NEEDED)
    if (name := embedder.removeprefix(COLUMN)) not in rows.column_names:
        raise unknown("column", name, rows.column_names)
    return rows.load([*dict.fromkeys([*NEEDED, name])])
