"""Fitting a probe on the labels that people gave, in a set where some rows have none."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from synth.curate.overlay import overlay
from synth.curate.selection.pool import Pool
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.digest import sha256
from synth.data.rows import Rows
from synth.errors import SynthError
from synth.measure.held_out import model_labelled

if TYPE_CHECKING:
    from synth.training.probe import Probe

PENALTY = 30 / 384
"""For each dimension."""


def partly_labelled(dataset: Dataset, purpose: str) -> tuple[Array, Rows]:
    """The training rows' positions, and those rows without the labels that a model gave."""
    guessed = np.flatnonzero(model_labelled(dataset.training_rows))
    rows = overlay(dataset.training_rows, guessed, {"label": pa.nulls(len(guessed))}, keep_others=True)
    if not rows.is_null("label").any():
        raise SynthError(
            f"{dataset.name} has no unlabelled training rows {purpose}. "
            "Add some with `synth mix --real LABELLED UNLABELLED`."
        )
    return np.flatnonzero(dataset.rows.equals("split", "train")), rows


def fit_probe(pool: Pool, weights: Array | None = None) -> "Probe":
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
