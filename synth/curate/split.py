"""Holding out real rows by group, balanced by class."""

from typing import Annotated, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from synth.data.columns import Array, codes, equals, reject, to_numpy, with_columns
from synth.data.lineage import related_to
from synth.engine.draws import Draws
from synth.engine.options import Input, Role
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some
from synth.measure.held_out import model_labelled


class Split(Selector):
    """Hold out real rows for testing, whole groups at a time, balanced by class."""

    name = "split"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset to divide. Rows that are held out already stay so."""
    test: float = Field(0.2, ge=0, lt=1)
    """The share of the real training rows to move to the test split."""
    validation: float = Field(0, ge=0, lt=1)
    """The share to move to the validation split."""

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if not 0 < self.test + self.validation < 1:
            raise SynthError("test and validation must add up to more than 0 and less than 1.")
        return self

    def select(self) -> Selection:
        rows = self.source.table
        splits = to_numpy(rows["split"]).copy()
        eligible = np.flatnonzero(
            equals(rows["origin"], "real") & (splits == "train") & ~model_labelled(rows)
        )
        if not len(eligible):
            raise SynthError("There are no real training rows to hold out, and held-out rows must be real.")
        real = rows.take(eligible)
        units, (classes, labels) = units_of(real), codes(real["label"])
        members = sparse.csr_array((np.ones(len(real), int), (units, classes)))
        luck = np.ones(members.shape[0])
        np.minimum.at(luck, units, Draws.of_names(real["group"].to_pylist()).uniform(f"split/{self.seed}"))
        totals, free, notes = members.sum(0), np.argsort(luck), []
        for split, share in (("test", self.test), ("validation", self.validation)):
            if share:
                chosen = _choose(members, free, totals * share)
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
        leaking = (splits == "train") & related_to(rows, rows.filter(splits != "train"), [self.source])
        return Selection(reject(rows, leaking, "descends from a held-out group"), notes)


def units_of(rows: pa.Table) -> Array:
    """Number the sets of rows that must stay together, because they share a group or content."""
    groups, contents = codes(rows["group"])[0], codes(rows["sha256"].fill_null(rows["id"]))[0]
    size = groups.max() + contents.max() + 2
    links = sparse.coo_array((np.ones(len(rows)), (groups, groups.max() + 1 + contents)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][groups])


def _choose(members: sparse.csr_array, candidates: Array, target: Array) -> list[int]:
    """Take each unit that brings the class counts nearer their target and leaves every class some rows."""
    left, missing = members[candidates].sum(0).tolist(), np.maximum(target, 1).tolist()
    weight = [1 / amount for amount in missing]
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
