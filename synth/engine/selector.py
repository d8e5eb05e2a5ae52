"""Selectors: stages that turn rows into rows, and copy no media."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import pyarrow as pa

from synth.data.dataset import Dataset
from synth.data.files import write_whole
from synth.data.parts import write_rows
from synth.data.record import Model, Record
from synth.engine.measure import PAGE
from synth.engine.output import adopt, claimed, finish, missing_parts
from synth.engine.page import page
from synth.engine.report import Report
from synth.engine.stage import Run, Stage


@dataclass
class Selection:
    rows: pa.Table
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
        folder, part, inputs = run.folder, self.job(), self.inputs()

        def reuse(earlier: Record | None) -> bool:
            if not earlier or not earlier.fingerprint or missing_parts(folder, [part], check_media=False):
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
            write_rows(folder, part, selection.rows)
            finish(folder, record, [part], inputs, record.job)

        with claimed(run, self.job()) as earlier:
            if not run.processes.on_main(lambda: reuse(earlier)):
                shared = self.select() if self.in_every_process else None
                run.processes.on_main(lambda: write(shared or self.select()))
        return Dataset(folder)
