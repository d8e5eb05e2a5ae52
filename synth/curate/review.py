"""Applying a reviewer's decisions to a dataset."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from synth.curate.corrections import ON_ANCESTORS, ORPHANED, REJECTED, REVIEW, Corrections, Verdict
from synth.curate.overlay import overlay
from synth.curate.selection.columns import SUSPECT
from synth.data.columns import (
    OLD_LABEL,
    OUTCOME,
    SPLITS,
    Array,
    among,
    equals,
    reject,
    with_columns,
)
from synth.data.condition import NOT_SELECTED
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.keys import HEX_ID, KeySet, hash_keys
from synth.data.leakage import related_to
from synth.data.lineage import id_keys, makers
from synth.data.objects import SOFT_COLUMNS
from synth.data.rows import Rows
from synth.engine.options import Input, LocalPath, Role
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some, unknown
from synth.formats.tables import plain_name, read_table
from synth.measure.held_out import LABELLED_BY, model_labelled

OUTCOMES = {"accept": "accepted", "reject": "rejected", "relabel": "relabelled", "label": "labelled"}
ANSWER, UNDO = "label", "undo"
LABELLING = ("relabel", ANSWER)
CHANGED = (OLD_LABEL, LABELLED_BY, SUSPECT, *SOFT_COLUMNS)
HEADINGS = ("id", "decision")
DECISIONS = "decisions.jsonl"
"""The file that the studio writes. Beside it may lie older ones, each for one dataset."""
CONTENTS = "contents"
"""Where a record keeps the hash of each sample that was decided on."""
ID_PREFIX = "id-"
"""Before an id in a CSV file, it keeps a spreadsheet from reading `1234e5...` as a number."""
ROUNDED_ID = re.compile(r"\d([.,]\d+)?e\+\d+")


@dataclass(frozen=True)
class Decision:
    id: str
    decision: str
    label: str | None = None
    sha256: str | None = None
    """Of the sample, by which the decision finds it again if its file is renamed."""

    def __post_init__(self) -> None:
        if not self.id:
            raise SynthError("A decision needs the id of a sample.")
        if self.decision not in (*OUTCOMES, UNDO):
            raise unknown("decision", self.decision, [*OUTCOMES, UNDO])
        if self.decision in LABELLING and not self.label:
            raise SynthError(f"To {self.decision} a sample, give its new label.")


def read_decisions(path: Path, unlabelled: Container[str] = ()) -> dict[str, Decision]:
    """The last word on each sample, oldest first, in a file or in the studio's folder of decisions.

    A label with no decision is an answer, if the file has no decisions or the sample is among `unlabelled`.
    Any other row with no decision has not been looked at yet.
    """
    files = sorted(path.glob("*.jsonl"), key=lambda file: (file.name == DECISIONS, file.stat().st_mtime_ns))
    found: dict[str, Decision] = {}
    for decision in (decision for file in files or [path] for decision in _read(file, unlabelled)):
        found.pop(decision.id, None)
        found[decision.id] = decision
    return {key: decision for key, decision in found.items() if decision.decision != UNDO}


def _read(path: Path, unlabelled: Container[str]) -> Iterator[Decision]:
    if not path.is_file():
        raise SynthError(f"There is no file of decisions at {path}.")
    lines = [(place, {plain_name(k): v for k, v in row.items()}) for place, row in read_table(path, HEADINGS)]
    answers_only = not any("decision" in row for _, row in lines)
    for place, row in lines:
        cells = {name: str(value) for name, value in row.items() if value is not None}
        key, label = cells.get("id", "").lower().removeprefix(ID_PREFIX), cells.get("label")
        if "decision" not in cells and not (label and (answers_only or key in unlabelled)):
            continue
        try:
            if ROUNDED_ID.fullmatch(key):
                raise SynthError(
                    f"A spreadsheet has rounded the id to {key}. Write '{ID_PREFIX}' before ids."
                )
            yield Decision(key, cells.get("decision", ANSWER).lower(), label, cells.get("sha256"))
        except SynthError as error:
            raise SynthError(f"{place}: {error}") from None


def with_current_ids(decisions: dict[str, Decision], dataset: Dataset) -> dict[str, Decision]:
    """A real row gets another id when its file is renamed. In Synth 0.2, a text's id also held its line."""
    strangers = {
        key for key, known in zip(decisions, _are_known([*decisions], dataset), strict=True) if not known
    }
    by_content = {decisions[key].sha256: key for key in strangers if decisions[key].sha256}
    wanted, current = pa.array([*by_content], pa.string()), dict[str, str]()
    for rows in (maker.rows for maker in makers(dataset) if strangers and maker.record.kind == "ingest"):
        which = rows.compute(lambda batch: among(batch["sha256"], wanted), "sha256")
        which |= rows.equals("media", "text") & any(not decisions[key].sha256 for key in strangers)
        for batch in rows.subset(which).batches(["id", "file", "sha256"]):
            for row in batch.to_pylist():
                old = by_content.get(row["sha256"]) or digest(row["file"], row["sha256"])
                if old in strangers and row["id"] not in decisions:
                    current.setdefault(old, row["id"])
    return {current.get(key, key): replace(each, id=current.get(key, key)) for key, each in decisions.items()}


