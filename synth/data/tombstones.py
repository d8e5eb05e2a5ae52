"""The hashes by which erased rows are known again, without anything of them being kept."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.data.dataset import Dataset, lineage_of
from synth.data.digest import ID_LENGTH, digest
from synth.data.rows import Rows

KNOWN_BY = ("id", "sha256", "media", "group")


def tombstone(row: Mapping[str, Any]) -> str:
    """Of an ingested row: its content and, since others may have written the same text, a text's group."""
    if not row.get("sha256"):
        return str(row["id"])
    return (
        digest(row["sha256"], row["group"]) if row.get("media") == "text" else str(row["sha256"][:ID_LENGTH])
    )


def is_forgotten(row: Mapping[str, Any], tombstones: Collection[str]) -> bool:
    """A text of which only the hash was left is known by that alone."""
    return tombstone(row) in tombstones or (row.get("sha256") or "")[:ID_LENGTH] in tombstones


def are_forgotten(rows: Rows, tombstones: Collection[str]) -> Array:
    """Of ingested rows."""
    if not tombstones:
        return np.zeros(len(rows), bool)
    return rows.compute(
        lambda b: np.array([is_forgotten(r, tombstones) for r in b.to_pylist()], bool), *KNOWN_BY
    )


def tombstones_in(datasets: Iterable[Dataset | None]) -> set[str]:
    """Those of ingested rows, and the ids of generated rows that were erased without their parents."""
    members = lineage_of(dataset for dataset in datasets if dataset is not None)
    return {value for member in members for value in member.record.forgotten}
