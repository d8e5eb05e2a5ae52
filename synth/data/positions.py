"""A user's own columns that hold positions in an image, and so are untrue of a moved copy."""

import ast
import json
import re
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import OWN
from synth.data.dataset import Dataset
from synth.data.objects import COLUMNS, SOFT_COLUMNS
from synth.data.rows import Rows
from synth.data.skeletons import WORD
from synth.errors import some

SHAPES = re.compile(
    r"(b|bnd|bounding)?box(es)?|(key|land)?(point|mark)s?|kpts?|kps|pts|joints|pose|poly(gon|line)?s?|segments?"
    r"|segmentations?|masks?|rle|pixels|contours?|outlines?|quads?|rois?|rect(angle)?s?|corners|vertices"
    r"|coord(inate)?s?|positions?|locations?|cent(er|re|roid)s?|regions?|objects|annotations?|xy[a-z]*|[xy]s?"
    r"|geom(etry)?|wk[tb]|kp|lms?|skeletons?"
)
"""Words for several numbers that make a shape."""
MEASURES = re.compile(
    r"[xy](min|max|cent(er|re)|c|tl|br|pos)?|(min|max|c|p|cent(er|re)|pos)[xy]|b?box|left|top|right|bottom"
    r"|w|h|width|height|area|radius|angle|rotation|yaw|roll"
)
"""Words for one number."""
POINTS = re.compile(
    r"(key|land)?(point|mark)s?|kps?|k?pts?|lms?|lmk|joints?|corners?|vertex|coord(inate)?s?|poly(gon)?|roi"
    r"|rect|quad|contour|pose|cent(er|re|roid)"
)
"""Words that name one number when a number follows them, as in `landmark_0`."""
WELL_KNOWN_TEXT = re.compile(
    r"(SRID=\d+;)?(GEOMETRYCOLLECTION ?\()?(MULTI)?(POINT|LINESTRING|POLYGON)[ ZM]*\([(\s]*-?\d",
    re.IGNORECASE,
)
SVG_PATH = re.compile(r"[Mm] ?-?[\d.]+[ ,]-?[\d.]+ ?[A-Za-z][-\d.,\sA-Za-z]+")
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
NUMBERS = re.compile(r"[-+\d.,;:e\s()\[\]]+")
ROWS_SEEN = 20


def position_columns(dataset: Dataset) -> tuple[str, ...]:
    """Found by heading and content together: `area` is one if it holds numbers, and not if `kitchen`."""
    rows, ours = dataset.rows, {*OWN, *COLUMNS, *SOFT_COLUMNS, *dataset.record.drawn}
    found = [name for name in rows.column_names if name not in ours and _holds_positions(name, rows)]
    is_target = [name.lower() for name in found] == ["y"]
    return () if is_target else tuple(found)


def notes_on_leaving_out(columns: tuple[str, ...]) -> list[str]:
    note = f"These columns hold pixel positions, so they are not copied to the new images: {some(columns)}."
    return [note] if columns else []


def _holds_positions(name: str, rows: Rows) -> bool:
    filled = (cell for batch in rows.batches([name]) for cell in _filled(batch[name])[:ROWS_SEEN].to_pylist())
    return any(_is_position(name, cell) for cell in islice(filled, ROWS_SEEN))


def _filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(column.type):
        return column.filter(pc.greater(pc.list_value_length(column), 0))
    return column.drop_null()


def _is_position(name: str, cell: Any) -> bool:
    words = [word.lower() for word in WORD.findall(name)]
    is_shape, is_measure, is_point = (any(map(kind.fullmatch, words)) for kind in (SHAPES, MEASURES, POINTS))
    is_measure = is_measure or (is_point and any(map(str.isdecimal, words)))
    cell = _parsed(cell)
    if isinstance(cell, dict):
        return any(_is_position(f"{name} {key}", value) for key, value in cell.items())
    if isinstance(cell, list | tuple):
        inner = cell[:ROWS_SEEN]
        if inner and all(map(_is_number, inner)):
            return is_shape or is_measure
        return any(_is_point(item) or _is_position(name, item) for item in inner)
    if isinstance(cell, bytes):
        return is_shape
    if isinstance(cell, str):
        if WELL_KNOWN_TEXT.match(cell) or SVG_PATH.fullmatch(cell):
            return True
        is_file = cell.lower().endswith((".png", ".npy", ".tif", ".tiff", ".bmp"))
        count = len(NUMBER.findall(cell))
        count = count if NUMBERS.fullmatch(cell) or (is_shape and count >= 4) else 0
        return (is_shape and (is_file or count > 1 or "counts" in words)) or (is_measure and count > 0)
    return is_measure and _is_number(cell)


def _parsed(cell: Any) -> Any:
    """JSON, or what Python prints for a list, a tuple or a dictionary."""
    for parse in (json.loads, ast.literal_eval) if isinstance(cell, str) and cell[:1] in "[{(" else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell)
    return cell


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_point(value: Any) -> bool:
    """A list of points or boxes needs no usual heading."""
    return isinstance(value, list | tuple) and 2 <= len(value) <= 4 and all(map(_is_number, value))
