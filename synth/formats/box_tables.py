"""Tables with a row for each box, as TensorFlow's tools, Roboflow and Make Sense write them."""

from collections import defaultdict
from itertools import islice
from pathlib import Path

from synth.errors import SynthError
from synth.formats.annotations import SHARES, Annotations, Item, box_item, frame_of
from synth.formats.headings import DECIMAL_COMMA, HEADINGS, to_columns
from synth.formats.image_files import ImageReference
from synth.formats.labelling_tools import AnnotatedImage
from synth.formats.tables import Row, plain_name, read_table

BOX_TABLE_SUFFIXES = (".csv", ".tsv")
FILES = ("filename", "file_name", "file", "path", "image", "image_name", "image_path", "image_id", "imageid")
CLASSES = ("class", "label", "class_name", "label_name", "labelname", "category", "name", "class_id")
SIZED = ("bbox_x", "bbox_y", "bbox_width", "bbox_height")
BOXES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
    SIZED,
)
WIDTHS, HEIGHTS = ("image_width", "width"), ("image_height", "height")
HEAD_BYTES = 8192


def is_box_table(path: Path) -> bool:
    if path.suffix.lower() not in BOX_TABLE_SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        head = plain_name(file.read(HEAD_BYTES).decode(errors="replace"))
    if not any(all(name in head for name in box) for box in BOXES):
        return False
    try:
        rows = [_plain(row) for _, row in islice(read_table(path, FILES), 20)]
    except SynthError:
        if any(box[0] in head and box[0] not in ("left", "x1") for box in BOXES):
            raise
        return False
    return _box_headings({name for row in rows for name in row}) is not None


def _plain(row: Row) -> Row:
    return {plain_name(name): value for name, value in row.items()}


def _box_headings(headings: set[str]) -> tuple[str, ...] | None:
    """With x3, they are the corners of some other shape."""
    return next((box for box in BOXES if headings >= {*box} and "x3" not in headings), None)


def read_box_table(root: Path, source: str, unused: set[str]) -> list[AnnotatedImage]:
    """A column that is the same for all of an image's boxes describes the image."""
    rows = list(read_table(root / source, FILES))
    headings = {plain_name(name) for _, row in rows for name in row}
    box = _box_headings(headings)
    assert box
    file, label, width, height = (
        next((name for name in choices if name in headings), "")
        for choices in (FILES, CLASSES, WIDTHS, HEIGHTS)
    )
    by_file: dict[str, list[tuple[str, Row]]] = defaultdict(list)
    for place, row in rows:
        if not (written := _plain(row).get(file)):
            raise SynthError(f"{place} names no image.")
        by_file[written.replace("\\", "/")].append((place, row))
    taken = {file, width, height, *box} | ({label} if len(by_file) < len(rows) else set())
    varying = {n for own in by_file.values() for _, row in own for n in row if row[n] != own[0][1].get(n)}
    unused.update(name for name in varying if plain_name(name) not in taken)
    firsts = [
        (place, {name: row[name] for name in row if plain_name(name) not in taken and name not in varying})
        for (place, row), *_ in by_file.values()
    ]
    if split := {*map(plain_name, varying)} & {*HEADINGS["split"], *HEADINGS["group"]}:
        raise SynthError(f"{root / source} gives one image more than one {split.pop()}.")
    drawn = []
    for (written, own), columns in zip(by_file.items(), to_columns(firsts, None), strict=True):
        cells = [_plain(row) for _, row in own]
        try:
            objects = [_object(row, box, label) for row in cells if any(map(row.get, box))]
            annotations = Annotations(objects, frame_of(cells[0].get(width), cells[0].get(height)))
            drawn.append(AnnotatedImage(ImageReference(source, written), annotations, columns))
        except (TypeError, ValueError):
            problem = "damaged annotation: a box needs a class and four plain numbers"
            drawn.append(AnnotatedImage(ImageReference(source, written), Annotations([]), columns, problem))
    boxes = [item["bbox"] for each in drawn for item in each.annotations.objects or ()]
    if boxes and all(max(left + across, top + down) <= 1.01 for left, top, across, down in boxes):
        for each in drawn:
            each.annotations.frame = SHARES
    return drawn


def _number(cell: str) -> float:
    return float(cell.replace(",", ".") if DECIMAL_COMMA.fullmatch(cell) else cell)


def _object(row: Row, box: tuple[str, ...], label: str) -> Item:
    left, top, right, bottom = (_number(row.get(name) or "") for name in box)
    if label and not row.get(label):
        raise ValueError
    sides = (right, bottom) if box == SIZED else (right - left, bottom - top)
    return box_item(left, top, *sides) | {"label": row.get(label, "object")}