def _are_known(ids: list[str], dataset: Dataset) -> Array:
    """Whether each is the id of one of the dataset's rows, or of an ancestor."""
    return np.asarray(
        np.logical_or.reduce([each.stored_rows.find(ids) >= 0 for each in (dataset, *makers(dataset))])
    )


def _spelling(label: str) -> str:
    """What is left of a label after a spreadsheet's capitals, and its dropping of leading zeros."""
    return (label.lstrip("0") or "0") if label.isdecimal() else label.casefold()


def _as_known(decisions: list[Decision], known: list[str]) -> tuple[list[Decision], list[str]]:
    """An answer is taken for the one class that it spells. Also remarks on labels that were not known."""
    spellings = Counter(map(_spelling, known))
    meant = {_spelling(label): label for label in known if spellings[_spelling(label)] == 1}
    strange = sorted({d.label or "" for d in decisions if d.decision == ANSWER} - {*known})
    read = {label: meant[_spelling(label)] for label in strange if _spelling(label) in meant}
    notes = [f"Read as known labels: {some(f'{a} as {b}' for a, b in read.items())}."] if read else []
    if new := [label for label in strange if label not in read]:
        notes.append(f"New labels: {some(new, 20)}.")
    return [
        replace(d, label=read.get(d.label or "", d.label)) if d.decision == ANSWER else d for d in decisions
    ], notes


