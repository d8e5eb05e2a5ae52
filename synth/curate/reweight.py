"""Importance weighting: make the rows that a filter kept resemble the rows that it was given."""

import shlex
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PositiveFloat, model_validator

from synth.data.columns import Array, codes, to_numpy
from synth.data.dataset import Dataset
from synth.data.record import Model
from synth.data.storage import Location
from synth.engine.options import COMMAS, Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError
from synth.measure.weights import capped, effective_size
from synth.measure.words import Words
from synth.models.embedding import Embedding, Part, kind_of, models_in
from synth.report.schema import Report

Feature = Literal["embedding", "words", "label"]
FACTOR = "weight_factor"
LOOKED_PAST = ("filter", "review", "reweight")
FEWEST_KEPT, MOST_WORDS = 20, 5000


class Reweight(Embedding, Selector):
    """Weight the training rows that a filter kept by P(unfiltered) / P(filtered), to undo its bias."""

    name = "reweight"
    small_side = None  # what the embedding cannot tell apart, the weights cannot balance

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The filtered rows."""
    before: Input | None = None
    """The unfiltered rows. By default, the dataset that was filtered, found in the input's lineage."""
    by: Annotated[list[Feature], COMMAS] = []
    """The features to match: embedding, words or label. By default, embeddings for images and audio, and
    words for texts and captions."""
    cap: float = Field(10, ge=1)
    """The largest factor by which a row's weight may grow."""
    penalty: PositiveFloat = 50
    """The L2 penalty of the linear probe that estimates the weights. A higher one gives more even weights,
    which correct less of the bias."""

    @model_validator(mode="after")
    def _has_a_before(self) -> Self:
        if self.before is None and isinstance(self.source, Dataset):
            self.before = _unfiltered(self.source)
        return self

    def advice(self, out: Location) -> list[str]:
        assert self.before is not None
        record, stands_alone = self.before.record, self.before.home == self.before.path
        known = stands_alone or record.kind == "ingest"
        path = self.before.name if stands_alone else record.options.get("from")
        before = shlex.quote(str(path)) if known else "UNFILTERED"
        return [f"synth audit {before} {shlex.quote(str(out))}"]

    def select(self) -> Selection:
        from synth.training.density_ratio import log_ratios

        assert self.before is not None
        rows, which = self.source.rows, _weighted_training(self.source)
        sides = rows.subset(which), self.before.rows.subset(_weighted_training(self.before))
        kept, before = (self.rows_to_embed(side, "text", "label", "weight") for side in sides)
        places = pc.index_in(kept["id"], before["id"])
        # A kept row is judged as it was, so the probe does not learn from a rewritten caption.
        parts = [(self.before, before), *[(self.source, kept)] * bool(places.null_count)]
        places = len(before) + np.arange(len(kept)) if places.null_count else to_numpy(places)
        weights, total = to_numpy(rows["weight"]).copy(), sum(len(part) for _, part in parts)
        old = to_numpy(kept["weight"])
        target = np.r_[to_numpy(before["weight"]), np.zeros(total - len(before))]
        source = np.bincount(places, old, total)

        blocks, models = self._features(parts, source > 0)
        logits = log_ratios([*blocks.values()], target, source, self.penalty)[places]
        factors = capped(np.exp(logits - logits.max()), old, self.cap)
        column = np.ones(len(rows))
        weights[which], column[which] = old * factors, factors

        data: dict[str, Any] = {"by": [*blocks], "rows_before": len(before), "rows": len(kept)}
        data |= {"effective_size": effective_size(weights[which]), "capped": int((factors >= self.cap).sum())}
        data |= {"least_factor": float(factors.min()), "greatest_factor": float(factors.max())}
        summary = [
            f"Weighted {len(kept):,} training rows to resemble {len(before):,}, by {' and '.join(blocks)}: "
            f"from {factors.min():.2f} to {factors.max():.2f} times, with {data['capped']:,} at the cap. "
            f"Their effective sample size is {data['effective_size']:,.0f}."
        ]
        if len(kept) > len(before):
            summary.append("The input has more rows than --before, which should be the unfiltered set.")
        rows = rows.with_columns({"weight": weights, FACTOR: column})
        return Selection(rows, models=models, report=Report(title="Reweight", data=data, notes=summary))

    def _features(self, parts: list[Part], kept: Array) -> tuple[dict[str, Any], list[Model]]:
        from scipy.sparse import csr_array

        def column(name: str) -> pa.ChunkedArray:
            return pa.chunked_array([chunk for _, rows in parts for chunk in rows[name].chunks], pa.string())

        by, blocks, models = self.by or self._usual(parts), dict[str, Any](), []
        if "embedding" in by:
            vectors, model = self.embed(parts, current().device(self.device))
            blocks["embedding"] = np.concatenate(vectors) if vectors[1:] else vectors[0]
            models = models_in(model)
        if "words" in by:
            fewest = int(np.clip(kept.sum() // 20, 3, FEWEST_KEPT))
            blocks["words"] = _common(Words.of(column("text")).presence(), kept, fewest)
        if "label" in by and column("label").null_count < len(kept):
            classes, ones = codes(column("label"))[0], np.ones(len(kept), np.float32)
            blocks["label"] = _common(csr_array((ones, classes, np.arange(len(kept) + 1))), kept, 1)
        blocks = {name: block for name, block in blocks.items() if block.shape[1]}
        if lacking := [name for name in by if name not in blocks and (self.by or not blocks)]:
            raise SynthError(
                f"The kept rows have too few {lacking[0].rstrip('s')}s in common to weight them by. See --by."
            )
        return blocks, models

    def _usual(self, parts: list[Part]) -> list[Feature]:
        if kind_of([rows for _, rows in parts]) == "text":
            return ["embedding"] if self.embedder or self.embeddings else ["words"]
        return ["embedding"] if any(rows["text"].null_count for _, rows in parts) else ["embedding", "words"]


def _common(presence: Any, kept: Array, fewest: int) -> Any:
    """Columns that enough kept rows have. What a filter wiped out, no weight can bring back."""
    counts = kept.astype(np.float64) @ presence
    commonest = np.argsort(-counts, kind="stable")[:MOST_WORDS]
    return presence[:, commonest[counts[commonest] >= fewest]]


def _weighted_training(dataset: Dataset) -> Array:
    """A mask of the training rows that have any weight."""
    which = dataset.rows.equals("split", "train") & (to_numpy(dataset.rows["weight"]) > 0)
    if not which.any():
        raise SynthError(f"{dataset.name} has no training rows with any weight.")
    return np.asarray(which)


def _unfiltered(dataset: Dataset) -> Dataset:
    """The input of the last selector, and of any filters straight before it. Not of a dedup before those."""
    found = dataset
    while found.record.kind == "selector" and (found is dataset or found.record.stage in LOOKED_PAST):
        if "from" not in found.record.options:
            break
        found = found.ancestor(found.record.options["from"]["dataset"])
    if found is dataset:
        raise SynthError(f"{dataset.name} is not a filter's output. Name the unfiltered rows with --before.")
    return found
