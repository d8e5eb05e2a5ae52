"""The orders in which rows can be put before a reviewer."""

from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from synth.curate.selection.columns import CONFIDENCE, ERROR_SCORE, QUERY_RANK, SUSPECT
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.keys import hash_keys
from synth.data.rows import Rows
from synth.measure.held_out import model_labelled
from synth.ui.facets import facets_of
from synth.ui.rows import RowQuery, commonest_reasons

MOST_REASONS = 20
TO_LABEL = "query:"
TITLES = {
    TO_LABEL: "To label",
    "suspects:": "Suspect labels",
    "guesses:": "Model-labelled, least confident first",
    "conflicts:": "Same content, different label",
    "copies:": "Identical content",
}
ORDERS = {"query": (QUERY_RANK, False), "suspects": (ERROR_SCORE, True), "guesses": (CONFIDENCE, False)}
"""The column that orders a stage's own queue, and whether its highest values come first."""
_known: WeakKeyDictionary[Dataset, dict[str, Array]] = WeakKeyDictionary()


def queues(dataset: Dataset) -> dict[str, str]:
    """Each queue's key and title. A stage that writes a column of scores, or rejects rows, adds its own."""
    found = {}
    for key, title in TITLES.items():
        if count := len(queue(dataset, key)):
            found[key] = f"{title} ({count:,})"
    for reason, count in commonest_reasons(dataset, MOST_REASONS):
        found[f"rejected:{reason}"] = f"Rejected: {reason} ({count:,})"
    found["all:"] = f"Every sample ({len(dataset):,})"
    for name in facets_of(dataset).scores:
        found |= {f"{end}:{name}": f"{name}, {end} first" for end in ("highest", "lowest")}
    return found


def queue(dataset: Dataset, key: str) -> Array:
    """Positions in `stored_rows`."""
    known = _known.setdefault(dataset, {})
    if key not in known:
        known[key] = _queue(dataset, key).astype(np.int32)
    return known[key]


def _queue(dataset: Dataset, key: str) -> Array:
    rows, (kind, _, subject) = dataset.stored_rows, key.partition(":")
    if kind == "rejected":
        return np.flatnonzero(rows.equals("rejected", subject))
    kept = rows.is_null("rejected")
    if kind in ("conflicts", "copies"):
        hashed = np.flatnonzero(kept & ((contents := _contents(dataset)) != 0))
        return np.asarray(hashed[_twins(rows.subset(hashed), contents[hashed], kind == "conflicts")])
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


def twins_of(dataset: Dataset, positions: Array) -> Array:
    """The other rows that have the content of one of these."""
    contents = _contents(dataset)
    return np.setdiff1d(np.flatnonzero(np.isin(contents, contents[positions]) & (contents != 0)), positions)


def _contents(dataset: Dataset) -> Array:
    """A key for each stored row's content, or 0."""

    def keys(batch: pa.Table) -> Array:
        return np.where(
            batch["sha256"].is_null(), np.uint64(0), hash_keys(batch["sha256"].fill_null("0" * 64))
        )

    known = _known.setdefault(dataset, {})
    if "" not in known:
        known[""] = dataset.stored_rows.compute(keys, "sha256")
    return known[""]


def _twins(rows: Rows, keys: Array, conflicting: bool) -> Array:
    """Rows whose content another has too, side by side."""
    firsts, contents = np.unique(keys, return_index=True, return_inverse=True)[1:]
    counted = contents
    if conflicting:
        labels, names = rows.codes("label")
        counted = np.unique(contents * len(names) + labels) // max(len(names), 1)
    found = np.flatnonzero(np.bincount(counted)[contents] > 1)
    return found[np.argsort(firsts[contents[found]], kind="stable")]