class Review(Selector):
    """Apply review decisions (accept, reject, relabel) to rows and to the rows generated from them."""

    name = REVIEW

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset that was reviewed."""
    decisions: Annotated[LocalPath, Role.INCIDENTAL]
    """A CSV or JSON Lines file with the columns id, decision (accept, reject, relabel or undo) and, to
    relabel, label. If a sample has several lines, the last one is used. Answers to `synth query` need only id
    and label. This can also be the app's `reviews` folder."""

    @cached_property
    def _written(self) -> dict[str, Decision]:
        return read_decisions(self.decisions, _Unlabelled(self.source.stored_rows))

    def _found(self, contents: dict[str, str]) -> tuple[list[Decision], list[str]]:
        """The decisions on the dataset's rows and their ancestors, and the ids that the others name."""
        known = {
            key: replace(each, sha256=each.sha256 or contents.get(key)) for key, each in self._written.items()
        }
        current = dict(sorted(with_current_ids(known, self.source).items()))
        own = dict(zip(current, _are_known([*current], self.source), strict=True))
        return [current[key] for key in current if own[key]], [key for key in current if not own[key]]

    def job(self) -> str:
        """The studio's folder has the decisions on other datasets too."""
        decisions = self._found({})[0] if self.decisions.is_dir() else self._written.values()
        return digest(super().job(), sorted((each.id, each.decision, each.label or "") for each in decisions))

    def select(self) -> Selection:
        return self.select_after(None)

    def select_after(self, earlier: Dataset | None) -> Selection:
        """In an update, the rows that were decided on may be gone, or their files renamed."""
        contents = dict(earlier.record.prepared.get(CONTENTS, {}) if earlier else {})
        found, strangers = self._found(contents)
        if not found and not (earlier and earlier.record.options["decisions"] == str(self.decisions)):
            raise SynthError(f"{self.decisions} holds no decision on a sample of {self.source.name}.")
        rows = self.source.stored_rows
        decided, remarks = _as_known(found, [*filter(None, rows.unique("label"))])
        ids = pa.array([decision.id for decision in decided], pa.string())
        own = rows.compute(lambda batch: among(batch["id"], ids), "id") & ~rows.equals(
            "rejected", NOT_SELECTED
        )
        changed = _with_decisions(
            rows.subset(own).load(["id", "sha256", "label", "rejected", *CHANGED]), decided
        )
        rows = overlay(rows, np.flatnonzero(own), Rows.of(changed), keep_others=True)
        wanted = own & ~rows.equals(OUTCOME, "rejected") & ~rows.is_null("rejected")
        rows = self._restored(rows, wanted | rows.equals("rejected", ORPHANED))
        verdicts = {
            d.id: Verdict(d.decision == "reject", d.label if d.decision in LABELLING else None)
            for d in decided
        }
        corrections = Corrections([self.source], decided=verdicts)
        rows = corrections.applied(self.source, rows)
        counts = Counter(OUTCOMES[decision.decision] for decision in decided)
        tally = ", ".join(
            f"{counts[name]:,} {name}" for name in OUTCOMES.values() if counts[name] or name != "labelled"
        )
        notes = [f"Reviewed: {tally}.", *corrections.notes]
        if left := int((own & ~rows.equals(OUTCOME, "rejected") & ~rows.is_null("rejected")).sum()):
            notes.append(
                f"{left:,} accepted rows stay out of the dataset, because they have no media, have a "
                "rejected parent, or would leak between splits."
            )
        if strangers and not self.decisions.is_dir():
            notes.append(f"Decisions on samples that are not in the dataset: {some(strangers)}.")
        ancestors = verdicts.keys() - {*changed["id"].to_pylist()}
        on_ancestors = {key: [verdicts[key].is_rejected, verdicts[key].label] for key in sorted(ancestors)}
        contents |= zip(changed["id"].to_pylist(), changed["sha256"].to_pylist(), strict=True)
        contents = {key: contents[key] for key in self._written if contents.get(key)}
        return Selection(rows, notes, remarks, prepared={ON_ANCESTORS: on_ancestors, CONTENTS: contents})

    def _restored(self, rows: Rows, wanted: Array) -> Rows:
        """No decision brings back a row that is unreadable or there already, or that would make a leak."""
        if not wanted.any():
            return rows
        kept, keys = rows.is_null("rejected"), id_keys(rows)
        back = wanted & ~rows.is_null("media") & ~KeySet([keys[kept]]).contains(keys)
        back &= rows.equals("split", "train") | rows.equals("origin", "real")
        for split in SPLITS[:0:-1] if back.any() else ():
            inside = rows.equals("split", split)
            back &= ~(inside & related_to(rows, rows.subset(kept & ~inside), [self.source]))
            back &= inside | ~related_to(rows, rows.subset(inside & (kept | back)), [self.source])
        return overlay(
            rows, np.flatnonzero(back), {"rejected": pa.nulls(back.sum(), pa.string())}, keep_others=True
        )


class _Unlabelled(Container[str]):
    """The ids of the rows that no person has labelled."""

    def __init__(self, rows: Rows) -> None:
        self._keys = KeySet([id_keys(rows)[rows.is_null("label") | model_labelled(rows)]])

    def __contains__(self, key: object) -> bool:
        return bool(re.fullmatch(HEX_ID, str(key)) and self._keys.contains(hash_keys(pa.array([key])))[0])


def _with_decisions(rows: pa.Table, decided: list[Decision]) -> pa.Table:
    """Each of these rows has one."""
    places = pc.index_in(rows["id"], pa.array([decision.id for decision in decided], pa.string()))
    outcomes = pa.array([OUTCOMES[decision.decision] for decision in decided], pa.string()).take(places)
    labels = pa.array([decision.label for decision in decided], pa.string()).take(places)
    rows = _relabelled(rows, among(outcomes, pa.array([OUTCOMES[name] for name in LABELLING])), labels)
    for doubt in {LABELLED_BY, SUSPECT} & {*rows.column_names}:  # a person now stands behind these labels
        rows = _with_values(rows, doubt, ~equals(outcomes, "rejected"), None)
    return with_columns(reject(rows, equals(outcomes, "rejected"), REJECTED), {OUTCOME: outcomes})


def _with_values(rows: pa.Table, column: str, where: Array, values: pa.ChunkedArray | None) -> pa.Table:
    old = rows[column] if column in rows.column_names else pa.nulls(len(rows), pa.string())
    new = pa.scalar(None, old.type) if values is None else values
    return with_columns(rows, {column: pc.if_else(pa.array(where), new, old)})


def _relabelled(rows: pa.Table, which: Array, labels: pa.ChunkedArray) -> pa.Table:
    """A reviewer's label replaces a soft target too."""
    rows = _with_values(_with_values(rows, OLD_LABEL, which, rows["label"]), "label", which, labels)
    for column in {*SOFT_COLUMNS} & {*rows.column_names}:
        rows = _with_values(rows, column, which, None)
    return rows
