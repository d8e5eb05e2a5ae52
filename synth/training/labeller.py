"""A probe fitted on a dataset's real rows, stored with a generator and run on new samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from synth.data.columns import Array, codes, equals, to_numpy
from synth.data.dataset import Dataset
from synth.engine.generator import Prepared
from synth.models.embedding import usual_side
from synth.models.pins import pin, pinned
from synth.models.pretrained import Pretrained
from synth.models.vectors import embedded


def fit_probe(prepared: Prepared, real: Dataset, kind: str, embedder_name: str | None, device: str) -> bool:
    """Store a probe fitted on the real training rows of this kind, if they have two classes or more."""
    from synth.models.embedder import Embedder
    from synth.training.probe import Probe

    rows = real.table
    usable = equals(rows["split"], "train") & equals(rows["origin"], "real") & equals(rows["media"], kind)
    rows = rows.filter(usable & to_numpy(rows["label"].is_valid()))
    classes, labels = codes(rows["label"])
    if len(labels) < 2:
        return False
    classes, labels = np.argsort(np.argsort(labels))[classes], sorted(labels)
    side = usual_side([rows], embedder_name)
    embedder = Embedder(kind, embedder_name, device, side)
    # Every class counts alike, or the probe would doubt the rare classes, which most need samples.
    weights = (len(rows) / len(labels) / np.bincount(classes))[classes]
    probe = Probe.fit(embedder.embed(real, rows), classes, len(labels), weights)
    pin(prepared, "embedder", embedder.pretrained)
    fitted = {"weights": probe.weights.tolist(), "bias": probe.bias.tolist()}
    prepared.values["probe"] = {"kind": kind, "labels": labels, "side": side} | fitted
    return True


class Labeller:
    def __init__(self, prepared: Prepared, device: str) -> None:
        from synth.models.encoders import encoder_for
        from synth.training.probe import Probe

        stored = prepared.values["probe"]
        self.labels: list[str] = stored["labels"]
        self._probe = Probe(np.array(stored["weights"]), np.array(stored["bias"]))
        pretrained = pinned(prepared.values["embedder"], Pretrained)
        self.encoder = encoder_for(stored["kind"], pretrained, device, stored["side"])

    def logits(self, items: Sequence[Any]) -> Array:
        return self._probe.logits(embedded(self.encoder, items))
