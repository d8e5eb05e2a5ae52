"""A report's galleries of matching samples, and its histogram of similarities."""

from collections.abc import Iterable

import numpy as np

from synth.data.columns import Array
from synth.data.dataset import Sample
from synth.measure.exhibits import exhibit
from synth.report.schema import Chart, Gallery, Series

SHOWN, BINS = 12, 20
LEAST_SPREAD = 1e-5
"""Similarities that differ by less, as those of exact copies do, cannot be cut into bins in float32."""


def gallery(title: str, pairs: Iterable[tuple[Sample, Sample, float]], role: str) -> list[Gallery]:
    """Each sample beside its match, which `role` describes. With no pairs there is no gallery."""
    exhibits = []
    for sample, match, similarity in pairs:
        for shown, caption in ((sample, f"similarity {similarity:.3f}"), (match, role)):
            label = shown["label"] if shown.row.get("file") else None
            exhibits.append(exhibit(shown, ", ".join(filter(None, [label, caption]))))
    return [Gallery(title=title, exhibits=exhibits, paired=True)] if exhibits else []


def histogram(title: str, similarity: Array) -> list[Chart]:
    if not len(similarity) or np.ptp(similarity) < LEAST_SPREAD:
        return []
    counts, edges = np.histogram(similarity, BINS)
    series = Series(name="rows", x=((edges[1:] + edges[:-1]) / 2).tolist(), y=counts.tolist())
    return [Chart(title=title, kind="lines", series=[series], x_label="similarity", y_label="rows")]
