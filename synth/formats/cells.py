"""Boxes, masks and soft targets that a table holds in its cells, as lists or as JSON text."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from synth.data.objects import SOFT_COLUMNS
from synth.data.skeletons import from_text
from synth.formats.annotations import Annotations, unused_note
from synth.formats.class_masks import settle_ignore_index
from synth.formats.listing import PROBLEM, Entry, Listing
from synth.formats.source_file import SourceFile
from synth.formats.tables import Row

PER_BOX = {"source_crowd": "iscrowd", "source_masks": "segmentation", "source_keypoints": "keypoints"}
CATEGORY_KEYS = ("category", "categories", "label", "category_id", "labels", "class", "name")
CROWD_KEYS = ("iscrowd", "is_crowd", "ignore")
READ = {"objects", "captions", "source_box_labels", "source_ignore_index", "source_class_mask", *SOFT_COLUMNS}


def read_annotation_cells(listing: Listing) -> None:
    """Move such cells from the entries' columns to their marks."""
    unused: set[str] = set()
    has_objects = any(map(_has_boxes, filter(None, listing.table.cells("objects"))))

    def read_text_row(columns: Row) -> None:
        row = Entry("", Path(), columns, None if columns.get("text") else "no text")
        _read_cells(row, has_objects, unused)
        columns[PROBLEM] = row.problem

    for entry in listing.entries:
        if entry.table and not READ.isdisjoint(entry.table.headings):
            entry.table.edit(read_text_row)
        elif not READ.isdisjoint(entry.columns):
            _read_cells(entry, has_objects, unused)
    listing.notes += unused_note("`objects`", unused) + settle_ignore_index(listing.entries)


def _has_boxes(objects: Any) -> bool:
    if isinstance(objects, str):
        return '"bbox"' in objects
    return any(
        isinstance(item, dict) and "bbox" in item
        for item in (objects if isinstance(objects, list) else [objects])
    )


def _read_cells(entry: Entry, has_objects: bool, unused: set[str]) -> None:
    """A row whose cells make no sense is rejected."""
    columns, annotations, objects = entry.columns, entry.annotations or Annotations(), None
    try:
        if "source_box_labels" in columns:
            objects = _own_objects(columns)
        elif has_objects:
            objects = _hub_objects(_parsed(columns.pop("objects", None)), unused)
        if objects is not None:
            stated = columns.pop("source_skeletons", None)
            entry.annotations = annotations = Annotations(
                objects, mask=annotations.mask, skeletons=stated and from_text(stated)
            )
        if ignored := columns.pop("source_ignore_index", None):
            columns["ignore_index"] = int(ignored)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        entry.problem = entry.problem or "damaged annotation: its lists do not match"
    if isinstance(columns.get("source_class_mask"), bytes):
        extract = partial(bytes, columns.pop("source_class_mask"))
        entry.annotations = replace(annotations, mask=SourceFile(entry.name, entry.path, extract=extract))
    if isinstance(captions := columns.get("captions"), str) and captions.startswith('["'):
        with suppress(ValueError):
            columns["captions"] = json.loads(captions)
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


def _hub_objects(given: Any, unused: set[str]) -> list[Row] | None:
    """Hugging Face's `objects`, with COCO's boxes: a record of lists, or a list of records."""
    if given is None:
        return None
    if isinstance(given, dict):
        lists = {key: values for key, values in given.items() if isinstance(values, list) and values}
        unused.update(key for key in given.keys() - lists if given[key])
        given = [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
    objects = [_hub_object(item, unused) for item in given]
    if given and all(map(_holds_corners, given)):
        for found in objects:
            left, top, right, bottom = found["bbox"]
            found["bbox"] = [left, top, right - left, bottom - top]
    return objects


def _holds_corners(item: Row) -> bool:
    """Some sets give left, top, right and bottom. That shows where `area` is exactly that box's."""
    if not item.get("bbox") or not item.get("area") or item.get("segmentation"):
        return False
    left, top, right, bottom = item["bbox"]
    return bool(right > left and math.isclose(item["area"], (right - left) * (bottom - top), rel_tol=1e-4))


def _hub_object(item: Row, unused: set[str]) -> Row:
    category = next((key for key in CATEGORY_KEYS if item.get(key) is not None), None)
    found = {"bbox": item.get("bbox"), "label": str(item[category]) if category else "object"}
    found |= {key: item[key] for key in ("segmentation", "keypoints") if item.get(key)}
    if any(map(item.get, CROWD_KEYS)):
        found["iscrowd"] = True
    unused.update(key for key in item.keys() - {*found, category, *CROWD_KEYS, "id", "area"} if item[key])
    return found


def _soft_target(labels: Any, weights: Any) -> Row:
    if labels is None and weights is None:
        return {}
    pairs = {
        str(a): float(b) for a, b in zip(_parsed(labels), _parsed(weights), strict=True) if a is not None
    }
    if not all(0 <= weight < math.inf for weight in pairs.values()):
        raise ValueError
    return {"soft_labels": list(pairs), "soft_weights": list(pairs.values())} if pairs else {}
