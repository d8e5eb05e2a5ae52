"""The orders in which rows can be put before a reviewer, and the file that holds what was decided."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from synth.curate.review import DECISIONS, Decision, read_decisions, with_current_ids
from synth.curate.selection.columns import CONFIDENCE, ERROR_SCORE, QUERY_RANK, SUSPECT
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.keys import hash_keys
from synth.data.rows import Rows
from synth.measure.held_out import model_labelled
from synth.ui.rows import RowQuery, commonest_reasons, score_columns
from synth.ui.workspace import Workspace

MOST_REASONS = 20
TO_LABEL = "query:"
TITLES = {
    TO_LABEL: "To label",
    "suspects:": "Suspect labels",
    "guesses:": "Model-labelled, least sure first",
    "conflicts:": "Same content, other label",
    "copies:": "Identical content",
}
ORDERS = {"query": (QUERY_RANK, False), "suspects": (ERROR_SCORE, True), "guesses": (CONFIDENCE, False)}
"""The column that orders a stage's own queue, and whether its highest values come first."""


def queues(dataset: Dataset) -> dict[str, str]:
    """Each queue's key and title. A stage that writes a column of scores, or rejects rows, adds its own."""
    found = {}
    for key, title in TITLES.items():
        if count := len(queue(dataset, key)):
            found[key] = f"{title} ({count:,})"
    for reason, count in commonest_reasons(dataset, MOST_REASONS):
        found[f"rejected:{reason}"] = f"Rejected: {reason} ({count:,})"
    found["all:"] = f"Every sample ({len(dataset):,})"
    for name in score_columns(dataset):
        found |= {f"{end}:{name}": f"{name}, {end} first" for end in ("highest", "lowest")}
    return found


def queue(dataset: Dataset, key: str) -> Array:
    """Positions in `stored_rows`."""
    rows, (kind, _, subject) = dataset.stored_rows, key.partition(":")
    if kind == "rejected":
        return np.flatnonzero(rows.equals("rejected", subject))
    kept = rows.is_null("rejected")
    if kind in ("conflicts", "copies"):
        hashed = np.flatnonzero(kept & ~rows.is_null("sha256"))
        return np.asarray(hashed[_twins(rows.subset(hashed), kind == "conflicts")])
    column, descending = ORDERS.get(kind, (subject or None, kind == "highest"))
    if kind in ORDERS and not (kept := kept & _waiting(rows, kind)).any():
        return np.flatnonzero(kept)
    found = RowQuery({}, column, descending=descending).positions(rows)
    return np.asarray(found[kept[found]])


def _waiting(rows: Rows, kind: str) -> Array:
    """The rows that a stage put up for review, less those that a person has dealt with since."""
    names = rows.column_names
    if kind == "guesses":
        return model_labelled(rows)
    if kind == "query" and QUERY_RANK in names:
        return np.asarray(rows.is_null("label") | model_labelled(rows))
    if kind == "suspects" and SUSPECT in names and pa.types.is_boolean(rows.schema.field(SUSPECT).type):
        return rows.equals(SUSPECT, True)
    return np.zeros(len(rows), bool)


def _twins(rows: Rows, conflicting: bool) -> Array:
    """Rows whose content another has too, side by side."""
    keys = rows.compute(lambda batch: hash_keys(batch["sha256"]), "sha256")
    firsts, contents = np.unique(keys, return_index=True, return_inverse=True)[1:]
    counted = contents
    if conflicting:
        labels, names = rows.codes("label")
        counted = np.unique(contents * len(names) + labels) // max(len(names), 1)
    found = np.flatnonzero(np.bincount(counted)[contents] > 1)
    return found[np.argsort(firsts[contents[found]], kind="stable")]


def decisions_file(workspace: Workspace) -> Path:
    """Decisions belong to sample ids, so one file serves every dataset and version."""
    return workspace.place(DECISIONS, "reviews")


def decided(workspace: Workspace, dataset: Dataset) -> dict[str, Decision]:
    """Those on the dataset's rows."""
    folder = decisions_file(workspace).parent
    decisions = read_decisions(folder) if any(folder.glob("*.jsonl")) else {}
    decisions = with_current_ids(decisions, dataset)
    is_own = dataset.stored_rows.find([*decisions]) >= 0
    return {key: decisions[key] for key, own in zip(decisions, is_own, strict=True) if own}


def record(file: Path, decision: Decision) -> None:
    """One appended line, on the disk before the page moves on. Two tabs can write at once."""
    file.parent.mkdir(exist_ok=True)
    with file.open("ab", buffering=0) as lines:
        lines.write(f"{json.dumps(asdict(decision))}\n".encode())
        os.fsync(lines.fileno())
