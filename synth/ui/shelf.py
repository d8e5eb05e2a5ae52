"""One line about each of the workspace's datasets."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from synth.data.dataset import Dataset
from synth.errors import SynthError
from synth.report.overview import values_of
from synth.ui.workspace import Workspace


@dataclass(frozen=True)
class Summary:
    media: str = ""
    maker: str = ""
    origins: Counter[str] = field(default_factory=Counter)
    """Empty for a dataset that cannot be read."""


def summaries(workspace: Workspace) -> dict[str, Summary]:
    found = {}
    for name in workspace.datasets():
        try:
            path = workspace.scope.locate(name)
            found[name] = _summary(path, Dataset(path).fingerprint)
        except (SynthError, OSError, pa.ArrowException):
            found[name] = Summary()
    return found


@lru_cache(1024)
def _summary(path: Path, fingerprint: str) -> Summary:
    dataset = Dataset(path)
    record, rows = dataset.record, dataset.rows
    maker = record.recipe["name"] if record.recipe else record.stage
    return Summary(", ".join(values_of(rows, "media")), maker, Counter(values_of(rows, "origin")))
