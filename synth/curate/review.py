"""Applying a reviewer's decisions to a dataset."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import asdict, dataclass, replace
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
ID_PREFIX = "id-"
"""Before an id in a CSV file, it keeps a spreadsheet from reading `1234e5...` as a number."""
ROUNDED_ID = re.compile(r"\d([.,]\d+)?e\+\d+")


@dataclass(frozen=True)
class Decision:
    id: str
    decision: str
    label: str | None = None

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
            yield Decision(key, cells.get("decision", ANSWER).lower(), label)
        except SynthError as error:
            raise SynthError(f"{place}: {error}") from None


def with_current_ids(decisions: dict[str, Decision], dataset: Dataset) -> dict[str, Decision]:
    """Synth 0.2 hashed a text's line into its id. Its decisions on a table still find their rows."""
    ids = pa.array([*decisions], pa.string())
    strangers = {*ids.filter(dataset.stored_rows.find(ids) < 0).to_pylist()}
    current: dict[str, str] = {}
    for rows in (maker.rows for maker in makers(dataset) if strangers and maker.record.kind == "ingest"):
        for batch in rows.subset(rows.equals("media", "text")).batches(["id", "file", "sha256"]):
            found = ((digest(row["file"], row["sha256"]), row["id"]) for row in batch.to_pylist())
            current |= {old: new for old, new in found if old in strangers}
    return {current.get(key, key): replace(each, id=current.get(key, key)) for key, each in decisions.items()}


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
    """Apply a reviewer's decisions: accept, reject or relabel. What was made from a row follows it."""

    name = REVIEW

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset that was reviewed."""
    decisions: Annotated[LocalPath, Role.INCIDENTAL]
    """A CSV or JSON Lines file with the columns id, decision (accept, reject, relabel or undo) and, to
    relabel, label. A sample's last line counts. The columns id and label alone will do for answers to
    `synth query`. The studio's folder `reviews` is taken too."""

    @cached_property
    def _all_decisions(self) -> list[Decision]:
        decisions = read_decisions(self.decisions, _Unlabelled(self.source.stored_rows))
        return sorted(with_current_ids(decisions, self.source).values(), key=lambda decision: decision.id)

    @cached_property
    def _decided(self) -> list[Decision]:
        """Those on the dataset's rows and on their ancestors."""
        ids = [decision.id for decision in self._all_decisions]
        known = np.logical_or.reduce(
            [each.stored_rows.find(ids) >= 0 for each in (self.source, *makers(self.source))]
        )
        return [decision for decision, is_known in zip(self._all_decisions, known, strict=True) if is_known]

    def job(self) -> str:
        return digest(super().job(), [asdict(decision) for decision in self._decided], "descendants follow")

    def select_after(self, earlier: Dataset | None) -> Selection:
        """In an update, the rows that were decided on may all be gone."""
        if not self._decided and not (earlier and earlier.record.options["decisions"] == str(self.decisions)):
            raise SynthError(f"{self.decisions} holds no decision on a sample of {self.source.name}.")
        return self.select()

    def select(self) -> Selection:
        rows = self.source.stored_rows
        decided, remarks = _as_known(self._decided, [*filter(None, rows.unique("label"))])
        ids = pa.array([decision.id for decision in decided], pa.string())
        own = rows.compute(lambda batch: among(batch["id"], ids), "id")
        changed = _with_decisions(rows.subset(own).load(["id", "label", "rejected", *CHANGED]), decided)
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
                f"{left:,} accepted rows stay out: they have no media or a rejected parent, "
                "or would break the splits."
            )
        strangers = sorted({decision.id for decision in self._all_decisions} - {*verdicts})
        if strangers and not self.decisions.is_dir():
            notes.append(f"Decisions on samples that are not in the dataset: {some(strangers)}.")
        ancestors = verdicts.keys() - {*changed["id"].to_pylist()}
        on_ancestors = {key: [verdicts[key].is_rejected, verdicts[key].label] for key in sorted(ancestors)}
        return Selection(rows, notes, remarks, prepared={ON_ANCESTORS: on_ancestors})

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
