"""Boxes, masks and soft targets that a table holds in its cells, as lists or as JSON text."""

import json
import math
from functools import partial
from typing import Any

from synth.data.objects import SOFT_COLUMNS
from synth.formats.annotations import Marks
from synth.formats.listing import Entry
from synth.formats.tables import Row

PER_BOX = {"source_crowd": "iscrowd", "source_masks": "segmentation", "source_keypoints": "keypoints"}
CATEGORY_KEYS = ("category", "categories", "label", "category_id")


def read_cells(entry: Entry) -> None:
    """Move such cells from the entry's columns to its marks. A row whose cells make no sense is rejected."""
    columns = entry.columns
    try:
        objects = _own_objects(columns) if "source_box_labels" in columns else _hub_objects(columns)
    except (ValueError, TypeError, KeyError, RecursionError):
        objects, entry.problem = None, entry.problem or "damaged annotation: its lists do not match"
    if objects is not None:
        entry.marks = Marks(objects, mask=entry.marks.mask if entry.marks else None)
    if isinstance(columns.get("source_class_mask"), bytes):
        extract = partial(bytes, columns.pop("source_class_mask"))
        entry.marks = Marks(objects, mask=Entry(entry.name, entry.path, extract=extract))
    try:
        columns |= _soft_target(*(columns.pop(name, None) for name in SOFT_COLUMNS))
    except (ValueError, TypeError, RecursionError):
        entry.problem = (
            entry.problem or "bad soft target: it needs one of soft_weights for each of soft_labels"
        )


def _parsed(cell: Any) -> Any:
    return json.loads(cell) if isinstance(cell, str) else cell


def _own_objects(columns: Row) -> list[Row] | None:
    """The columns that a dataset has, and so its exports."""
    boxes, labels = (_parsed(columns.pop(name, None)) for name in ("source_boxes", "source_box_labels"))
    further = {key: _parsed(columns.pop(name, None)) for name, key in PER_BOX.items()}
    if boxes is None:
        return None
    objects: list[Row] = [
        {"bbox": [left, top, right - left, bottom - top], "label": str(label)}
        for (left, top, right, bottom), label in zip(boxes, labels, strict=True)
    ]
    for key, values in further.items():
        for found, value in zip(objects, values or [None] * len(objects), strict=True):
            found[key] = {"counts": value} if value and key == "segmentation" else value
    return objects


def _hub_objects(columns: Row) -> list[Row] | None:
    """Hugging Face's `objects`, with COCO's boxes."""
    given = columns.get("objects")
    if not isinstance(given, dict) or "bbox" not in given:
        return None
    boxes = columns.pop("objects")["bbox"]
    labels = next((given[key] for key in CATEGORY_KEYS if key in given), ["object"] * len(boxes))
    return [{"bbox": box, "label": str(label)} for box, label in zip(boxes, labels, strict=True)]


def _soft_target(labels: Any, weights: Any) -> Row:
    if labels is None and weights is None:
        return {}
    pairs = {
        str(a): float(b) for a, b in zip(_parsed(labels), _parsed(weights), strict=True) if a is not None
    }
    if not all(0 <= weight < math.inf for weight in pairs.values()):
        raise ValueError
    return {"soft_labels": list(pairs), "soft_weights": list(pairs.values())} if pairs else {}
