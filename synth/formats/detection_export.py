"""Images with boxes, in the layouts of COCO and YOLO. Provenance lies beside the images."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from synth.data.objects import COLUMNS
from synth.data.rows import Rows
from synth.data.skeletons import Skeleton, padded
from synth.errors import SynthError
from synth.formats.box_classes import Classes, box_classes, skeletons_of
from synth.formats.cell_table import Row
from synth.formats.export_rows import BATCH_ROWS, ExportLayout, ExportRows
from synth.formats.json_export import JsonRows
from synth.formats.yolo_lines import YoloLines

FOLDERS = {"train": "train", "validation": "val", "test": "test"}


def write_coco(export: ExportRows, folder: Path) -> ExportLayout:
    """Masks are uncompressed run lengths, which keep holes and hidden parts exact."""
    rows = export.rows
    captioned = export.kind == "image" and not rows.is_null("text").all()
    boxed = not captioned or _unmarked(export) < len(rows)
    classes = _classes(export) if boxed else {}
    numbers = {name: number for number, name in classes.items()}
    skeletons = skeletons_of(export.dataset)
    categories = [_category(number, name, skeletons.get(name)) for number, name in classes.items()]
    (folder / "annotations").mkdir()
    for split, own in export.splits.items():
        images = [
            {"id": number, "file_name": name, "width": row["width"], "height": row["height"]}
            for number, (name, row) in enumerate(_write_images(export, split, folder), 1)
        ]
        if boxed:
            objects = (
                _annotations(row, numbers, skeletons) for row in _each(own, *COLUMNS, "height", "width")
            )
            head = {"categories": categories, "images": images}
            _write_document(folder / _document("instances", split), head, objects)
        if captioned:
            captions = map(_captions, _each(own, "text", "captions"))
            _write_document(folder / _document("captions", split), {"images": images}, captions)
    first = _document("instances" if boxed else "captions", next(iter(export.splits)))
    return _layout("coco", export, classes, f'from pycocotools.coco import COCO\n\ndataset = COCO("{first}")')


def _category(number: int, name: str, skeleton: Skeleton | None) -> Row:
    category: Row = {"id": number, "name": name}
    if skeleton and (skeleton.names or skeleton.flip_idx):
        category |= {"keypoints": skeleton.point_names(), "skeleton": skeleton.edges}
    return category


def _document(kind: str, split: str) -> str:
    return f"annotations/{kind}_{FOLDERS[split]}.json"


def _each(rows: Rows, *columns: str) -> Iterator[Row]:
    """With those of the columns that there are."""
    return (row for batch in rows.batches(columns, BATCH_ROWS) for row in batch.to_pylist())


def _write_document(path: Path, head: Row, by_image: Iterable[Iterator[Row]]) -> None:
    """The annotations are written one at a time, since all the masks together may not fit in memory."""
    annotations = ({"image_id": image} | each for image, own in enumerate(by_image, 1) for each in own)
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps({"info": {}} | head).removesuffix("}") + ', "annotations": [')
        for number, annotation in enumerate(annotations, 1):
            file.write("," * (number > 1) + json.dumps({"id": number} | annotation))
        file.write("]}")


def _captions(row: Row) -> Iterator[Row]:
    """A source's further captions go with a text that has not been rewritten."""
    listed = row.get("captions")
    texts = listed if isinstance(listed, list) and row["text"] in listed else [row["text"]]
    return ({"caption": text} for text in texts if text)


def _annotations(row: Row, classes: dict[str, int], skeletons: dict[str, Skeleton]) -> Iterator[Row]:
    for i, (left, top, right, bottom) in enumerate(row["boxes"]):
        runs, points, crowd = (row[c][i] if row.get(c) else None for c in ("masks", "keypoints", "crowd"))
        annotation = {
            "category_id": classes[row["box_labels"][i]],
            "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
            "area": sum(runs[1::2]) if runs else (right - left) * (bottom - top),
            "iscrowd": int(bool(crowd)),
            "segmentation": {"size": [row["height"], row["width"]], "counts": runs} if runs else [],
        }
        if skeleton := skeletons.get(row["box_labels"][i]):
            points = padded(points, skeleton.size)
        if points and (skeleton or any(points) or not skeletons):
            annotation |= {"keypoints": points, "num_keypoints": sum(seen > 0 for seen in points[2::3])}
        yield annotation


def write_yolo(export: ExportRows, folder: Path, segmentation: bool = False) -> ExportLayout:
    """A crowd is no one object, and YOLO has no way to say so. Nor can a line hold both a box and a mask."""
    names = dict(enumerate(_classes(export).values()))
    lines = YoloLines(export.dataset, names, segmentation)
    for split in export.splits:
        for _, row in _write_images(export, split, folder):
            for kind, text in lines.files(row).items():
                (place := folder / kind / FOLDERS[split]).mkdir(parents=True, exist_ok=True)
                (place / f"{row['id']}.txt").write_text(text, "utf-8")
    settings: Row = {FOLDERS[split]: f"images/{FOLDERS[split]}" for split in export.splits}
    (folder / "data.yaml").write_text(
        yaml.safe_dump(settings | {"names": names} | lines.pose_settings()), "utf-8"
    )
    model = "yolo11n-seg.pt" if segmentation else "yolo11n-pose.pt" if lines.points else "yolo11n.pt"
    usage = f'from ultralytics import YOLO\n\nYOLO("{model}").train(data="data.yaml")'
    layout = _layout("yolo-seg" if segmentation else "yolo", export, names, usage)
    layout.notes.extend(lines.notes())
    if "validation" not in export.splits:
        layout.notes.append(
            "There are no validation rows: set `val` in data.yaml to real images of your own."
        )
    return layout


def _unmarked(export: ExportRows) -> int:
    return int(export.rows.is_null("boxes").sum())


def _classes(export: ExportRows) -> Classes:
    if unmarked := _unmarked(export):
        raise SynthError(
            f"{unmarked:,} of the rows have no boxes, so a detector would learn them as background. "
            "--format folder takes any images."
        )
    return box_classes(export.dataset)


def _write_images(export: ExportRows, split: str, folder: Path) -> Iterator[tuple[str, Row]]:
    """Annotations are on the image as it is shown, so one with an EXIF rotation is written upright."""
    from synth.data import image

    lines, folder = JsonRows(export, COLUMNS), folder / "images" / FOLDERS[split]
    folder.mkdir(parents=True)
    with (folder / "metadata.jsonl").open("w", encoding="utf-8") as metadata:
        for row, file in export.samples(export.splits[split]):
            assert file is not None
            upright = file if image.orientation(file.data) == 1 else image.encode(image.decode(file.data))
            name = f"{row['id']}.{upright.extension}"
            (folder / name).write_bytes(upright.data)
            metadata.write(lines.line(row, {"file_name": name}) + "\n")
            yield name, row


def _layout(name: str, export: ExportRows, classes: Classes, usage: str) -> ExportLayout:
    patterns = {split: f"images/{FOLDERS[split]}/*" for split in export.splits}
    tables = {split: [f"images/{FOLDERS[split]}/metadata.jsonl"] for split in export.splits}
    notes = []
    if "class_mask" in export.rows.column_names:
        notes.append("Class masks are left out. --format folder, parquet and webdataset keep them.")
    return ExportLayout(name, JsonRows(export, COLUMNS).schema, patterns, tables, notes, usage, classes)
