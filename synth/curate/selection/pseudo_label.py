"""Pseudo-labelling: give rows a model's label where it is confident."""

from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from synth.curate.overlay import overlay
from synth.curate.selection.columns import CONFIDENCE
from synth.curate.selection.pool import Pool, PoolStage, row_blocks
from synth.curate.selection.probing import description, fit_probe, name_of_probe, partly_labelled
from synth.data.columns import Array, rank_within
from synth.engine.options import Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some
from synth.measure.held_out import LABELLED_BY


class PseudoLabel(PoolStage, Selector):
    """Label the unlabelled training rows that a model is confident about. These rows are never held out."""

    name = "pseudo-label"
    libraries = ("scikit-learn",)
    in_every_process = True

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """A dataset with both labelled and unlabelled rows. Earlier pseudo-labels are recomputed."""
    method: Literal["propagation", "probe"] = "propagation"
    """propagation: spread labels along a nearest-neighbour graph. probe: fit a linear classifier on the
    labelled rows."""
    threshold: float = Field(0.8, ge=0, le=1)
    """The minimum confidence for a row to get a label."""
    balance: bool = True
    """Give no class more new labels than the median class gets, taking the most confident."""
    per_class: PositiveInt | None = None
    """The maximum number of new labels per class. It replaces the limit that --balance sets."""
    drop_unlabelled: bool = False
    """Drop the training rows that still have no label, as `synth validate` needs."""

    def select(self) -> Selection:
        positions, training = partly_labelled(self.source, "to label")
        if len(labels := {*training.unique("label")} - {None}) < 2:
            raise SynthError(
                f"{self.source.name} needs labelled training rows of two classes or more, and has "
                f"{some(labels)}. `synth query` chooses the first rows to label."
            )
        pool = self.pool(self.source, training, current().device(self.device))
        blank = np.flatnonzero(pool.classes < 0)
        classes, confidence, model = self.predict(pool, blank)
        chosen, sure = self.chosen(classes, confidence), self._sure(confidence)
        counts = np.bincount(classes[chosen], minlength=len(pool.labels))
        model = description(pool, model)
        columns = {
            "label": pa.array(pool.labels).take(pa.array(classes, mask=~chosen)),
            LABELLED_BY: pa.array([model]).take(pa.array(np.zeros_like(classes), mask=~chosen)),
            CONFIDENCE: confidence.astype(float),
        }
        rows = overlay(self.source.rows, positions[blank], columns, keep_others=True)
        if self.drop_unlabelled:
            rows = rows.reject(rows.equals("split", "train") & rows.is_null("label"), "no label")
        summary = [
            f"Of {len(blank):,} unlabelled rows, {(~sure).sum():,} stay unlabelled because their "
            f"confidence is below {self.threshold:g}, and {(sure & ~chosen).sum():,} because their class "
            "reached its limit."
        ]
        if missed := [label for label, count in zip(pool.labels, counts, strict=True) if not count]:
            summary.append(
                f"These classes got no new labels: {some(missed)}. Label more of their rows, or lower "
                "--threshold."
            )
        return Selection(
            rows, [f"{chosen.sum():,} rows are model-labelled, by {model}."], summary, pool.models
        )

    def predict(self, pool: Pool, rows: Array) -> tuple[Array, Array, str]:
        """The likeliest class of each of these rows, its probability, and the model's name."""
        from synth.curate.selection.graph import propagate_labels

        if self.method == "propagation":
            classes, confidence = propagate_labels(pool)
            return classes[rows], confidence[rows], "propagation"
        probe = current().on_main(lambda: fit_probe(pool))
        blocks = (probe.probabilities(pool.vectors[block]) for block in row_blocks(rows, len(pool.labels)))
        found = [(block.argmax(1), block.max(1)) for block in blocks]
        classes, confidence = map(np.concatenate, zip(*found, strict=True))
        return classes, confidence, name_of_probe(probe)

    def _sure(self, confidence: Array) -> Array:
        return np.asarray((confidence >= self.threshold) & (confidence > 0))

    def chosen(self, classes: Array, confidence: Array) -> Array:
        """Which rows get their likeliest class."""
        sure = self._sure(confidence)
        if not sure.any() or not (self.balance or self.per_class):
            return sure
        counts = np.unique(classes[sure], return_counts=True)[1]
        room = self.per_class or np.quantile(counts, 0.5, method="lower")
        return np.asarray(sure & (rank_within(classes, np.argsort(-confidence, kind="stable")) < room))
