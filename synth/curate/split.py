"""Holding out real rows by group, balanced by class."""

from array import array
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator
from scipy import sparse

from synth import progress
from synth.curate.last_split import NEW, TRAINED, LastSplit
from synth.curate.overlay import overlay
from synth.curate.selection.columns import CONFIDENCE
from synth.data.columns import SPLITS, Array, codes, to_numpy
from synth.data.dataset import Dataset
from synth.data.keys import KeySet
from synth.data.leakage import components, descendants, leaking
from synth.data.lineage import id_keys
from synth.data.objects import SOFT_COLUMNS
from synth.data.record import GROUPED_BY, Record
from synth.data.rows import Rows
from synth.engine.draws import Draws
from synth.engine.executor import ranges
from synth.engine.options import Input, Role
from synth.engine.selector import Selection, Selector
from synth.engine.stage import Run
from synth.errors import SynthError, some, unknown
from synth.formats.headings import as_text
from synth.formats.tables import plain_name
from synth.loading.tuned import TUNED
from synth.measure.grouping import describe_groups
from synth.measure.held_out import LABELLED_BY, model_labelled

NAMES = pa.array(SPLITS)
UNITS_AT_ONCE = 1 << 16
MOST_EXCESS = 0.25
"""By how much of itself a split's size may be off, so that every class gets its own share."""


