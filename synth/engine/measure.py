"""Measures: stages that turn rows into a report."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

from pydantic import ValidationError

from synth.data.checksums import changed_files
from synth.data.storage import Location, write_whole
from synth.engine.files import write_files
from synth.engine.stage import Run, Stage
from synth.errors import SynthError
from synth.report.page import page
from synth.report.schema import Report

REPORT, PAGE = "report.json", "report.html"
JOB = ".job"


class Measure(Stage):
    makes_dataset = False
    uses_device: ClassVar[bool] = True
    saves_report: ClassVar[bool] = True
    """False for a command that deletes, since a saved report would stand in for running it again."""

    @abstractmethod
    def measure(self, device: str) -> Report: ...

    def run(self, run: Run) -> Report:
        """Measure in the main process. With `--out`, the report is saved there, and reused."""
        processes, out = run.processes, run.out
        if out is not None and not self.saves_report:
            raise SynthError(f"`synth {self.name}` saves no report. Leave out --out.")
        device = processes.device(self.device) if self.uses_device else "cpu"
        return processes.on_main(lambda: self._saved(out, device) if out else self.measure(device))

    def advice(self, out: Location) -> list[str]:
        return [f"Open {out / PAGE} in a browser."]

    def files(self) -> dict[str, bytes]:
        """What `measure` made beside its report, by name."""
        return {}

    def _saved(self, out: Location, device: str) -> Report:
        def fill(folder: Path) -> None:
            report = self.measure(device)
            files = {PAGE: page(report).encode(), REPORT: report.model_dump_json(indent=1).encode()}
            for name, data in (self.files() | files).items():
                write_whole(folder / name, data)

        write_files(out, self, JOB, lambda: saved_report(out) is not None, fill)
        return Report.model_validate_json((out / REPORT).read_bytes())


def saved_report(folder: Location) -> Report | None:
    """None if there is none, or it or a file that was saved with it is damaged."""
    if changed_files(folder):
        return None
    try:
        return Report.model_validate_json((folder / REPORT).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
