"""Restoring the lineage of rows that come back from one of Synth's exports."""

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import with_columns
from synth.data.digest import ID_LENGTH
from synth.data.lineage import ANCESTOR_HASHES

OLD_ID, OLD_PARENTS = "source_id", "source_parents"
IDS = f"^([0-9a-f]{{{ID_LENGTH}}} ?)+$"


def is_export(rows: pa.Table) -> bool:
    return {OLD_ID, OLD_PARENTS} <= {*rows.column_names} and len(pc.list_flatten(_old_parents(rows))) > 0


def with_parents(rows: pa.Table, new_ids: dict[str, str]) -> pa.Table:
    """Parents that came along get their new ids. In an export without hashes, the others' ids stand in."""
    old = [ids or [] for ids in _old_parents(rows).to_pylist()]
    columns = {"parents": [[new_ids[parent] for parent in ids if parent in new_ids] for ids in old]}
    if ANCESTOR_HASHES in rows.column_names:
        return with_columns(rows, columns)
    absent = [" ".join(parent for parent in ids if parent not in new_ids) or None for ids in old]
    return with_columns(rows, columns | {ANCESTOR_HASHES: pa.array(absent, pa.string())})


def _old_parents(rows: pa.Table) -> pa.ChunkedArray:
    """JSON layouts have them as one text. A user's own column of that name holds no ids."""
    listed = rows[OLD_PARENTS] if OLD_PARENTS in rows.column_names else pa.nulls(len(rows))
    if pa.types.is_list(listed.type) and pa.types.is_string(listed.type.value_type):
        listed = pc.binary_join(listed, " ")
    if not pa.types.is_string(listed.type):
        listed = pa.nulls(len(rows), pa.string())
    return pc.ascii_split_whitespace(pc.if_else(pc.match_substring_regex(listed, IDS), listed, None))
