"""Corrections follow the lineage: children take a parent's new label, and go with a rejected parent."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.overlay import overlay
from synth.data.changes import RowChanges
from synth.data.columns import OLD_LABEL, OUTCOME
from synth.data.dataset import Dataset, lineage_of
from synth.data.keys import KeySet, hash_keys
from synth.data.labels import class_key
from synth.data.lineage import LineageGraph, have_parent_in, id_keys, makers
from synth.data.objects import SOFT_COLUMNS
from synth.data.rows import Rows
from synth.engine.generator import first_parents_labels
from synth.engine.replay import generator_of
from synth.errors import SynthError
from synth.measure.held_out import LABELLED_BY

REVIEW, ON_ANCESTORS = "review", "ancestors"
"""The stage, and where its record keeps the decisions on ancestors that are not among its rows."""
REJECTED = "rejected in review"
ORPHANED = "made from a row that was rejected in review"
STALE = "a parent was corrected, and its own labels cannot be worked out from that"
FOLLOWING = ("label", *SOFT_COLUMNS, LABELLED_BY, "box_labels")
TYPES = {
    "soft_labels": pa.list_(pa.string()),
    "soft_weights": pa.list_(pa.float64()),
    LABELLED_BY: pa.string(),
}
Labels = dict[str, Any]
"""Some of the `FOLLOWING` columns of one row."""


@dataclass(frozen=True)
class Verdict:
    """What a person decided about a sample."""

    is_rejected: bool
    label: str | None
    """If the person gave it."""
    review: str = ""
    """The fingerprint of a dataset in which this is applied already, to descendants too."""


def verdicts_in(datasets: Sequence[Dataset]) -> dict[str, Verdict]:
    """By id, the last word of the reviews behind these datasets. One of format 1 left children stale."""
    found: dict[str, Verdict] = {}
    for review in (member for member in lineage_of(datasets) if member.record.stage == REVIEW):
        rows, applied = review.stored_rows, review.fingerprint * (review.record.synth_format > 1)
        for batch in rows.subset(~rows.is_null(OUTCOME)).batches(["id", "label", OUTCOME, OLD_LABEL]):
            for row in batch.to_pylist():
                given = row[OUTCOME].endswith("labelled") or row.get(OLD_LABEL) is not None
                found[row["id"]] = Verdict(
                    row[OUTCOME] == "rejected", row["label"] if given else None, applied
                )
        for sample, (is_rejected, label) in review.record.prepared.get(ON_ANCESTORS, {}).items():
            earlier = found[sample].label if sample in found else None
            found[sample] = Verdict(is_rejected, label or earlier, applied)
    return found


class Corrections:
    """What reviews and corrected real rows mean for the rows of datasets that meet.

    Args:
        datasets: Those of generated rows.
        real: Those of real rows. Their labels win over what generated rows inherited from an earlier state.
        decided: Further verdicts, by id.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset],
        real: Sequence[Dataset] = (),
        decided: Mapping[str, Verdict] | None = None,
    ) -> None:
        self._datasets, self._real, self._verdicts = [*datasets, *real], real, verdicts_in(datasets)
        for dataset in real:
            if own := verdicts_in([dataset]):  # a decision that it lacks has been taken back
                overruled = dataset.rows.find([*self._verdicts]) >= 0
                self._verdicts = {
                    k: v for (k, v), out in zip(self._verdicts.items(), overruled, strict=True) if not out
                }
                self._verdicts |= own
        for sample, verdict in (decided or {}).items():
            earlier = self._verdicts[sample].label if sample in self._verdicts else None
            self._verdicts[sample] = Verdict(verdict.is_rejected, verdict.label or earlier)
        self._relabelled = self._dropped = 0

    @property
    def notes(self) -> list[str]:
        return [
            *[f"Rows that inherited a corrected label: {self._relabelled:,}."] * bool(self._relabelled),
            *[f"Rows dropped because their parent was rejected: {self._dropped:,}."] * bool(self._dropped),
        ]

    def applied(self, dataset: Dataset, rows: Rows) -> Rows:
        """Rows of one of the datasets, corrected."""
        behind = {member.fingerprint for member in dataset.lineage}
        news = {sample: v for sample, v in self._verdicts.items() if v.review not in behind}
        given = {sample: _hard(v.label) for sample, v in news.items() if v.label and not v.is_rejected}
        labels, stale = dict(given), set[str]()
        for maker in makers(dataset):
            real = self._real_labels(maker, dataset)
            labels |= {sample: new for sample, new in real.items() if new}
            stale |= {sample for sample, new in real.items() if not new}
            self._follow(maker, labels, stale)
        rows = self._with_labels(rows, labels, given)
        rejected = [sample for sample, verdict in self._verdicts.items() if verdict.is_rejected]
        rows = _rejecting(rows, _keys(rejected), REJECTED) if rejected else rows
        for roots, reason in ((rejected, ORPHANED), (stale, STALE)):
            if roots:
                kept = rows.is_null("rejected").sum()
                rows = _rejecting(rows, LineageGraph(self._datasets).descendants(_keys(roots)), reason)
                self._dropped += int(kept - rows.is_null("rejected").sum()) * (reason == ORPHANED)
        return rows

    def _real_labels(self, maker: Dataset, dataset: Dataset) -> dict[str, Labels]:
        """Those parents of a generator's rows that the real rows now label otherwise.

        One whose boxes have moved, or whose number of boxes has changed, gets no labels.
        """
        found, names = dict[str, Labels](), ["id", "sha256", "origin", "label", "boxes", "box_labels"]
        for source in maker.inputs:
            older = {member.fingerprint for member in source.lineage} | {dataset.fingerprint}
            if all(each.fingerprint in older for each in self._real):
                continue
            now = Rows.stack(each.rows.select([*names, LABELLED_BY]) for each in self._real)
            changes = RowChanges.between(source.rows.select(names), now.select(names))
            after = np.union1d(changes.changed["relabelled"], changes.changed["rewritten"])
            before = source.rows.take(changes.matches[after], names).to_pylist()
            for old, new in zip(before, now.take(after).to_pylist(), strict=True):
                if new["origin"] != "real":
                    continue
                if new["label"] and class_key(new["label"]) != class_key(old["label"] or ""):
                    found[old["id"]] = _hard(new["label"]) | {LABELLED_BY: new.get(LABELLED_BY)}
                if old.get("boxes") and new.get("boxes") != old["boxes"]:
                    found[old["id"]] = {}
                elif old.get("boxes") and new["box_labels"] != old["box_labels"]:
                    found.setdefault(old["id"], {})["box_labels"] = new["box_labels"]
        return found

    def _follow(self, maker: Dataset, labels: dict[str, Labels], stale: set[str]) -> None:
        """Add the new labels of the rows that one stage made. An export may hold several generations."""
        changed = {*labels}
        while changed:
            found = dict(self._children(maker, changed, labels))
            stale |= {sample for sample, new in found.items() if not new}
            changed = {sample for sample, new in found.items() if new and labels.get(sample) != new}
            labels |= {sample: found[sample] for sample in changed}
            if maker.record.kind == "generator":
                break

    def _children(
        self, maker: Dataset, of: set[str], labels: dict[str, Labels]
    ) -> Iterator[tuple[str, Labels]]:
        """Each child that follows these rows, with its labels, or with none if they cannot be told."""
        rows = maker.stored_rows
        if not len(rows := rows.subset(rows.compute(partial(have_parent_in, keys=_keys(of)), "parents"))):
            return
        try:
            relabel = generator_of(maker).relabel if maker.record.kind == "generator" else None
        except SynthError:  # a plug-in that is not installed
            relabel = None
        for batch in rows.batches():
            before = _parents(batch, maker)
            after = [[parent | labels.get(parent["id"], {}) for parent in own] for own in before]
            old, new = (
                relabel(batch, each) if relabel else first_parents_labels(each) for each in (before, after)
            )
            for i, row in enumerate(
                batch.select(["id", *({*FOLLOWING} & {*batch.column_names})]).to_pylist()
            ):
                if row["id"] in self._verdicts and self._verdicts[row["id"]].label:
                    continue
                if not relabel and len(before[i]) > 1:
                    yield row["id"], {}
                elif old[i].get("label", row["label"]) == row["label"]:
                    yield row["id"], _with_boxes(new[i], row, before[i], after[i])

    def _with_labels(self, rows: Rows, labels: dict[str, Labels], given: Collection[str]) -> Rows:
        positions = np.flatnonzero(_keys(labels).contains(id_keys(rows))) if labels else np.zeros(0, int)
        old = rows.take(positions, ["id", *FOLLOWING]).to_pylist()
        new = [row | labels[row["id"]] for row in old]
        names = [
            name
            for name in FOLLOWING
            if any(a.get(name) != b.get(name) for a, b in zip(old, new, strict=True))
        ]
        differing = (
            b["id"] for a, b in zip(old, new, strict=True) if any(a.get(n) != b.get(n) for n in names)
        )
        self._relabelled += sum(sample not in given for sample in differing)
        columns = {name: pa.array([row.get(name) for row in new], TYPES.get(name)) for name in names}
        return overlay(rows, positions, columns, keep_others=True) if names else rows


