"""Keeping or weighting generated rows by how real they look."""

from typing import Annotated, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from synth.data.columns import Array, to_numpy
from synth.data.labels import with_one_spelling
from synth.data.numbering import own_group_keys
from synth.data.rows import Rows
from synth.engine.draws import random_keys
from synth.engine.options import Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some
from synth.measure.held_out import as_generated
from synth.measure.slices import slices
from synth.measure.weights import effective_size
from synth.models.embedding import QUICK_SIDE, Embedding

NEIGHBOURS, RADIUS_AT, CHOICES, MOST_REAL = 3, 5, 16, 10_000
DEFAULT_KEEP, LEAST_WEIGHT = 0.5, 0.2


class Realism(Embedding, Selector):
    """Keep or weight each class's generated rows by how real they look, without losing coverage."""

    name = "realism"
    small_side = QUICK_SIDE

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The generated rows to score. Any real rows among them are kept unchanged."""
    real: Input
    """The dataset whose real training rows are the reference. Its held-out rows are not used."""
    keep: float | None = Field(None, gt=0, le=1)
    """The share of each class to keep. By default 0.5, or 1 with --reweight."""
    reweight: bool = False
    """Multiply each kept row's weight by 0.2 (least realistic in its class) up to 1.8 (most realistic)."""

    @model_validator(mode="after")
    def _has_a_share(self) -> Self:
        self.keep = self.keep or (1.0 if self.reweight else DEFAULT_KEEP)
        return self

    def select(self) -> Selection:
        rows, notes = as_generated(self.source)
        judged = np.flatnonzero(~rows.equals("origin", "real"))
        if not len(judged):
            raise SynthError(f"{self.source.name} has no generated rows to judge.")
        sides, remarks = with_one_spelling([rows.subset(judged), self._reference()])
        tables = [self.rows_to_embed(side, "label") for side in sides]
        notes += remarks
        (ours, theirs), embedder = self.embed(
            [*zip((self.source, self.real), tables, strict=True)], current().device(self.device)
        )
        groups = [side.compute(own_group_keys, "group", "id").view(np.int64) for side in sides]
        references = slices(tables[1], "label")
        if tables[1]["label"].null_count == len(theirs):
            references = dict.fromkeys(slices(tables[0], "label"), np.arange(len(theirs)))
        scores, dropped = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
        weights, unjudged, spared = to_numpy(rows["weight"]).copy(), [], 0
        for label, members in slices(tables[0], "label").items():
            if len(real := references.get(label, judged[:0])) < 2:
                unjudged.append(label)
                continue
            score, order, needed = self._rank(
                ours[members], theirs[real], groups[0][members], groups[1][real]
            )
            wanted = max(round(len(members) * (self.keep or 1)), 1)
            kept, gone = np.split(judged[members[order]], [max(wanted, needed)])
            scores[judged[members]], dropped[gone], spared = score, True, spared + len(kept) - wanted
            if self.reweight and (total := weights[kept].sum()):
                weights[kept] *= np.linspace(2 - LEAST_WEIGHT, LEAST_WEIGHT, len(kept))
                weights[kept] *= total / weights[kept].sum()
        if np.isnan(scores).all():
            raise SynthError(
                f"{self.real.name} has fewer than two real training rows in each of these classes: "
                f"{some(unjudged)}."
            )
        notes.append(f"Kept {len(judged) - dropped.sum():,} of {len(judged):,} generated rows by realism.")
        if spared:
            notes.append(
                f"That is {spared:,} more than asked for: without them, some real rows would have no "
                "generated row nearby."
            )
        if unjudged:
            notes.append(
                "These classes have too few real rows to compare with, so all their rows were kept: "
                f"{some(unjudged)}."
            )
        if self.reweight:
            left = weights[judged[~dropped[judged]]]
            notes.append(f"With the new weights, their effective sample size is {effective_size(left):,.0f}.")
        notes.append(f"Realism was judged by {embedder['name']} {embedder.get('revision', '')}".strip() + ".")
        rows = rows.with_columns({"realism": pa.array(scores, from_pandas=True), "weight": weights})
        return Selection(rows.reject(dropped, "looks less real than the rest of its class"), notes)

    def _reference(self) -> Rows:
        rows = self.real.training_rows
        rows = rows.subset(rows.equals("origin", "real"))
        if not len(rows):
            raise SynthError(f"{self.real.name} has no real training rows to compare with.")
        return rows.subset(np.argsort(random_keys(rows, f"realism/{self.seed}"))[:MOST_REAL])

    def _rank(
        self, ours: Array, real: Array, our_groups: Array, real_groups: Array
    ) -> tuple[Array, Array, int]:
        """A class's scores, its rows from best to worst, and how many of the first its coverage needs.

        A row is not compared with its own group: a near copy of its parent would win, and add nothing.
        """
        from synth.search.neighbours import nearest

        device = current().device(self.device)
        if len(np.unique(real_groups)) < 2:
            our_groups, real_groups = np.full(len(ours), -1), np.arange(len(real))
        usual = np.median(_mean(nearest(real, real, NEIGHBOURS, device, (real_groups, real_groups))[0]))
        distance = _mean(nearest(ours, real, NEIGHBOURS, device, (our_groups, real_groups))[0])
        score = (usual + 1e-6) / (distance + 1e-6)

        radii = nearest(real, real, RADIUS_AT + 1, device)[0][:, -1:]
        distances, near = nearest(real, ours, CHOICES, device)
        covers, needed = distances < radii, np.zeros(len(ours), bool)
        for row in np.argsort(covers.sum(1), kind="stable"):
            choices = near[row, covers[row]]
            if len(choices) and not needed[choices].any():
                needed[choices[score[choices].argmax()]] = True
        closest = np.bincount(near[:, 0], minlength=len(ours)) > 0
        return score, np.lexsort((-score, ~closest, ~needed)), int(needed.sum())


def _mean(distances: Array) -> Array:
    return np.asarray(distances.mean(1, where=np.isfinite(distances)))
