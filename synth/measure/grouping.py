"""Saying what keeps rows together in a split."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import among, equals
from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH
from synth.engine.ingest import GROUPED_BY
from synth.errors import some


def describe_groups(rows: pa.Table, datasets: Sequence[Dataset], column: str | None = None) -> str:
    """A sentence on the groups of the real rows. `column` is one that has just been made their group."""
    rows = rows.select(["group", "sha256", "origin", "media"]).filter(equals(rows["origin"], "real"))
    members = [member.record for dataset in datasets for member in dataset.lineage]
    columns = [column, *(record.options.get("group_column") for record in members if record.stage == "split")]
    keys = [f"the column {name}" for name in columns if name]
    keys = keys or [record.prepared[GROUPED_BY] for record in members if record.prepared.get(GROUPED_BY)]
    unit = "text" if equals(rows["media"], "text").all() else "file"
    named = ~pc.match_substring_regex(rows["group"], f"^[0-9a-f]{{{ID_LENGTH}}}$").fill_null(True).to_numpy()
    alone = among(rows["group"], pc.utf8_slice_codeunits(rows["sha256"], 0, ID_LENGTH))
    deduplicated = any(record.stage == "dedup" for record in members)
    if not named.any() and (alone.all() or not keys):
        copies = "the copies that `synth dedup` found" if deduplicated else "identical ones"
        return (
            f"Every {unit} was its own group, but for {copies}. {unit.title()}s of one person, place or "
            "session can be on both sides, which flatters scores: name their column with --group-column"
            + ("." if deduplicated else ", and run `synth dedup` to find near copies.")
        )
    count, rest = len(pc.unique(rows["group"].filter(~alone))), int(alone.sum())
    ungrouped = f" {rest:,} {unit}s have none, and each was its own group." if rest else ""
    return f"Grouped by {some(dict.fromkeys(keys or ['the column group']))}: {count:,} groups.{ungrouped}"
