"""The rows on their way through a filter's steps, and what each step removed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from synth.data.columns import Array, reject, with_columns
from synth.data.record import Model
from synth.models.pretrained import Pretrained
from synth.report.schema import Report, Table


@dataclass
class Funnel:
    rows: pa.Table
    left: Array
    """Which rows are being filtered and have passed every step so far."""
    steps: list[dict[str, Any]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    lasting: list[str] = field(default_factory=list)
    """Notes that hold for later datasets too."""
    models: list[Model] = field(default_factory=list)

    def pinned(self, name: str) -> Pretrained:
        """Find a model, and note its revision for the record."""
        pretrained = Pretrained.find(name)
        self.models.append(pretrained.model)
        return pretrained

    def record(self, column: str, positions: Array, values: Array) -> None:
        """Store what was measured. Rows that were not measured get null."""
        full = np.full(len(self.rows), np.nan)
        full[positions] = values
        self.rows = with_columns(self.rows, {column: pa.array(full, from_pandas=True)})

    def drop(self, step: str, reasons: dict[str, Array]) -> None:
        """One step, and the positions that it drops for each reason."""
        before = int(self.left.sum())
        for reason, positions in reasons.items():
            which = np.zeros(len(self.rows), bool)
            which[positions] = self.left[positions]
            self.rows, self.left = reject(self.rows, which, reason), self.left & ~which
        after = int(self.left.sum())
        self.steps.append({"step": step, "rows": before, "removed": before - after, "left": after})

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
            headings=["step", "removed", "of those it saw", "left", "of all"],
            rows=[["start", "", "", f"{total:,}", "100.0%"], *lines],
        )
        return Report(title="Filter", data={"funnel": self.steps} | self.facts, tables=[table])
