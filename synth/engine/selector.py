"""Selectors: stages that turn rows into rows. They copy no media, and store only what they change."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import pyarrow as pa

from synth.data.dataset import Dataset
from synth.data.manifest import write_selection
from synth.data.record import Model, Record
from synth.data.rows import Rows
from synth.data.storage import write_whole
from synth.engine.claim import claimed
from synth.engine.erasure import without_forgotten
from synth.engine.measure import PAGE
from synth.engine.output import adopt, begin, commit, is_whole
from synth.engine.stage import Run, Stage
from synth.engine.still_held_out import still_held_out
from synth.report.page import page
from synth.report.schema import Report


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
    prepared: dict[str, object] = field(default_factory=dict)
    """Stored in the record, for later stages."""


class Selector(Stage):
    in_every_process: ClassVar[bool] = False
    """Whether `select` runs in every process, to share out its work, and not in the main one alone."""

    @abstractmethod
    def select(self) -> Selection: ...

    def select_after(self, earlier: Dataset | None) -> Selection:
        """For a selector whose choice must agree with its last one."""
        return self.select()

    def is_current(self, latest: Record, earlier: Dataset | None) -> bool:
        """Whether the folder's latest version is what this run would make."""
        return self.is_in(latest)

    def run(self, run: Run) -> Dataset:
        self.job()  # a mistake in a file that an option names shows before the folder is touched
        with claimed(run, self.name) as latest:
            earlier, tombstones = run.earlier_or(latest), run.tombstones(latest)
            with without_forgotten(self, run, tombstones) as selector:

                def write() -> None:
                    selector._write(run, shared or selector.select_after(earlier), earlier, tombstones)

                if not run.processes.on_main(lambda: selector._is_in(run, latest, earlier)):
                    shared = selector.select_after(earlier) if self.in_every_process else None
                    run.processes.on_main(write)
        return Dataset(run.folder)

    def _is_in(self, run: Run, latest: Record | None, earlier: Dataset | None) -> bool:
        if not latest or not self.is_current(latest, earlier):
            return False
        if not all(is_whole(run.folder, *part, check_media=False) for part in latest.parts.items()):
            return False
        adopt(run.folder, self.inputs())
        return True

    def _write(self, run: Run, selection: Selection, earlier: Dataset | None, tombstones: set[str]) -> None:
        folder, inputs = run.folder, self.inputs()
        drawn = [*dict.fromkeys(column for dataset in inputs for column in dataset.record.drawn)]
        told = {name: getattr(selection, name) for name in ("notes", "summary", "models", "prepared")}
        record = begin(folder, self.new_record("selector", drawn=drawn, forgotten=sorted(tombstones), **told))
        rows, notes = still_held_out(Rows.of(selection.rows), earlier, inputs)
        record.notes += notes
        write_selection(record, folder, rows, [each.rows for each in inputs], record.job)
        if report := selection.report:
            record.reports = {self.name: report.model_dump(mode="json", exclude={"galleries"})}
            write_whole(folder / PAGE, page(report).encode())
        else:
            (folder / PAGE).unlink(missing_ok=True)
        commit(folder, record, inputs)
