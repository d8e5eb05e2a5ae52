"""Restoring the lineage of rows that come back from one of Synth's exports."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, to_numpy, with_columns
from synth.data.digest import ID_LENGTH
from synth.data.keys import IdIndex, is_hex_id
from synth.data.lineage import ANCESTOR_HASHES
from synth.data.rows import Rows

OLD_ID, OLD_PARENTS = "source_id", "source_parents"
IDS = f"^([0-9a-f]{{{ID_LENGTH}}}( |$))+$"


def is_export(rows: Rows) -> bool:
    if OLD_PARENTS not in rows.column_names or OLD_ID not in rows.column_names:
        return False
    batches = rows.batches([OLD_PARENTS])
    return rows.schema.field(OLD_ID).type == pa.string() and any(
        len(pc.list_flatten(_old_parents(b))) for b in batches
    )


class Relinker:
    """Gives parents that came along their new ids. In an export without hashes, the others' ids stand in."""

    def __init__(self, rows: Rows) -> None:
        self._new_ids = rows.compute(lambda batch: np.array(batch["id"], f"S{ID_LENGTH}"), "id")
        self._index = IdIndex(_old_ids(batch) for batch in rows.batches(["id", OLD_ID]))

    def __call__(self, rows: pa.Table) -> pa.Table:
        listed = _old_parents(rows).combine_chunks()
        old, owners = pc.list_flatten(listed), to_numpy(pc.list_parent_indices(listed))
        positions = self._index.find(old)
        present = positions >= 0

        def by_row(values: pa.Array, which: Array) -> pa.Array:
            starts = np.searchsorted(owners[which], np.arange(len(rows) + 1)).astype(np.int32)
            return pa.ListArray.from_arrays(starts, values.cast(pa.string()))

        columns = {"parents": by_row(pa.array(self._new_ids[positions[present]]), present)}
        if ANCESTOR_HASHES not in rows.column_names:
            columns[ANCESTOR_HASHES] = pc.binary_join(by_row(old.filter(~present), ~present), " ")
        return with_columns(rows, columns)


def _old_ids(rows: pa.Table) -> pa.ChunkedArray:
    """A row that the user added has none."""
    return pc.if_else(is_hex_id(rows[OLD_ID]), rows[OLD_ID], rows["id"])


def _old_parents(rows: pa.Table) -> pa.ChunkedArray:
    """JSON layouts have them as one text. A user's own column of that name holds no ids."""
    listed = (
        rows[OLD_PARENTS] if OLD_PARENTS in rows.column_names else pa.chunked_array([pa.nulls(len(rows))])
    )
    if pa.types.is_list(listed.type) and pa.types.is_string(listed.type.value_type):
        listed = pc.binary_join(listed, " ")
    if not pa.types.is_string(listed.type):
        listed = pa.chunked_array([pa.nulls(len(rows), pa.string())])
    return pc.ascii_split_whitespace(pc.if_else(pc.match_substring_regex(listed, IDS), listed, None))
