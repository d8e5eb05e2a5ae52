"""The rows that a search draws on, each with its role, and their folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from synth.data.columns import Array, to_numpy
from synth.data.dataset import Dataset
from synth.data.leakage import components, related_to
from synth.data.rows import Rows
from synth.errors import SynthError, some
from synth.measure.held_out import as_held_out, model_labelled, real_behind

from ..mix import Mix

MOST_HELD_OUT = 1000
"""A fold holds out about so many training rows at most, and scores at most as many validation rows."""


@dataclass(frozen=True)
class Fold:
    """Masks and positions among a pool's rows."""

    usable: Array
    """True for a row that may be trained on: it is no kin of a scored one."""
    scored: Array


class Pool:
    """The inputs' rows end to end, corrected and checked for leaks as `synth mix` does it.

    The attributes that name rows hold positions in `rows`.
    """

    def __init__(
        self, source: Dataset, synthetic: Sequence[Dataset], test: Dataset | None, max_depth: int
    ) -> None:
        behind = None if source.training_rows.equals("origin", "real").any() else real_behind(source)
        real, tests = [d for d in (behind, source) if d is not None], [] if test is None else [test]
        mixed = Mix(real=real, synthetic=[*synthetic], test=tests, max_depth=max_depth).select()
        self.datasets, self.notes = [*real, *synthetic, *tests], mixed.notes
        self.stored_rows = Rows.of(mixed.rows)
        self.kept = np.flatnonzero(self.stored_rows.is_null("rejected"))
        """Where `rows` lie in `stored_rows`, which has the rejected ones too."""
        self.rows = rows = self.stored_rows.subset(self.kept)
        sizes = [*(len(d) for d in (*real, *synthetic)), *(len(as_held_out(d)) for d in tests)]
        edges = np.searchsorted(self.kept, np.cumsum([0, *sizes]))
        self._spans = [*zip(self.datasets, (np.arange(*ends) for ends in pairwise(edges)), strict=True)]
        training = rows.equals("split", "train") & (to_numpy(rows["weight"]) > 0)
        is_real, labelled = rows.equals("origin", "real"), ~rows.is_null("label") & ~model_labelled(rows)
        self.real, self.unlabelled = (
            np.flatnonzero(training & is_real & own) for own in (labelled, ~labelled)
        )
        self.validation, self.test = (
            np.flatnonzero(rows.equals("split", split) & is_real & labelled)
            for split in ("validation", "test")
        )
        usable = training & ~is_real & labelled
        self.generated = [(d.name, span[usable[span]]) for d, span in self._spans if usable[span].any()]
        """For each input that has generated rows, its name and those rows."""
        if idle := [d.name for d in synthetic if d.name not in dict(self.generated)]:
            self.notes.append(f"No generated training rows with a label are in {some(idle)}.")
        if len(labels := rows.subset(self.real).unique("label")) < 2:
            raise SynthError(
                f"Tuning needs labelled real training rows of two classes or more; these have {some(labels)}."
            )
        if len(self.test) and not {*labels} & {*rows.subset(self.test).unique("label")}:
            raise SynthError(
                f"The test rows have none of the training rows' classes: {some(sorted(labels))}."
            )

    def parts(self, positions: Array | None = None) -> list[tuple[Dataset, Rows]]:
        """All the rows or some, in order, with the datasets that hold them."""
        own = ((d, span if positions is None else np.intersect1d(span, positions)) for d, span in self._spans)
        return [(dataset, self.rows.subset(span)) for dataset, span in own if len(span)]

    def folds(self, count: int, seed: int, repeat: int) -> list[Fold]:
        """Groups are dealt to the folds in turn, class by class, and validation rows are shared out too.

        Every repeat deals the same rows, in another way.
        """
        real, classes = self.rows.subset(self.real), self.rows.codes("label")[0][self.real]
        groups = components(real)
        if not groups.max():
            raise SynthError(
                "All the real training rows are of one group, so none can be held out to choose on. "
                "Add rows of other groups, or ingest them without groups."
            )
        fixed, random = (np.random.default_rng([seed % 2**64, number]) for number in (0, repeat + 1))
        order = fixed.permutation(groups.max() + 1)
        fitting = np.searchsorted(np.cumsum(np.bincount(groups)[order]), count * MOST_HELD_OUT, "right")
        dealt = random.permutation(order[: max(fitting, count)])
        dealt = dealt[np.argsort(classes[np.unique(groups, return_index=True)[1]][dealt], kind="stable")]
        count, validation = (
            min(count, len(dealt)),
            fixed.permutation(self.validation)[: count * MOST_HELD_OUT],
        )
        others = np.concatenate([self.unlabelled, *(rows for _, rows in self.generated)])
        folds = []
        for number in range(count):
            held, usable = self.real[np.isin(groups, dealt[number::count])], np.ones(len(self.rows), bool)
            usable[held] = False
            if len(others):
                usable[others] = ~related_to(self.rows.subset(others), self.rows.subset(held), self.datasets)
            folds.append(Fold(usable, np.sort(np.r_[held, validation[number::count]])))
        return folds
