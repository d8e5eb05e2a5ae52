"""Label Studio's exports: JSON, JSON-MIN and CSV."""

import cmath
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from synth.formats.annotations import (
    SHARES,
    Annotations,
    Item,
    box_item,
    ellipse_item,
    frame_of,
    label_columns,
    naming,
    unused_note,
)
from synth.formats.headings import HEADINGS, to_columns
from synth.formats.image_files import file_of, shared_end
from synth.formats.implied_columns import GROUPS, MAX_LABEL_WORDS, squeezed
from synth.formats.listing import Entry, entry_for, has_media_ending, tidy_name
from synth.formats.reading import Reading
from synth.formats.tables import Row, read_json, read_table, tidy

EXPORT_SUFFIXES = (".json", ".csv", ".tsv")
SIGNS = ((b'"from_name"', b'"to_name"'), (b"annotation_id", b"lead_time"), (b'labels"', b'"original_width"'))
BOOKKEEPING = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement"}
UPLOADED = re.compile(r"[0-9a-f]{8}-(.+)")
"""Label Studio puts a random number before the name of a file that is uploaded."""
PLACES = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle", "start", "end")
NO_LABELS = {*GROUPS, *map(squeezed, (*HEADINGS["text"], *HEADINGS["group"], "split", "weight"))}
HEAD_BYTES = 1 << 20


@dataclass
class _Task:
    place: str
    data: Row
    answers: list[dict[str, list[Item]]]
    """For each annotator, the values of each of the project's controls."""


def is_label_studio(path: Path) -> bool:
    """A short form that names no media is an ordinary table of text."""
    if path.suffix.lower() not in EXPORT_SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        data = file.read(HEAD_BYTES)
        is_list = data.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"[")
        keys = data + file.read() if is_list else data.partition(b"\n")[0] * (path.suffix.lower() != ".json")
    found = [sign for sign in SIGNS if all(key in keys for key in sign)]
    cells = re.split(r'["?,\t\r\n]', data.decode(errors="replace")) if found else []
    return SIGNS[0] in found or any(map(has_media_ending, cells))


def read_label_studio(path: Path, reading: Reading) -> list[Entry]:
    """One entry a task. Cancelled annotations and predictions do not count."""
    unused: set[str] = set()
    with naming(path):
        tasks = [*_tasks(path)]
        answers = [[_answer(answer, unused) for answer in task.answers] or [({}, None)] for task in tasks]
    written = [next(filter(None, map(_media_path, task.data.values())), None) for task in tasks]
    rows = [
        (task.place, tidy({name: cell for name, cell in task.data.items() if not _media_path(cell)}))
        for task in tasks
    ]
    entries = _entries(path, written, reading)
    has_objects = any(annotations and annotations.objects for own in answers for _, annotations in own)
    _choose_label([row for _, row in rows], [own[0][0] for own in answers], reading, has_objects)
    for entry, task, own, columns in zip(entries, tasks, answers, to_columns(rows, reading), strict=True):
        entry.columns = columns
        if any(answer != own[0] for answer in own):
            entry.problem = entry.problem or "its annotators disagree"
        elif (drawn := own[0][1]) and drawn.objects is None:
            entry.problem = entry.problem or "a Label Studio shape that is no box, polygon or ellipse"
        elif entry.text_only and not columns.get("text"):
            entry.problem = "no text"
        elif has_objects and task.answers:
            entry.annotations = drawn or Annotations([])
    for note in unused_note("Label Studio's annotations", unused):
        reading.note(note)
    return entries


def _tasks(path: Path) -> Iterator[_Task]:
    """The short forms have a row for each annotation, and a column for each control."""
    if path.suffix.lower() == ".json":
        rows = [(f"{path}, item {number}", row) for number, row in enumerate(read_json(path), 1)]
    else:
        rows = [*read_table(path, ("annotation_id",))]
    shortened: dict[Any, _Task] = {}
    for place, row in rows:
        if isinstance(row.get("data"), dict):
            done = [
                a for a in row.get("annotations", row.get("completions", ())) if not a.get("was_cancelled")
            ]
            done = [annotation for annotation in done if annotation.get("ground_truth")] or done
            yield _Task(place, row["data"], [_by_control(annotation["result"]) for annotation in done])
            continue
        cells = {name: _parsed(cell) for name, cell in row.items() if name not in BOOKKEEPING}
        data = {name: cell for name, cell in cells.items() if _media_path(cell)}
        task = shortened.setdefault(row.get("id") or place, _Task(place, data, []))
        answer = {
            name: _values(cell) for name, cell in cells.items() if name not in data and cell is not None
        }
        task.answers += [answer] * bool(row.get("annotation_id", answer))
    yield from shortened.values()


def _by_control(results: list[Item]) -> dict[str, list[Item]]:
    found = defaultdict(list)
    for result in results:
        size = {key: result[key] for key in ("original_width", "original_height") if key in result}
        if "value" in result:
            found[result["from_name"]].append(result["value"] | size)
    return found


def _parsed(cell: Any) -> Any:
    with suppress(ValueError):
        return json.loads(cell) if isinstance(cell, str) and cell.startswith(("[", "{")) else cell
    return cell


