"""The winner as a dataset's rows, and as the settings that a loader and an export read."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from synth.curate.overlay import overlay
from synth.curate.selection.columns import CONFIDENCE
from synth.data.columns import Array
from synth.data.rows import Rows
from synth.loading.tuned import Tuned, resized
from synth.measure.held_out import LABELLED_BY

from .candidates import Candidate
from .scoring import Scorer

LEAST_SHARE = 1e-4


def winning_rows(scorer: Scorer, winner: Candidate) -> Rows:
    """Every input row. Training rows that the winner does without are rejected."""
    pool, fold = scorer.pool, scorer.everything
    rows, chosen = pool.stored_rows, scorer.rows(winner, fold)
    generated = np.concatenate([chosen[:0], *(own for _, own in pool.generated)])
    unused = pool.rows.equals("split", "train")
    unused[chosen] = False
    for positions, reason in (
        (generated, "not chosen by the search"),
        (np.flatnonzero(unused), "no label from a person, or no weight"),
    ):
        rows = rows.reject(np.isin(np.arange(len(rows)), pool.kept[positions[unused[positions]]]), reason)
    if not (winner.softness or winner.pseudo):
        return rows
    assert scorer.teacher
    opinions, names = scorer.opinions(fold), pa.array(scorer.experiment.labels)
    labelled = np.intersect1d(chosen, pool.unlabelled)
    taught = chosen[opinions.seen[chosen]] if winner.softness else labelled
    examples = scorer.examples(winner, fold)
    soft = _soft_columns(examples.classes[taught], examples.shares[taught], names)
    columns = {
        "label": names.take(opinions.classes[labelled, 0]),
        LABELLED_BY: pa.repeat(scorer.teacher.name, len(labelled)),
        CONFIDENCE: opinions.shares(1)[labelled, 0].astype(float),
    }
    rows = overlay(rows, pool.kept[taught], soft, keep_others=True)
    return overlay(rows, pool.kept[labelled], columns, keep_others=True) if len(labelled) else rows


def _soft_columns(classes: Array, shares: Array, names: pa.Array) -> dict[str, pa.Array]:
    """A class that both the label and the teacher name is listed once."""
    owners = np.repeat(np.arange(len(classes)), classes.shape[1])
    targets = sparse.csr_array((shares.ravel().astype(float), (owners, classes.ravel())))
    targets.data[targets.data < LEAST_SHARE] = 0
    targets.eliminate_zeros()
    weights = targets.data / np.repeat(targets.sum(1), np.diff(targets.indptr))
    lists = {"soft_labels": names.take(targets.indices), "soft_weights": pa.array(weights)}
    return {name: pa.ListArray.from_arrays(targets.indptr.astype(np.int32), v) for name, v in lists.items()}


def settings_of(winner: Candidate, steps: int, side: int | None) -> dict[str, Any]:
    """`side` is that of the images that a loader gives by default."""
    transforms = resized(winner.policy.transforms, (side, side)) if side else winner.policy.transforms
    sampler = winner.sampler(steps) if winner.taken else None
    return Tuned(transforms=transforms, sampler=sampler, size=side).model_dump()
