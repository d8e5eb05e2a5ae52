"""Comparing new texts with a dataset's real ones, by their embeddings."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from synth.data.columns import Array, rank_within
from synth.data.dataset import Dataset
from synth.data.parts import PLACE
from synth.engine.draws import random_keys
from synth.models.embedder import Embedder
from synth.models.vectors import unit
from synth.training.probe import Probe, out_of_fold

MOST_OF_A_CLASS, FOLDS = 500, 5
CONFIDENT, REACHED_BY = 0.9, 0.25
"""The usual least confidence, and the least share of unseen real rows that must reach a threshold."""


class Judge:
    """Has a linear probe, fitted on the real training rows, if those have two classes or more."""

    def __init__(self, embedder: Embedder, source: Dataset) -> None:
        self._embedder, self._source = embedder, source

    def embed(self, texts: Sequence[str]) -> Array:
        """One at a time, so that a text's vector does not depend on the others."""
        return np.concatenate([self._embedder.encoder([text]) for text in texts])

    @cached_property
    def _real(self) -> tuple[Array, Array, list[str]]:
        """Embeddings, their class numbers, and the labels."""
        rows = self._source.training_rows
        rows = rows.subset(rows.equals("origin", "real") & ~rows.is_null("label") & ~rows.is_null("text"))
        if not len(rows):
            return np.zeros((0, 0)), np.zeros(0, int), []
        (classes, labels), order = rows.codes("label"), np.argsort(random_keys(rows, "probe"))
        chosen = rank_within(classes, order) < MOST_OF_A_CLASS
        table = rows.subset(chosen).load(["media", "text", *PLACE])
        return self._embedder.embed(self._source, table), classes[chosen], labels

    @cached_property
    def _probe(self) -> Probe:
        vectors, classes, labels = self._real
        weights = (len(classes) / len(labels) / np.bincount(classes))[classes]
        return Probe.fit(vectors, classes, len(labels), weights)

    def opinion(self, vector: Array, label: str | None) -> dict[str, Any]:
        """The probe's label, and the odds that it gives this label against the best other, if it can."""
        labels = self._real[2]
        if len(labels) < 2 or label not in labels:
            return {}
        logits = self._probe.logits(vector)
        confidence = _confidence(logits, labels.index(label))
        return {"probe_label": labels[logits.argmax()], "label_confidence": confidence}

    @cached_property
    def usual_threshold(self) -> float:
        """Where the probe is seldom sure of real rows, it would otherwise reject every new one."""
        vectors, classes, _ = self._real
        folds = np.argsort(np.argsort(classes, kind="stable")) % FOLDS
        confidences = [*map(_confidence, out_of_fold(vectors, classes, folds), classes)]
        return float(np.clip(np.quantile(confidences, 1 - REACHED_BY), 0.5, CONFIDENT))

    @cached_property
    def _classes(self) -> dict[str, tuple[Array, float]]:
        """Each class's direction, and the median cosine of one of its rows to the mean of the others."""
        vectors, classes, labels = self._real
        found = {}
        for number, label in enumerate(labels):
            if len(own := unit(vectors[classes == number])) > 1:
                usual = float(np.median(np.vecdot(own, unit(own.sum(0) - own))))
                found[label] = unit(own.sum(0, keepdims=True))[0], usual
        return found

    def class_similarity(self, vector: Array, label: str | None) -> float | None:
        """The cosine to the class's mean, as a share of what its real rows have."""
        direction, usual = self._classes.get(label or "", (vector, 0))
        return float(unit(vector[None])[0] @ direction / usual) if usual > 0 else None


def _confidence(logits: Array, own: int) -> float:
    return float(expit(logits[own] - np.delete(logits, own).max()))
