"""A result that can be read by a person or by a program."""

import base64
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

MOST_ITEMS = 16
Part = TypeVar("Part", "Table", "Chart", "Gallery")


def brief(value: Any) -> str:
    """A cell of any type, short enough to read."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {brief(item)}" for name, item in value.items() if item is not None)
    if isinstance(value, list | tuple):
        rest = f", … {len(value):,} in all" if len(value) > MOST_ITEMS else ""
        return f"[{', '.join(map(brief, value[:MOST_ITEMS]))}{rest}]"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


class Table(BaseModel):
    title: str = ""
    headings: list[str]
    rows: list[list[str]]


class Series(BaseModel):
    name: str
    x: list[float] | list[str]
    y: list[float]
    low: list[float] = []
    high: list[float] = []
    """With `low`, an interval around each value."""
    reference: bool = False
    """Drawn in grey, as something to compare with."""
    samples: list[dict[str, Any]] = []
    """For points: each one's id and label, and the id of the nearest other real row."""


class Chart(BaseModel):
    """A plot as its numbers, so that any face can draw it."""

    title: str
    kind: Literal["bars", "lines", "points"]
    series: list[Series]
    x_label: str = ""
    y_label: str = ""


class Exhibit(BaseModel):
    id: str
    caption: str
    text: str = ""
    media: str = ""
    """A small picture or a short clip, as a `data:` address."""


def data_address(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


class Gallery(BaseModel):
    title: str
    exhibits: list[Exhibit]
    paired: bool = False
    """Whether they belong side by side, two by two."""


class Report(BaseModel):
    """`data` is what `--json` prints, and `report["key"]` reads it. The rest is plain text for a person."""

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