def _values(cell: Any) -> list[Item]:
    """The short forms give a single choice or text bare."""
    cells = cell if isinstance(cell, list) else [cell]
    return [value if isinstance(value, dict) else {"choices": [value]} for value in cells]


def _answer(controls: dict[str, list[Item]], unused: set[str]) -> tuple[Row, Annotations | None]:
    """What is said of the whole file, by control, and the shapes. Controls may share a shape."""
    whole: Row = {}
    shapes: dict[str, Item] = {}
    for control, value in ((control, value) for control, values in controls.items() for value in values):
        labels = [label for key in value if key.endswith("labels") for label in value[key]]
        if "start" in value:
            unused.add(control)
        elif place := {key: value[key] for key in PLACES if key in value}:
            shapes.setdefault(str(sorted(place.items())), value | {"named": []})["named"] += labels
            unused.update({control} if value.keys() & {"choices", "text"} else ())
        elif said := value.get("choices") or [path[-1] for path in value.get("taxonomy", ())] or labels:
            whole.setdefault(control, []).extend(said)
        else:
            said = value.get("text") or [value.get("rating", value.get("number"))]
            whole.setdefault("text" if "text" in value else control, []).extend(said)
    if not shapes:
        return whole, None
    first = next(iter(shapes.values()))
    frame = frame_of(first.get("original_width"), first.get("original_height")) or SHARES
    drawn = [
        (_shape(shape, *frame), label) for shape in shapes.values() for label in shape["named"] or ["object"]
    ]
    objects = [shape | {"label": label} for shape, label in drawn if shape]
    return whole, Annotations(objects if len(objects) == len(drawn) else None, frame)


def _shape(value: Item, width: float, height: float) -> Item | None:
    """Positions are in percent, and a rectangle turns about its top left corner."""
    across, down, degrees = width / 100, height / 100, value.get("rotation") or 0
    if "points" in value:
        return {"segmentation": [[each for x, y in value["points"] for each in (x * across, y * down)]]}
    if "radiusX" in value:
        radii = value["radiusX"] * across, value["radiusY"] * down
        return ellipse_item(value["x"] * across, value["y"] * down, *radii, degrees)
    if "height" not in value:
        return None
    size = complex(value["width"] * across, value["height"] * down)
    corner = complex(value["x"] * across, value["y"] * down)
    corner += size / 2 * (cmath.rect(1, math.radians(degrees)) - 1)
    return box_item(corner.real, corner.imag, size.real, size.imag, degrees)


def _choose_label(rows: list[Row], said: list[Row], reading: Reading, has_objects: bool) -> None:
    """Each control becomes a column. The label is the one with the usual name, or else the only one."""
    wordy = {
        c for whole in said for c, values in whole.items() if len(str(values[0]).split()) > MAX_LABEL_WORDS
    }
    controls = {c for whole in said for c in whole if squeezed(c) not in NO_LABELS} - wordy
    lone = [*controls] if len(controls) == 1 and not has_objects else []
    label = next(iter([name for name in ("label", "choice") if name in controls] + lone), None)
    for row, whole in zip(rows, said, strict=True):
        for control, values in whole.items():
            if control == label and not reading.chosen.label:
                row |= label_columns([*map(str, values)])
            else:
                row[control] = values[0] if len(values) == 1 else values


def _media_path(cell: Any) -> str | None:
    """Of an upload, an address, or local storage's `/data/local-files/?d=PATH`."""
    if not isinstance(cell, str) or "." not in cell:
        return None
    with suppress(ValueError):
        address = urlsplit(cell)
        path = unquote(address.query[2:] if address.query.startswith("d=") else address.path)
        return path.replace("\\", "/") if has_media_ending(path) else None
    return None


def _entries(path: Path, written: list[str | None], reading: Reading) -> list[Entry]:
    """A file goes to the one path that fits it best. An upload loses the spaces and brackets of its name."""
    named = defaultdict(list)
    for name in reading.files.media if any(written) else ():
        named[_as_uploaded(file_of(name))].append(name)
    fits: dict[str, dict[str, int]] = {}
    claims = defaultdict(list)
    for stated in {*filter(None, written)}:
        file = _as_uploaded(file_of(stated))
        names = named.get(file) or named.get(UPLOADED.sub(r"\1", file), [])
        fits[stated] = {name: shared_end(stated, name) for name in names}
        for name in _best(fits[stated]):
            claims[name].append(stated)
    entries = []
    for number, own in enumerate(written):
        if own is None:
            entries.append(Entry(f"{reading.name_of(path)}/{number}", path, text_only=True))
            continue
        found = _best(fits[own])
        if len(found) == 1 and _best({rival: fits[rival][found[0]] for rival in claims[found[0]]}) == [own]:
            entries.append(entry_for(reading.files.root, found[0]))
        else:
            problem = "nothing tells which file of this name is meant" if found else "missing file"
            entries.append(Entry(own.lstrip("/"), path, problem=problem))
    return entries


def _as_uploaded(file: str) -> str:
    return re.sub(r"[^-\w.]", "", tidy_name(file).replace(" ", "_")).lower()


def _best(fits: dict[str, int]) -> list[str]:
    best = max(fits.values(), default=0)
    return [name for name, fit in fits.items() if fit == best]
