"""The rows on their way through a filter's steps, and what each step removed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from synth.data.columns import Array
from synth.data.record import Model
from synth.data.rows import BATCH_BYTES, BATCH_ROWS, Names, Rows
from synth.models.pretrained import Pretrained
from synth.report.schema import Report, Table

LARGE_BATCH_ROWS = 4 * BATCH_ROWS
"""Much of the work on texts is done once for each distinct word or text of a batch."""


@dataclass
class Funnel:
    rows: Rows
    left: Array
    """Which rows are being filtered and have passed every step so far."""
    steps: list[dict[str, Any]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    lasting_notes: list[str] = field(default_factory=list)
    """Notes that hold for later datasets too."""
    models: list[Model] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._reasons: list[str] = []
        self._reason_numbers = np.full(len(self.rows), -1, np.int8)

    def batches(self, which: Array, names: Names) -> Iterator[pa.Table]:
        """These columns of the rows where the mask is true."""
        size = int(np.clip(BATCH_BYTES // max(self.rows.row_bytes, 1), 1, LARGE_BATCH_ROWS))
        for start in range(0, len(which), size):
            if len(positions := np.flatnonzero(which[start : start + size])):
                yield self.rows.take(start + positions, names)

    def pinned(self, name: str) -> Pretrained:
        """Find a model, and note its revision for the record."""
        pretrained = Pretrained.find(name)
        self.models.append(pretrained.model)
        return pretrained

    def record(self, column: str, which: Array, values: Array) -> None:
        """Store what was measured of the rows that a mask or positions pick. The others get null."""
        full = np.full(len(self.rows), np.nan)
        full[which] = values
        self.rows = self.rows.with_columns({column: pa.array(full, from_pandas=True)})

    def drop(self, step: str, reasons: dict[str, Array]) -> None:
        """Add a step, which drops for each reason the rows that a mask or positions pick."""
        before = int(self.left.sum())
        for reason, which in reasons.items():
            dropped = np.zeros(len(self.rows), bool)
            dropped[which] = self.left[which]
            self._reason_numbers[dropped], self.left = len(self._reasons), self.left & ~dropped
            self._reasons.append(reason)
        after = int(self.left.sum())
        self.steps.append({"step": step, "rows": before, "removed": before - after, "left": after})

    def result(self) -> Rows:
        """All the rows, each dropped one with its reason."""
        numbers = pa.array(self._reason_numbers, mask=self._reason_numbers < 0)
        reasons = pa.DictionaryArray.from_arrays(numbers, pa.array(self._reasons, pa.string()))
        return self.rows.with_columns({"rejected": reasons})

    def report(self) -> Report:
        total = self.steps[0]["rows"]
        lines = [
            [
                step["step"],
                f"{step['removed']:,}",
                f"{step['removed'] / (step['rows'] or 1):.1%}",
                f"{step['left']:,}",
                f"{step['left'] / total:.1%}",
            ]
            for step in self.steps
        ]
        table = Table(
            title="Funnel",
            headings=["step", "removed", "share removed", "left", "share left"],
            rows=[["start", "", "", f"{total:,}", "100.0%"], *lines],
        )
        return Report(title="Filter", data={"funnel": self.steps} | self.facts, tables=[table])
