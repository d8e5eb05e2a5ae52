"""Labelling rows by a model, where it is confident."""

from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from synth.curate.selection.columns import CONFIDENCE, marked
from synth.curate.selection.judging import Judging
from synth.curate.selection.pool import Pool
from synth.curate.selection.teaching import description, name_of_probe, taught, teaching_rows
from synth.data.columns import Array, equals, rank_within, reject, to_numpy
from synth.engine.options import Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some
from synth.measure.held_out import LABELLED_BY


class PseudoLabel(Judging, Selector):
    """Give unlabelled training rows a model's label, where it is confident. They can never be held out."""

    name = "pseudo-label"
    libraries = ("scikit-learn",)
    in_every_process = True

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """Rows with a label, and rows with none. Labels that a model gave earlier are given anew."""
    method: Literal["propagation", "probe"] = "propagation"
    """propagation: labels spread along a graph of neighbours. probe: a linear layer on the labelled rows."""
    threshold: float = Field(0.8, ge=0, le=1)
    """The least confidence at which a row is labelled."""
    balance: bool = True
    """Give no class more new labels than the median class gets, taking the most confident."""
    per_class: PositiveInt | None = None
    """The most new labels for a class, in place of that median."""
    drop_unlabelled: bool = False
    """Drop the training rows that still have no label, as `synth validate` needs."""

    def select(self) -> Selection:
        positions, training = teaching_rows(self.source, "to label")
        if len(labels := training["label"].drop_null().unique()) < 2:
            raise SynthError(
                f"{self.source.name} needs labelled training rows of two classes or more, and has "
                f"{some(labels)}. `synth query` chooses the first rows to label."
            )
        pool = self.pool(self.source, training, current().device(self.device))
        blank = np.flatnonzero(pool.classes < 0)
        odds, model = self._odds(pool)
        classes, confidence = odds[blank].argmax(1), odds[blank].max(1).astype(float)
        chosen, sure = self.chosen(odds[blank]), self._sure(odds[blank])
        counts = np.bincount(classes[chosen], minlength=len(pool.labels))
        model = description(pool, model)
        columns = {
            "label": pa.array(pool.labels).take(pa.array(classes, mask=~chosen)),
            LABELLED_BY: pa.array([model]).take(pa.array(np.zeros_like(classes), mask=~chosen)),
            CONFIDENCE: confidence,
        }
        rows = marked(self.source.table, positions[blank], columns, others_stay=True)
        if self.drop_unlabelled:
            rows = reject(
                rows, equals(rows["split"], "train") & to_numpy(rows["label"].is_null()), "no label"
            )
        summary = [
            f"Of {len(blank):,} unlabelled rows, {(~sure).sum():,} are less sure than {self.threshold:g}, "
            f"and {(sure & ~chosen).sum():,} would have outweighed the other classes."
        ]
        if missed := [label for label, count in zip(pool.labels, counts, strict=True) if not count]:
            summary.append(
                f"No row is confidently of: {some(missed)}. Label more of them, or lower --threshold."
            )
        return Selection(
            rows, [f"{chosen.sum():,} rows are model-labelled, by {model}."], summary, pool.models
        )

    def _odds(self, pool: Pool) -> tuple[Array, str]:
        from synth.curate.selection.graph import propagated

        if self.method == "propagation":
            return propagated(pool), "propagation"
        probe = current().on_main(lambda: taught(pool))
        return probe.probabilities(pool.vectors), name_of_probe(probe)

    def _sure(self, odds: Array) -> Array:
        return np.asarray((odds.max(1) >= self.threshold) & odds.any(1))

    def chosen(self, odds: Array) -> Array:
        """Which rows get their likeliest class."""
        classes, sure = odds.argmax(1), self._sure(odds)
        if not sure.any() or not (self.balance or self.per_class):
            return sure
        counts = np.unique(classes[sure], return_counts=True)[1]
        room = self.per_class or np.quantile(counts, 0.5, method="lower")
        return np.asarray(sure & (rank_within(classes, np.argsort(-odds.max(1), kind="stable")) < room))
