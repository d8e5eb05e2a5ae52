"""A probe fitted on a dataset's real rows, stored with a generator and run on new samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from synth.data.columns import MEASURED, Array, codes
from synth.data.dataset import Dataset
from synth.data.parts import PLACE
from synth.engine.generator import Prepared
from synth.models.embedding import usual_side
from synth.models.pins import pin, pinned
from synth.models.pretrained import Pretrained
from synth.models.vectors import embedded


def fit_probe(prepared: Prepared, real: Dataset, kind: str, embedder_name: str | None, device: str) -> bool:
    """Store a probe fitted on the real training rows of this kind, if they have two classes or more.

    Args:
        prepared: Gets the probe, and the embedder's revision.
        real: The dataset to fit on.
        kind: The kind of media to use.
        embedder_name: By default, the usual model for that kind.
        device: Where to embed.
    """
    from synth.models.embedder import DEFAULTS, Embedder
    from synth.training.probe import Probe

    training = real.training_rows
    usable = training.equals("origin", "real") & training.equals("media", kind) & ~training.is_null("label")
    rows = training.subset(usable).load(["id", "label", "media", "text", *PLACE, *MEASURED])
    classes, labels = codes(rows["label"])
    if len(labels) < 2:
        return False
    classes, labels = np.argsort(np.argsort(labels))[classes], sorted(labels)
    side = usual_side([rows], embedder_name)
    # Named, so that it runs in floating point, as the stored probe's embedder does on any device.
    embedder = Embedder(kind, embedder_name or DEFAULTS[kind], device, side)
    # Every class counts alike, or the probe would doubt the rare classes, which most need samples.
    weights = (len(rows) / len(labels) / np.bincount(classes))[classes]
    probe = Probe.fit(embedder.embed(real, rows), classes, len(labels), weights)
    pin(prepared, "embedder", embedder.pretrained)
    fitted = {"weights": probe.weights.tolist(), "bias": probe.bias.tolist()}
    prepared.values["probe"] = {"kind": kind, "labels": labels, "side": side} | fitted
    return True


class Labeller:
    """Runs the probe that `fit_probe` stored in `prepared`, with its embedder on `device`."""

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