def _hard(label: str | None) -> Labels:
    return dict.fromkeys((*SOFT_COLUMNS, LABELLED_BY)) | {"label": label}


def _keys(ids: Collection[str]) -> KeySet:
    return KeySet([hash_keys(pa.array([*ids], pa.string()))])


def _rejecting(rows: Rows, keys: KeySet, reason: str) -> Rows:
    return rows.reject(keys.contains(id_keys(rows)), reason)


def _parents(rows: pa.Table, maker: Dataset) -> list[list[dict[str, Any]]]:
    """Each row's parents, as its maker saw them."""
    ids, found = pc.unique(pc.list_flatten(rows["parents"])), dict[str, dict[str, Any]]()
    for table in [each.rows for each in reversed(maker.inputs)] or [maker.stored_rows]:
        positions = table.find(ids)
        parents = table.take(
            positions[positions >= 0], ["id", "file", "weight", "width", "height", *FOLLOWING]
        )
        found |= {parent["id"]: parent for parent in parents.to_pylist()}
    return [[found[parent] for parent in own] for own in rows["parents"].to_pylist()]


def _with_boxes(new: Labels, row: Labels, before: list[Labels], after: list[Labels]) -> Labels:
    """Add what follows for any generator: the first parent's labeller, and the labels of boxes."""
    new = new | {LABELLED_BY: after[0].get(LABELLED_BY)} if "label" in new else new
    if "box_labels" in new or not row.get("box_labels"):
        return new
    renamed = defaultdict(set)
    for old, now in zip(before, after, strict=True):
        for pair in zip(old.get("box_labels") or (), now.get("box_labels") or (), strict=True):
            renamed[pair[0]].add(pair[1])
    if len(before) == 1 and before[0].get("box_labels") == row["box_labels"]:
        return new | {"box_labels": after[0]["box_labels"]}
    if any(len(renamed[label]) > 1 for label in row["box_labels"]):
        return {}
    return new | {"box_labels": [min(renamed[label], default=label) for label in row["box_labels"]]}
