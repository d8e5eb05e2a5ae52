"""Selectors: stages that turn rows into rows, and copy no media."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa

from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.parts import write_rows
from synth.data.record import Model, Record
from synth.data.rows import Rows
from synth.data.storage import write_whole
from synth.engine.executor import ranges
from synth.engine.measure import PAGE
from synth.engine.output import adopt, claimed, finish, hashed_parts, is_whole
from synth.engine.stage import Run, Stage
from synth.report.page import page
from synth.report.schema import Report

PART_ROWS, PART_BYTES = 1 << 18, 256 << 20


@dataclass
class Selection:
    rows: Rows | pa.Table
    """Every input row. One that is dropped has its reason in the column `rejected`."""
    notes: list[str] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)
    """Unlike the notes, it is not shown with later datasets."""
    models: list[Model] = field(default_factory=list)
    report: Report | None = None
    """Printed with the dataset, and saved beside it as a page."""


class Selector(Stage):
    in_every_process: ClassVar[bool] = False
    """Whether `select` runs in every process, to share out its work, and not in the main one alone."""

    @abstractmethod
    def select(self) -> Selection: ...

    def run(self, run: Run) -> Dataset:
        folder, job, inputs = run.folder, self.job(), self.inputs()

        def reuse(earlier: Record | None) -> bool:
            if not earlier or not earlier.fingerprint:
                return False
            if not all(is_whole(folder, *part, check_media=False) for part in earlier.parts.items()):
                return False
            adopt(folder, (member for dataset in inputs for member in dataset.lineage))
            return True

        def write(selection: Selection) -> None:
            drawn = [*dict.fromkeys(column for dataset in inputs for column in dataset.record.drawn)]
            record = self.new_record(
                "selector", drawn=drawn, notes=selection.notes, summary=selection.summary
            )
            record.models = selection.models
            record.write(folder)
            if report := selection.report:
                record.reports = {self.name: report.model_dump(mode="json", exclude={"galleries"})}
                write_whole(folder / PAGE, page(report).encode())
            rows = Rows.of(selection.rows)
            spans = ranges(len(rows), max(1, min(PART_ROWS, int(PART_BYTES // max(rows.row_bytes, 1)))))
            parts = {digest(job, span.start) if span.start else job: span for span in spans or [range(0)]}
            for part, span in parts.items():
                write_rows(folder, part, rows.subset(np.arange(span.start, span.stop)))
            finish(folder, record, hashed_parts(folder, parts), inputs, record.job)

        with claimed(run, job) as earlier:
            if not run.processes.on_main(lambda: reuse(earlier)):
                shared = self.select() if self.in_every_process else None
                run.processes.on_main(lambda: write(shared or self.select()))
        return Dataset(folder)
