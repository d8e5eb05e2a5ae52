"""Saying what keeps rows together in a split."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, equals
from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH
from synth.data.keys import KeySet, is_hex_id
from synth.data.leakage import group_keys
from synth.data.record import GROUPED_BY
from synth.data.rows import Rows
from synth.errors import some


def describe_groups(rows: Rows | pa.Table, datasets: Sequence[Dataset], column: str | None = None) -> str:
    """A sentence on the groups of the real rows. `column` is one that has just been made their group."""
    rows = Rows.of(rows)
    rows = rows.subset(rows.equals("origin", "real"))
    members = [member.record for dataset in datasets for member in dataset.lineage]
    columns = [column, *(record.options.get("group_column") for record in members if record.stage == "split")]
    keys = [f"the column {name}" for name in columns if name]
    keys = keys or [record.prepared[GROUPED_BY] for record in members if record.prepared.get(GROUPED_BY)]
    unit = "text" if rows.equals("media", "text").all() else "file"
    named = rows.compute(lambda batch: ~is_hex_id(batch["group"]), "group")
    alone = rows.compute(_is_own_group, "group", "sha256")
    deduplicated = any(record.stage == "dedup" for record in members)
    if not named.any() and (alone.all() or not keys):
        copies = "the copies that `synth dedup` found" if deduplicated else "identical ones"
        return (
            f"Every {unit} was its own group, except for {copies}. {unit.title()}s of one person, place or "
            "session may be in both training and test, which inflates scores. To keep them together, name "
            "their column with --group-column"
            + ("." if deduplicated else ", and run `synth dedup` to find near copies.")
        )
    count, rest = len(KeySet(map(group_keys, rows.subset(~alone).batches(["group"])))), int(alone.sum())
    ungrouped = f" {rest:,} {unit}s have none, and each was its own group." if rest else ""
    return f"Grouped by {some(dict.fromkeys(keys or ['the column group']))}: {count:,} groups.{ungrouped}"


def _is_own_group(batch: pa.Table) -> Array:
    return equals(batch["group"], pc.utf8_slice_codeunits(batch["sha256"], 0, ID_LENGTH))
