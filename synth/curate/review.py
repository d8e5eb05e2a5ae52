"""Applying a reviewer's decisions to a dataset."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from synth.curate.selection.columns import SUSPECT
from synth.data.columns import SPLITS, Array, among, equals, reject, to_numpy, with_columns
from synth.data.digest import digest
from synth.data.leakage import related_to
from synth.data.objects import SOFT_COLUMNS
from synth.engine.options import Input, LocalPath, Role
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some, unknown
from synth.formats.tables import plain_name, read_table
from synth.measure.held_out import LABELLED_BY, person_labelled

OUTCOMES = {"accept": "accepted", "reject": "rejected", "relabel": "relabelled", "label": "labelled"}
ANSWER, UNDO = "label", "undo"
HEADINGS = ("id", "decision")
OUTCOME, OLD_LABEL = "review", "label_before_review"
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
        if self.decision in ("relabel", ANSWER) and not self.label:
            raise SynthError(f"To {self.decision} a sample, give its new label.")


def read_decisions(path: Path, unlabelled: Container[str] = ()) -> dict[str, Decision]:
    """The last word on each sample, oldest first.

    A label with no decision is an answer, if the file has no decisions or the sample is among `unlabelled`.
    Any other row with no decision has not been looked at yet.
    """
    if not path.is_file():
        raise SynthError(f"There is no file of decisions at {path}.")
    lines = [(place, {plain_name(k): v for k, v in row.items()}) for place, row in read_table(path, HEADINGS)]
    answers_only = not any("decision" in row for _, row in lines)
    found: dict[str, Decision] = {}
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
            decision = Decision(key, cells.get("decision", ANSWER).lower(), label)
        except SynthError as error:
            raise SynthError(f"{place}: {error}") from None
        found.pop(key, None)
        found[key] = decision
    return {key: decision for key, decision in found.items() if decision.decision != UNDO}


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
    """Apply a reviewer's decisions: accept, reject or relabel. A rejected row that is accepted comes back."""

    name = "review"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset that was reviewed."""
    decisions: Annotated[LocalPath, Role.INCIDENTAL]
    """A CSV or JSON Lines file with the columns id, decision (accept, reject, relabel or undo) and, to
    relabel, label. A sample's last line counts. The columns id and label alone will do for answers to
    `synth query`."""

    @cached_property
    def _decided(self) -> list[Decision]:
        rows = self.source.all_rows
        unlabelled = {*rows["id"].filter(~person_labelled(rows)).to_pylist()}
        return sorted(read_decisions(self.decisions, unlabelled).values(), key=lambda decision: decision.id)

    def job(self) -> str:
        return digest(super().job(), [asdict(decision) for decision in self._decided])

    def select(self) -> Selection:
        rows = self.source.all_rows
        decided, remarks = _as_known(self._decided, pc.unique(rows["label"]).drop_null().to_pylist())
        ids = pa.array([decision.id for decision in decided], pa.string())
        strangers = ids.filter(~among(ids, rows["id"])).to_pylist()
        if len(strangers) == len(decided):
            raise SynthError(f"{self.decisions} holds no decision on a sample of {self.source.name}.")
        places = pc.index_in(rows["id"], ids)
        outcomes = pa.array([OUTCOMES[decision.decision] for decision in decided]).take(places)
        labels = pa.array([decision.label for decision in decided], pa.string()).take(places)
        named = among(outcomes, pa.array(["relabelled", "labelled"]))
        approved = named | equals(outcomes, "accepted")
        wanted, rows = approved & _is_rejected(rows), _relabelled(rows, named, labels)
        for doubt in {LABELLED_BY, SUSPECT} & {*rows.column_names}:  # a person now stands behind these labels
            rows = _with_values(rows, doubt, approved, None)
        rows = reject(rows, equals(outcomes, "rejected"), "rejected in review")
        rows = self._restored(_with_values(rows, OUTCOME, to_numpy(outcomes.is_valid()), outcomes), wanted)
        counts = {outcome: equals(outcomes, outcome).sum() for outcome in OUTCOMES.values()}
        tally = ", ".join(f"{n:,} {outcome}" for outcome, n in counts.items() if n or outcome != "labelled")
        notes = [f"Reviewed: {tally}."]
        if left := int((wanted & _is_rejected(rows)).sum()):
            notes.append(f"{left:,} accepted rows stay out: they have no media, or would break the splits.")
        if strangers:
            notes.append(f"Decisions on samples that are not in the dataset: {some(strangers)}.")
        return Selection(rows, notes, remarks)

    def _restored(self, rows: pa.Table, wanted: Array) -> pa.Table:
        """No decision brings back a row that is unreadable or there already, or that would make a leak."""
        kept = ~_is_rejected(rows)
        back = wanted & to_numpy(rows["sha256"].is_valid()) & ~among(rows["id"], rows["id"].filter(kept))
        back &= equals(rows["split"], "train") | equals(rows["origin"], "real")
        for split in SPLITS[:0:-1] if back.any() else ():
            inside = equals(rows["split"], split)
            others = rows.filter(kept & ~inside)
            back &= ~(inside & related_to(rows, others, [self.source]))
            back &= inside | ~related_to(rows, rows.filter(inside & (kept | back)), [self.source])
        return _with_values(rows, "rejected", back, None)


def _is_rejected(rows: pa.Table) -> Array:
    return to_numpy(rows["rejected"].is_valid())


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
