"""Learning from the labels that people gave, in a set where some rows have none."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.selection.pool import Pool
from synth.data.columns import Array, equals, with_columns
from synth.data.dataset import Dataset
from synth.data.digest import sha256
from synth.errors import SynthError
from synth.measure.held_out import person_labelled

if TYPE_CHECKING:
    from synth.training.probe import Probe

PENALTY = 30 / 384
"""For each dimension."""


def teaching_rows(dataset: Dataset, purpose: str) -> tuple[Array, pa.Table]:
    """The training rows' positions, and those rows without the labels that a model gave."""
    positions = np.flatnonzero(equals(dataset.table["split"], "train"))
    rows = dataset.table.take(positions)
    known = person_labelled(rows)
    if known.all():
        raise SynthError(
            f"{dataset.name} has no unlabelled training rows {purpose}. "
            "Add some with `synth mix --real LABELLED UNLABELLED`."
        )
    return positions, with_columns(rows, {"label": pc.if_else(pa.array(known), rows["label"], None)})


def taught(pool: Pool, weights: Array | None = None) -> "Probe":
    """A probe on the labelled rows, which `weights` has a value for."""
    from threadpoolctl import threadpool_limits

    from synth.training.probe import Probe

    known, width = pool.classes >= 0, pool.vectors.shape[1]
    with threadpool_limits(1, "blas"):  # the same probe on any number of cores
        return Probe.fit(pool.vectors[known], pool.classes[known], len(pool.labels), weights, PENALTY * width)


def name_of_probe(probe: "Probe") -> str:
    return f"probe {sha256(probe.weights.tobytes())[:12]}"


def description(pool: Pool, model: str | None) -> str:
    """What a choice or a label came from, such as `probe 1f0c... of 200 labels on NAME@REVISION`."""
    embedder = "@".join(pool.embedder[key] for key in ("name", "revision") if key in pool.embedder)
    side = f" at {pool.embedder['image_size']} pixels" if "image_size" in pool.embedder else ""
    learner = f"{model} of {(pool.classes >= 0).sum():,} labels on " if model else ""
    return f"{learner}{embedder}{side}"
