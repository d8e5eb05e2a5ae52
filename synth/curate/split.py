"""Holding out real rows by group, balanced by class."""

from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator
from scipy import sparse

from synth import progress
from synth.data.columns import SPLITS, Array, codes, equals, reject, to_numpy, with_columns
from synth.data.dataset import Dataset
from synth.data.lineage_graph import LineageGraph, leaking
from synth.engine.draws import Draws
from synth.engine.ingest import GROUPED_BY
from synth.engine.options import Input, Role
from synth.engine.selector import Selection, Selector
from synth.engine.stage import Run
from synth.errors import SynthError, some, unknown
from synth.formats.headings import as_text
from synth.formats.tables import plain_name
from synth.measure.grouping import describe_groups
from synth.measure.held_out import model_labelled

MOST_EXCESS = 0.25
"""By how much of itself a split's size may be off, so that every class gets its own share."""


class Split(Selector):
    """Hold out real rows for testing, whole groups at a time, balanced by class."""

    name = "split"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset to divide. Rows that are held out already stay so."""
    test: float = Field(0.2, ge=0, lt=1)
    """The share of the real training rows to move to the test split."""
    validation: float = Field(0, ge=0, lt=1)
    """The share to move to the validation split."""
    group_column: Annotated[str | None, Role.ADDED] = None
    """A column of speakers, patients or the like, to make the rows' group. Rows that shared a group before
    still stay together."""

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if not 0 < self.test + self.validation < 1:
            raise SynthError("test and validation must add up to more than 0 and less than 1.")
        return self

    def run(self, run: Run) -> Dataset:
        dataset = super().run(run)
        for line in dataset.record.summary if run.step else ():
            progress.remark(line)
        return dataset

    def select(self) -> Selection:
        rows = self._grouped(self.source.table)
        splits = to_numpy(rows["split"]).copy()
        eligible = np.flatnonzero(
            equals(rows["origin"], "real") & (splits == "train") & ~model_labelled(rows)
        )
        if not len(eligible):
            raise SynthError("There are no real training rows to hold out, and held-out rows must be real.")
        real = rows.take(eligible)
        units, (classes, labels) = LineageGraph(real, [self.source]).components(), codes(real["label"])
        members = sparse.csr_array((np.ones(len(real), int), (units, classes)))
        luck = np.ones(members.shape[0])
        np.minimum.at(luck, units, Draws.of_names(real["group"].to_pylist()).uniform(f"split/{self.seed}"))
        totals, free, notes = members.sum(0), np.argsort(luck), []
        for split, share in (("test", self.test), ("validation", self.validation)):
            if share:
                ties = Draws.of_names(label or "" for label in labels).uniform(f"{split}/{self.seed}")
                chosen = _choose(members, free, _targets(totals, share, ties))
                if not chosen:
                    raise SynthError(
                        f"The real rows form {len(free)} group(s), too few to hold out a {split} split "
                        "and still train on every class. Add recordings or photos from other sources."
                    )
                splits[eligible[np.isin(units, chosen)]] = split
                free = free[~np.isin(free, chosen)]
                if absent := [labels[i] for i in np.flatnonzero(members[chosen].sum(0) == 0)]:
                    notes.append(f"Too few groups to put these classes in the {split} split: {some(absent)}.")
        if model_labelled(rows).any():
            notes.append(
                "Model-labelled rows stay in training, but their model learned from rows that are now held "
                "out, which flatters scores. Split first, then run `synth pseudo-label`."
            )
        rows = with_columns(rows, {"split": splits})
        leaks = leaking(rows, [self.source])
        summary = [_sizes(rows.filter(~leaks)), describe_groups(real, [self.source], self.group_column)]
        return Selection(reject(rows, leaks, "descends from a held-out group"), notes, summary)

    def _grouped(self, rows: pa.Table) -> pa.Table:
        """Ingest renames the column that it takes the groups from, so that one is there as `group`."""
        if self.group_column is None:
            return rows
        wanted = plain_name(self.group_column)
        columns = {plain_name(name): name for name in rows.column_names}
        used = (member.record.prepared.get(GROUPED_BY) or "" for member in self.source.lineage)
        if any(plain_name(key) == plain_name(f"the column {wanted}") for key in used):
            return rows
        column = columns.get(f"source_{wanted}") or columns.get(wanted)
        if column is None:
            raise unknown("group column", self.group_column, rows.column_names)
        numbers, values = codes(rows[column]) if not pa.types.is_nested(rows[column].type) else (None, [])
        if numbers is None or values == [None]:
            raise SynthError(f"The column {column} holds no names or numbers to group by.")
        names = pa.array([None if value is None else as_text(value) for value in values], pa.string())
        return with_columns(rows, {"group": pc.coalesce(names.take(numbers), rows["group"])})


def _sizes(rows: pa.Table) -> str:
    real = equals(rows["origin"], "real")
    counts = {split: int((real & equals(rows["split"], split)).sum()) for split in SPLITS}
    sides = ", ".join(f"{n:,} {split} ({n / real.sum():.1%})" for split, n in counts.items() if n)
    return f"Real rows: {sides}." + (
        f" Training has {(~real).sum():,} generated rows too." * (not real.all())
    )


def _targets(totals: Array, share: float, ties: Array) -> Array:
    """The rows to hold out of each class: its share, and one at least.

    Where the classes are so small that this would miss the share by far, they take turns instead.
    """
    exact = totals * share
    rounded = np.minimum(np.maximum(np.ceil(exact - 0.5), 1), totals - 1)
    if abs(rounded.sum() - exact.sum()) <= MOST_EXCESS * exact.sum() + 1:
        return np.asarray(np.maximum(exact, 1))
    targets = np.floor(exact)
    order = np.lexsort((ties, targets - exact, targets > 0))
    order = order[(targets + 1 < totals)[order]]
    targets[order[: max(round(exact.sum()), 1) - int(targets.sum())]] += 1
    return np.asarray(targets)


def _choose(members: sparse.csr_array, candidates: Array, target: Array) -> list[int]:
    """Take each unit that brings the class counts nearer their target and leaves every class some rows."""
    left, missing = members[candidates].sum(0).tolist(), target.tolist()
    weight = [1 / max(amount, 1) for amount in missing]
    starts, classes, counts = members.indptr.tolist(), members.indices.tolist(), members.data.tolist()
    chosen, fallback = [], []
    for unit in candidates.tolist():
        held = [(classes[i], counts[i]) for i in range(starts[unit], starts[unit + 1])]
        if any(count >= left[label] for label, count in held):
            continue
        gain = sum(count * (2 * missing[label] - count) * weight[label] for label, count in held)
        if gain > 0:
            chosen.append(unit)
            for label, count in held:
                left[label] -= count
                missing[label] -= count
        elif not chosen:
            fallback.append((gain, unit))
    return chosen or [unit for _, unit in sorted(fallback)[-1:]]
