"""A dataset as pandas and Hugging Face hold one. Like an export, each carries its ancestors' hashes."""

import io
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from synth.data import audio
from synth.data.cache_entries import cache_entry
from synth.data.dataset import Dataset
from synth.data.leases import scratch_folder
from synth.data.rows import Rows
from synth.data.storage import whole_file
from synth.errors import SynthError, unknown
from synth.formats.export_rows import ExportRows
from synth.formats.parquet_export import FILE, files_of
from synth.loading.classes import Classes

PER_OBJECT = {"crowd": "iscrowd", "masks": "segmentation", "keypoints": "keypoints"}
"""Our columns, and their keys in `objects`."""


def _export(dataset: Dataset, has_plan: bool) -> ExportRows:
    return ExportRows(dataset, lambda rows: None, sample_rate=None, shard_bytes=1, has_plan=has_plan)


def to_pandas(dataset: Dataset, media: bool) -> Any:
    import pandas as pd

    export = _export(dataset, has_plan=False)
    frame = export.described(export.rows.load()).to_pandas()
    frame["label"] = pd.Categorical(frame["label"], Classes.of(dataset.rows).labels)
    if media and len(dataset) and export.kind != "text":
        opened = _picture if export.kind == "image" else audio.decode
        files = (data for batch in dataset.rows.batches() for data in dataset.read(batch))
        cells = pd.Series([None] * len(frame), dtype=object).to_numpy(copy=True)
        for number, data in enumerate(files):
            cells[number] = opened(data) if data else None
        frame.insert(0, export.kind, cells)
    return frame


def _picture(data: bytes) -> Any:
    """Upright, as its boxes assume. A plain file is not decoded until its pixels are used."""
    from PIL import Image

    from synth.data import image

    with image.opened(data) as found:
        is_plain = found.format in ("JPEG", "PNG") and found.mode in ("RGB", "L")
        is_plain = is_plain and not found.has_transparency_data
        may_be_turned = "exif" in found.info
    if is_plain and not (may_be_turned and image.orientation(data) != 1):
        return Image.open(io.BytesIO(data))
    return Image.fromarray(image.decode(data))


def to_hugging_face(dataset: Dataset, split: str | None) -> Any:
    """Each split is an Arrow file in the cache, which `datasets` maps. It lasts as long as the process."""
    try:
        import datasets
    except ImportError:
        raise SynthError("to_hf() needs Hugging Face's library: pip install datasets") from None
    if not len(dataset):
        raise SynthError(f"{dataset.name} has no rows to convert.")
    export, classes = _export(dataset, has_plan=True), Classes.of(dataset.rows)
    if split is not None and split not in export.splits:
        raise unknown("split", split, export.splits)
    features = _features(next(_tables(export, Rows.of(export.rows.slice(0, 1)), classes)).schema, classes)
    made = {}
    for name in [split] if split else export.splits:
        path = cache_entry("converted", uuid.uuid4().hex, source=scratch_folder()) / f"{name}.arrow"
        _write(path, _tables(export, export.splits[name], classes), features.arrow_schema)
        made[name] = datasets.Dataset.from_file(str(path), split=datasets.NamedSplit(name))
    return made[split] if split else datasets.DatasetDict(made)


def _write(path: Path, tables: Iterator[pa.Table], schema: pa.Schema) -> None:
    with whole_file(path) as file, pa.ipc.new_stream(file, schema) as writer:
        for table in tables:
            writer.write_table(table.cast(schema))


def _features(schema: pa.Schema, classes: Classes) -> Any:
    import datasets

    features = datasets.Features.from_arrow_schema(schema)
    media = {"image": datasets.Image(), "mask": datasets.Image(), "audio": datasets.Audio()}
    features.update({name: feature for name, feature in media.items() if name in schema.names})
    if classes.labels:
        features["label"] = datasets.ClassLabel(names=classes.labels)
    if classes.boxes:
        features["objects"]["category"] = datasets.List(datasets.ClassLabel(names=classes.boxes))
    return features


def _tables(export: ExportRows, rows: Rows, classes: Classes) -> Iterator[pa.Table]:
    for batch, media in export.batches(rows):
        columns = {} if export.kind == "text" else {export.kind: files_of(batch, media)}
        columns |= zip(batch.column_names, batch.columns, strict=True)
        if classes.labels:
            columns["label"] = pc.index_in(batch["label"], pa.array(classes.labels)).fill_null(-1)
        if "class_mask" in columns:
            masks = columns.pop("class_mask").to_pylist()
            columns["mask"] = pa.array([mask and {"bytes": mask, "path": None} for mask in masks], FILE)
        if "boxes" in columns:
            columns["objects"] = _objects(columns, classes.boxes)
        yield pa.table(columns)


def _objects(columns: dict[str, Any], names: list[str]) -> pa.Array:
    """It takes the columns of objects out. Boxes become COCO's: left, top, width and height."""
    numbers = {name: number for number, name in enumerate(names)}
    corners, labels = (columns.pop(name).to_pylist() for name in ("boxes", "box_labels"))
    boxes = [[[x, y, right - x, bottom - y] for x, y, right, bottom in own or ()] for own in corners]
    fields = {
        "bbox": pa.array(boxes, pa.list_(pa.list_(pa.float64()))),
        "category": pa.array(
            [[numbers.get(name, -1) for name in own or ()] for own in labels], pa.list_(pa.int64())
        ),
        "area": pa.array([[box[2] * box[3] for box in own] for own in boxes], pa.list_(pa.float64())),
    }
    fields |= {key: columns.pop(name).combine_chunks() for name, key in PER_OBJECT.items() if name in columns}
    if "segmentation" in fields:
        sizes = zip(columns["height"].to_pylist(), columns["width"].to_pylist(), strict=True)
        masks = zip(fields["segmentation"].to_pylist(), sizes, strict=True)
        runs = [
            own and [counts and {"counts": counts, "size": size} for counts in own] for own, size in masks
        ]
        fields["segmentation"] = pa.array(
            runs, pa.list_(pa.struct(dict.fromkeys(("counts", "size"), pa.list_(pa.int64()))))
        )
    return pa.StructArray.from_arrays(
        [*fields.values()], [*fields], mask=pa.array([own is None for own in corners])
    )
