"""Images with an annotation file each: YOLO's `labels/`, or class masks in `masks/`."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from synth.errors import SynthError
from synth.formats.annotations import Marks
from synth.formats.folders import entry_for
from synth.formats.listing import Entry, media_extension, split_named_in
from synth.formats.tables import read_lines, read_text, tidy_cell

IMAGES = re.compile(r"(^|.*/)(?:images|JPEGImages)/(.*)\.[^.]*$")
MASK_FOLDERS = ("masks", "annotations", "labels", "SegmentationClass")
NAME_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")
MAX_CLASSES = 100_000


def read_paired(root: Path, names: list[str]) -> list[Entry] | None:
    """None unless some file below `images/` has its like in a folder beside that."""
    present = {_with_small_ending(name): name for name in names}
    texts, masks = {}, {}
    images = {name: match for name in names if media_extension(name) and (match := IMAGES.match(name))}
    for name, match in images.items():
        if text := present.get(f"{match[1]}labels/{match[2]}.txt"):
            texts[name] = text
        for folder in MASK_FOLDERS:
            if mask := present.get(f"{match[1]}{folder}/{match[2]}.png"):
                masks[name] = mask
    if not texts and not masks:
        return None
    classes, points = _settings(root, present) if texts else ({}, None)
    entries, used = [], set(masks.values())
    for name in names:
        if media_extension(name) and name not in used:
            entry = entry_for(root, name)
            entries.append(entry)
            if name not in images:
                entry.problem = "neither in images/ nor the mask of a file there"
                continue
            entry.columns["split"] = split_named_in(name.rpartition("/")[0])
            mask_entry = entry_for(root, masks[name]) if name in masks else None
            entry.marks = Marks([] if texts else None, (1, 1), mask_entry)
            try:
                if name in texts:
                    entry.marks.objects = [
                        _object(line, classes, points) for line in read_lines(root / texts[name])
                    ]
            except ValueError:
                entry.problem = "bad YOLO labels: a line is a class number, then coordinates from 0 to 1"
    last = min(max(classes, default=-1), MAX_CLASSES - 1)
    by_id = {number + 1: classes.get(number, str(number)) for number in range(last + 1)}
    for entry in entries:
        if entry.marks:
            entry.marks.classes = by_id
    return entries


def _with_small_ending(name: str) -> str:
    stem, dot, ending = name.rpartition(".")
    return stem + dot + ending.lower()


def _settings(root: Path, present: dict[str, str]) -> tuple[dict[int, str], tuple[int, int] | None]:
    """The class names, and for poses the number of keypoints and of values for each."""
    for plain, name in present.items():
        if "/" not in name and plain.endswith((".yaml", ".yml")):
            try:
                settings = yaml.load(read_text(root / name), yaml.BaseLoader)
                if isinstance(settings, dict) and (listed := settings.get("names")):
                    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
                    count, values = map(int, settings.get("kpt_shape", (0, 0)))
                    classes = {int(number): tidy_cell(str(label)) or "" for number, label in pairs}
                    return classes, (count, values) if count else None
            except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
                line = f": see line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
                raise SynthError(f"{root / name} is not YAML with YOLO's `names`{line}.") from error
    for name in NAME_LISTS:
        if name in present:
            lines = read_text(root / present[name]).strip().splitlines()
            return {number: tidy_cell(line) or "" for number, line in enumerate(lines)}, None
    return {}, None


def _object(line: str, classes: dict[int, str], points: tuple[int, int] | None) -> dict[str, Any]:
    """A box, perhaps with keypoints or a confidence, or else a polygon. An unnamed class joins `classes`."""
    number, *values = map(float, line.split())
    found: dict[str, Any] = {}
    if points and len(values) > 4:
        placed = np.reshape(values[4:], points)
        seen = placed[:, 2] if points[1] == 3 else 2.0 * placed.any(1)
        found["keypoints"] = np.column_stack([placed[:, :2], seen]).ravel().tolist()
    if len(values) > 5 and not points:
        found["segmentation"] = [np.reshape(values, (-1, 2)).ravel().tolist()]
    else:
        x, y, width, height = values = values[:4]
        found["bbox"] = [x - width / 2, y - height / 2, width, height]
    if not (number.is_integer() and 0 <= number < MAX_CLASSES) or not all(
        -0.5 <= value <= 1.5 for value in values
    ):
        raise ValueError(line)
    return found | {"label": classes.setdefault(int(number), str(int(number)))}
