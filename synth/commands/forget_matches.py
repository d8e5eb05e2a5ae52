"""Which samples a condition names, when versions and stages disagree on their columns."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from synth.data.columns import Array, among, same_cells
from synth.data.condition import Condition
from synth.data.dataset import Dataset, lineage_of
from synth.data.keys import KeySet
from synth.data.lineage import LineageGraph, id_keys
from synth.data.rows import Rows

CORRECTED = {"label", "split", "weight", "rejected"}
"""Columns that later stages set right. A condition on one is asked of a row's last state alone."""


def named_samples(condition: Condition, latest: Sequence[Dataset], others: Sequence[Dataset]) -> KeySet:
    """The keys of their ids. A sample is judged in the newest dataset that knows it, at any stage of that.

    Args:
        condition: A stage that lacks one of its columns is not asked.
        latest: The latest versions of the datasets that the user named.
        others: Their earlier versions, and their recipes' stages.
    """
    members = lineage_of([*latest, *others])
    columns = {name for member in members for name in condition.columns_in(member.stored_rows)}
    asked = [member for member in members if columns <= {*member.stored_rows.column_names}] or members
    masks = condition.masks([member.stored_rows for member in asked])
    matches = {
        member.fingerprint: id_keys(member.stored_rows)[mask & ~_regrouped(member, columns)]
        for member, mask in zip(asked, masks, strict=True)
    }
    last_only = bool(columns & CORRECTED)
    ordered = sorted([*others, *latest], key=lambda each: (each.record.created, len(each.lineage)))
    if last_only:
        ordered.sort(key=lambda each: len(each.lineage) * (each in latest))
    seen, found = KeySet(), list[Array]()
    for stages in _in_turn(ordered[::-1], last_only):
        stages = [member for member in stages if member.fingerprint in matches]
        found += [keys[~seen.contains(keys)] for keys in (matches.pop(each.fingerprint) for each in stages)]
        seen = KeySet([seen.keys, *(id_keys(member.stored_rows) for member in stages)])
    return KeySet(found)


def _in_turn(datasets: Sequence[Dataset], singly: bool) -> Iterator[list[Dataset]]:
    for dataset in datasets:
        yield from ([member] for member in reversed(dataset.lineage)) if singly else [dataset.lineage]


def _regrouped(member: Dataset, columns: set[str]) -> Array:
    """The rows that bear another person's group, because `dedup` joined the two."""
    rows, found = member.stored_rows, np.zeros(len(member.stored_rows), bool)
    for dedup in (each for each in member.lineage if each.record.stage == "dedup" and "group" in columns):
        joined = _joined_by(dedup)
        keys = LineageGraph([member], with_rejected=True).descendants(KeySet([id_keys(joined)]))
        found |= keys.contains(id_keys(rows)) & among(rows["group"], joined["group"])
    return found


def _joined_by(dedup: Dataset) -> Rows:
    source = dedup.ancestor(dedup.record.options["from"]["dataset"]).rows

    def is_changed(batch: pa.Table) -> Array:
        return ~same_cells(batch["group"], source.take(source.find(batch["id"]), ["group"])["group"])

    return dedup.stored_rows.subset(dedup.stored_rows.compute(is_changed, "id", "group"))
