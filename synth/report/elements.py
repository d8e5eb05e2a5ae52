"""The parts of a report: tables, charts and galleries."""

import base64
from typing import Any, Literal

from pydantic import BaseModel

MOST_ITEMS = 16
COLOURS = ("#3b9cf5", "#f5a623", "#19c394", "#ee6fb0", "#a78bfa", "#f2683c", "#2dd4e8", "#c3d941")
"""Of the boxes and masks on a picture."""
LONGEST_S = 300
"""Of a clip, at most this is shown and played."""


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
