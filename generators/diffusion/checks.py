"""Checks on generated images: a linear probe on their labels, and a search for copies of real ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy.special import expit

from synth.curate.duplicates.copy_rule import CopyRule
from synth.data.columns import Array, equals, to_numpy
from synth.data.dataset import Dataset
from synth.engine.generator import Batch, Rendered
from synth.training.labeller import Labeller

MIN_SKETCH_COSINE = 0.6
"""Pictures whose sketches are further apart are not worth comparing."""


def probe_predictions(
    labeller: Labeller, images: Sequence[Array], labels: Sequence[str | None]
) -> list[dict[str, Any]]:
    """The probe's label, and the odds that it gives each image's own label against the best other."""
    found = []
    for logits, label in zip(labeller.logits(images), labels, strict=True):
        best = labeller.labels[logits.argmax()]
        prediction: dict[str, Any] = {"probe_label": best}
        if label is None:
            prediction |= {"label": best, "labelled_by": "probe"}
        if (label or best) in labeller.labels:
            own = labeller.labels.index(label or best)
            prediction["label_confidence"] = float(expit(logits[own] - np.delete(logits, own).max()))
        found.append(prediction)
    return found


class CopyCheck:
    """Rejects samples that copy a real image. Their pixels stay, so that a page can show the pair."""

    def __init__(
        self, rule: CopyRule, source: Dataset | None, real: Dataset | None, workers: int | None
    ) -> None:
        from synth.curate.duplicates.originals import COLUMNS, Originals

        parts = [] if source is None else [(source, source.rows)]
        parts += [] if real is None else [(real, real.rows.subset(real.rows.equals("origin", "real")))]
        images = [
            (dataset, rows.subset(rows.equals("media", "image")).load(COLUMNS)) for dataset, rows in parts
        ]
        self._rule, self._originals = rule, Originals(images, workers)
        self._held_out = ~equals(self._originals.rows["split"], "train")

    def __call__(self, results: list[Rendered], batch: Batch) -> list[Rendered]:
        from synth.curate.duplicates import pictures
        from synth.search.pairs import Pairs

        originals, ids, results = self._originals, self._originals.rows["id"], [*results]
        files = {
            i: result.media.data for i, result in enumerate(results) if result.media and not result.rejected
        }
        if not files or not len(ids):
            return results
        places, samples = [*files], [*map(pictures.decode, files.values())]
        pairs = originals.candidates(samples, batch.device).at_least(MIN_SKETCH_COSINE)
        parents = np.full(len(samples), -1)
        if batch.source is not None:
            parents = to_numpy(pc.index_in(batch.parents()["id"].take(places), ids)).astype(np.int64)
            pairs = Pairs.joined([pairs, Pairs(np.arange(len(samples)), parents, np.ones(len(samples)))])
        own = pairs.earlier == parents[pairs.later]
        copies, reasons = self._rule(
            pairs, originals.compare(samples, pairs), own, self._held_out[pairs.earlier]
        )
        for sample, row, similarity, reason in zip(
            copies.later, copies.earlier, copies.similarity, reasons, strict=True
        ):
            result, match = (
                results[places[sample]],
                {"duplicate_of": ids[row].as_py(), "similarity": float(similarity)},
            )
            results[places[sample]] = replace(result, columns=result.columns | match, rejected=reason)
        return results