class Split(Selector):
    """Hold out real rows for testing, whole groups at a time, balanced by class."""

    name = "split"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset to split. Rows that are already held out, here or in the last version of --out, stay held
    out."""
    test: float = Field(0.2, ge=0, lt=1)
    """The share of the real training rows to move to the test split."""
    validation: float = Field(0, ge=0, lt=1)
    """The share to move to the validation split."""
    group_column: Annotated[str | None, Role.ADDED] = None
    """A column that identifies the speaker, patient or other group. A group is never divided between splits,
    and rows that already shared a group also stay together."""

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

    def is_current(self, latest: Record, earlier: Dataset | None) -> bool:
        return super().is_current(latest, earlier) and (
            earlier is None or earlier.fingerprint == latest.fingerprint
        )

    def select(self) -> Selection:
        return self.select_after(None)

    def select_after(self, earlier: Dataset | None) -> Selection:
        """Another seed or group column asks for another split."""
        if tuned := [each.name for each in self.source.lineage if TUNED in each.record.prepared]:
            raise SynthError(
                f"`synth tune` learned from all the training rows of {tuned[0]}, so none of them can be held "
                "out now. Split your data first, and then tune."
            )
        asked = earlier and [earlier.record.seed, earlier.record.options.get("group_column")]
        last = LastSplit(earlier) if earlier and asked == [self.seed, self.group_column] else None
        rows = self._grouped(self.source.rows)
        splits = rows.compute(
            lambda batch: to_numpy(pc.index_in(batch["split"], NAMES).cast("int8")), "split"
        )
        eligible = rows.equals("origin", "real") & (splits == 0) & ~model_labelled(rows)
        if not eligible.any():
            raise SynthError("There are no real training rows to hold out, and held-out rows must be real.")
        real, before = rows.subset(eligible), [self.source.rows.subset(eligible)] if self.group_column else []
        units, (classes, labels) = components(real, *before), real.codes("label")
        members = sparse.csr_array((np.ones(len(real), np.int32), (units, classes)))
        totals, free, notes = members.sum(0), self._shuffled(real, units), []
        was = last.of_units(real, units, self.source) if last else np.full(len(free), NEW, np.int8)
        for split, share in (("test", self.test), ("validation", self.validation)):
            if share:
                ties = Draws.of_names(label or "" for label in labels).uniform(f"{split}/{self.seed}")
                growth = share - last.share(split) if last else 0
                chosen = _held_out(
                    members, free, _targets(totals, share, ties), was, SPLITS.index(split), growth
                )
                if not len(chosen):
                    raise SynthError(
                        f"The real rows form {len(free)} group(s), too few to hold out a {split} split "
                        "and still train on every class. Add recordings or photos from other sources."
                    )
                held = np.bincount(chosen, minlength=members.shape[0]) > 0
                splits[np.flatnonzero(eligible)[held[units]]], free = SPLITS.index(split), free[~held[free]]
                if absent := [labels[i] for i in np.flatnonzero(members[chosen].sum(0) == 0)]:
                    notes.append(f"Too few groups to put these classes in the {split} split: {some(absent)}.")
        del members, free, units, classes
        rows = rows.with_columns({"split": pa.DictionaryArray.from_arrays(splits, NAMES)})
        leaks = leaking(rows, [self.source])
        summary = [_sizes(rows.subset(~leaks)), describe_groups(real, [self.source], self.group_column)]
        rows = rows.reject(leaks, "descends from a held-out group")
        if (guessed := model_labelled(rows)).any():
            rows = _without_pseudo_labels(rows, guessed, self.source)
            summary.append(
                f"Removed {guessed.sum():,} pseudo-labels and any rows generated from them, because their "
                "model was fitted on rows that are now held out. Run `synth pseudo-label` on this dataset."
            )
        return Selection(
            last.with_absent(rows, {"test": self.test, "validation": self.validation}) if last else rows,
            notes,
            summary,
        )

    def _shuffled(self, rows: Rows, units: Array) -> Array:
        """The units in an order that follows from the names of their groups."""

        def random_keys(batch: pa.Table) -> Array:
            numbers, groups = codes(batch["group"])
            return np.asarray(Draws.of_names(groups).uniform(f"split/{self.seed}")[numbers])

        keys = np.ones(units.max() + 1)
        np.minimum.at(keys, units, rows.compute(random_keys, "group"))
        return np.argsort(keys).astype(np.int32)

    def _grouped(self, rows: Rows) -> Rows:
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
        if pa.types.is_nested(rows.schema.field(column).type) or rows.is_null(column).all():
            raise SynthError(f"The column {column} holds no names or numbers to group by.")

        def regrouped(batch: pa.Table) -> pa.Table:
            numbers, values = codes(batch[column])
            names = pa.array([None if value is None else as_text(value) for value in values], pa.string())
            return pa.table({"group": pc.coalesce(names.take(numbers), batch["group"])})

        return rows.map(regrouped, *{column, "group"})


def _without_pseudo_labels(rows: Rows, guessed: Array, source: Dataset) -> Rows:
    """Real rows become unlabelled again. Rows that were generated from them are rejected."""
    real = rows.equals("origin", "real")
    derived = descendants(rows, KeySet([id_keys(rows)[guessed]]), [source]) & ~real
    positions = np.flatnonzero(guessed & real)
    names = [name for name in ("label", LABELLED_BY, CONFIDENCE, *SOFT_COLUMNS) if name in rows.column_names]
    blanks = {name: pa.nulls(len(positions), rows.schema.field(name).type) for name in names}
    rows = overlay(rows, positions, blanks, keep_others=True)
    return rows.reject(derived, "made from a row that was pseudo-labelled before the split")


def _sizes(rows: Rows) -> str:
    real = rows.equals("origin", "real")
    counts = {split: int((real & rows.equals("split", split)).sum()) for split in SPLITS}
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


def _held_out(
    members: sparse.csr_array, free: Array, target: Array, was: Array, split: int, growth: float
) -> Array:
    """The units of a split: those that it had, and then new ones.

    A unit that was trained on joins only if the share has grown, or a class has under half of its own.

    Args:
        members: The rows of each unit in each class.
        free: The units to choose from, in random order.
        target: The rows wanted of each class.
        was: The split that each unit was in, or `NEW`.
        split: Its number.
        growth: By how much its share has been raised.
    """
    chosen = free[was[free] == split]
    if growth < 0:
        return _choose(members, np.r_[chosen, free[was[free] != split]], free, target, True)
    for state in (NEW, TRAINED):
        held, left = members[chosen].sum(0), free[~np.isin(free, chosen)]
        missing = np.where(
            (state == NEW) | (growth > 0) | (held < target / 2), target - held, np.minimum(target - held, 0)
        )
        needs_one = not len(chosen) and (state == TRAINED or not (was == TRAINED).any())
        chosen = np.r_[chosen, _choose(members, left[was[left] == state], left, missing, needs_one)]
    return np.asarray(chosen)


def _choose(
    members: sparse.csr_array, candidates: Array, free: Array, target: Array, needs_one: bool
) -> Array:
    """Take each unit that brings the class counts nearer their target and leaves every class some rows."""
    is_free = np.bincount(free, minlength=members.shape[0]).astype(np.int32)
    left, missing = (is_free @ members).tolist(), target.tolist()
    weight = [1 / max(amount, 1) for amount in missing]
    chosen, fallback = array("i"), list[tuple[float, int]]()
    for span in ranges(len(candidates), UNITS_AT_ONCE):
        if (chosen or not needs_one) and max(missing) <= 0.5:
            break
        units = candidates[span.start : span.stop]
        block = members[units]
        starts, classes, counts = block.indptr.tolist(), block.indices.tolist(), block.data.tolist()
        for unit, (start, stop) in zip(units.tolist(), pairwise(starts), strict=True):
            held = [(classes[i], counts[i]) for i in range(start, stop)]
            if any(count >= left[label] for label, count in held):
                continue
            gain = sum(count * (2 * missing[label] - count) * weight[label] for label, count in held)
            if gain > 0:
                chosen.append(unit)
                for label, count in held:
                    left[label] -= count
                    missing[label] -= count
            elif needs_one and not chosen:
                fallback = [max([*fallback, (gain, unit)])]
    return np.array(chosen or [unit for _, unit in fallback], np.int32)
