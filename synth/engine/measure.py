"""Measures: stages that turn rows into a report."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

from pydantic import ValidationError

from synth.data.checksums import changed_files, note_checksums
from synth.data.files import write_whole
from synth.engine.output import bears_mark, is_vacant, locked, occupied
from synth.engine.page import page
from synth.engine.report import Report
from synth.engine.stage import Run, Stage

REPORT, PAGE = "report.json", "report.html"
JOB = ".job"


class Measure(Stage):
    makes_dataset = False
    uses_device: ClassVar[bool] = True

    @abstractmethod
    def measure(self, device: str) -> Report: ...

    def run(self, run: Run) -> Report:
        """Measure in the main process. With `--out`, the report is saved there, and reused."""
        processes, out = run.processes, run.out
        device = processes.device(self.device) if self.uses_device else "cpu"
        return processes.on_main(lambda: self._saved(out, device) if out else self.measure(device))

    def advice(self, out: Path) -> list[str]:
        return [f"Open {out / PAGE} in a browser."]

    def _saved(self, folder: Path, device: str) -> Report:
        mark = folder / JOB
        if not is_vacant(folder) and not bears_mark(mark, self.job()):
            raise occupied(folder)
        with locked(folder):
            if saved := saved_report(folder):
                return saved
            report = self.measure(device)
            written = report.model_dump_json(indent=1)
            write_whole(mark, self.job().encode())
            write_whole(folder / PAGE, page(report).encode())
            write_whole(folder / REPORT, written.encode())
            note_checksums(folder)
            return Report.model_validate_json(written)


def saved_report(folder: Path) -> Report | None:
    """None if there is none, or it or a file that was saved with it is damaged."""
    if changed_files(folder):
        return None
    try:
        return Report.model_validate_json((folder / REPORT).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
