"""A result that can be read by a person or by a program."""

from typing import Any, TypeVar

from pydantic import BaseModel

from synth.report.elements import Chart, Exhibit, Gallery, Series, Table, brief, data_address
from synth.report.page import cell_output
from synth.report.terminal import as_text

__all__ = ["Chart", "Exhibit", "Gallery", "Report", "Series", "Table", "brief", "data_address", "joined"]

Part = TypeVar("Part", Table, Chart, Gallery)


class Report(BaseModel):
    """The result of a command that makes no dataset.

    `report["key"]` reads a value from `data`, which is what `--json` prints. `print(report)` shows the title,
    tables and notes, and a notebook shows the charts and galleries too.
    """

    title: str
    data: dict[str, Any]
    tables: list[Table] = []
    notes: list[str] = []
    """The last is the verdict, if there is one."""
    charts: list[Chart] = []
    galleries: list[Gallery] = []
    """Charts and galleries appear on the page, not in the terminal."""
    ok: bool = True
    """False makes the command exit with 1."""

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __repr__(self) -> str:
        """What the command prints."""
        return as_text(self.title, self.tables, self.notes)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return cell_output("result", report=self)

    @property
    def unpictured_tables(self) -> list[Table]:
        """The tables, less those that a gallery of the same title replaces where pictures can be shown."""
        pictured = {gallery.title for gallery in self.galleries}
        return [table for table in self.tables if table.title not in pictured]


def joined(title: str, reports: dict[str, Report]) -> Report:
    """Several stages' reports as one, each part under its stage's name. A pictured list is left out."""
    if len(reports) == 1:
        return next(iter(reports.values()))
    whole = Report(title=title, data={})
    for stage, report in reports.items():
        whole.tables += [_under(stage, table) for table in report.unpictured_tables]
        whole.charts += [_under(stage, chart) for chart in report.charts]
        whole.galleries += [_under(stage, gallery) for gallery in report.galleries]
        whole.notes += [f"{stage}: {note}" for note in report.notes]
    return whole


def _under(stage: str, part: Part) -> Part:
    return part.model_copy(update={"title": f"{stage}: {part.title}".removesuffix(": ")})
