"""The samples of torch Datasets and of lists, as rows with our headings."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from synth.data.objects import to_runs
from synth.errors import SynthError
from synth.formats.cell_table import Row
from synth.formats.in_memory import is_a, is_array
from synth.formats.listing import has_media_ending
from synth.formats.memory_cells import as_array

TORCHAUDIO = {
    "SPEECHCOMMANDS": ("label", "speaker_id", "utterance"),
    "LIBRISPEECH": ("text", "speaker_id", "chapter_id", "utterance_id"),
    "LJSPEECH": ("text", "normalized_text"),
}
"""What follows the wave and its rate in the tuples of these datasets."""
LOWEST_RATE = 4000
READ_TWICE = 16


def torch_rows(dataset: Any) -> Iterator[Row]:
    """The rows of a map-style dataset."""
    if not hasattr(dataset, "__len__"):
        raise SynthError(f"The {type(dataset).__name__} needs a __len__ for its samples to be read.")
    read = _reader(dataset)
    for number in range(len(dataset)):
        row = read(number)
        if number < READ_TWICE and not _is_same(row, read(number)):
            raise SynthError(
                f"Sample {number} of the {type(dataset).__name__} differs each time it is read, so its "
                "copies could not be kept out of a test split. Remove its random transforms."
            )
        yield row


def _reader(dataset: Any) -> Callable[[int], Row]:
    """It looks through `Subset` and `ConcatDataset` for the names of the classes."""
    kind = type(dataset).__name__
    if kind == "Subset" and is_a(dataset, "torch", kind):
        inner = _reader(dataset.dataset)
        return lambda number: inner(int(dataset.indices[number]))
    if kind == "ConcatDataset" and is_a(dataset, "torch", kind):
        readers, starts = [*map(_reader, dataset.datasets)], [0, *dataset.cumulative_sizes]
        return lambda number: readers[(own := bisect_right(starts, number) - 1)](number - starts[own])
    classes = None if getattr(dataset, "target_transform", None) else getattr(dataset, "classes", None)
    classes = classes if isinstance(classes, Sequence | np.ndarray) else ()
    if kind == "ImageFolder" and is_a(dataset, "torchvision", kind) and _reads_files_as_they_are(dataset):
        files = [({"bytes": None, "path": path}, target) for path, target in dataset.samples]
        return lambda number: row_of_sample(files[number], classes)
    return lambda number: row_of_sample(dataset[number], classes, TORCHAUDIO.get(kind, ()))


def _reads_files_as_they_are(folder: Any) -> bool:
    from torchvision.datasets.folder import default_loader

    return folder.transform is None and folder.target_transform is None and folder.loader is default_loader


def _is_same(first: Row, second: Row) -> bool:
    media = (name for name, cell in first.items() if is_array(cell) or is_a(cell, "PIL", "Image"))
    return all(as_array(first[name]).tobytes() == as_array(second.get(name)).tobytes() for name in media)


def row_of_sample(sample: Any, classes: Any = (), further: Sequence[str] = ()) -> Row:
    """A dictionary, `(sample, target, ...)`, torchaudio's `(wave, rate, target, ...)`, or a sample alone."""
    if hasattr(sample, "_asdict"):
        sample = sample._asdict()
    if isinstance(sample, Mapping) and not _is_media(sample):
        row = {str(name): cell for name, cell in sample.items()}
        return row | (_target(row.pop("label"), classes) if "label" in row else {})
    first, *rest = sample if isinstance(sample, tuple | list) and sample else (sample,)
    if _is_wave(first) and rest and isinstance(rest[0], int) and rest[0] >= LOWEST_RATE:
        row, rest = {"audio": first, "sample_rate": rest[0]}, rest[1:]
    else:
        row = {_heading(first): first}
    start = len(row)
    row |= zip(further, rest, strict=False)
    if rest and not further:
        row |= _target(rest[0], classes)
    named = len(further) or 1
    return row | {f"column_{start + number}": cell for number, cell in enumerate(rest[named:], named + 1)}


def _is_media(cell: Mapping[Any, Any]) -> bool:
    return {*cell} == {"bytes", "path"} or {"array", "sampling_rate"} <= {*cell} <= {
        "array",
        "sampling_rate",
        "path",
    }


def _is_wave(cell: Any) -> bool:
    return is_array(cell) and (cell.ndim == 1 or (cell.ndim == 2 and cell.shape[0] <= 2 < cell.shape[1]))


def _heading(sample: Any) -> str:
    if isinstance(sample, str | os.PathLike):
        return "path" if isinstance(sample, os.PathLike) or has_media_ending(sample) else "text"
    if _is_wave(sample) or (isinstance(sample, Mapping) and "array" in sample):
        return "audio"
    if (
        sample is None
        or isinstance(sample, Mapping | bytes)
        or is_array(sample)
        or is_a(sample, "PIL", "Image")
    ):
        return "image"
    raise SynthError(f"A sample must be an image, a wave, a text or a path, not {str(sample)[:80]}.")


def _target(target: Any, classes: Any) -> Row:
    """A class, one-hot or not; a mask; or objects, as torchvision's detectors or COCO have them."""
    if isinstance(target, Mapping):
        return _objects(target, classes) if "boxes" in target else {str(k): v for k, v in target.items()}
    if isinstance(target, list) and all(isinstance(item, Mapping) for item in target):
        return {"objects": target}
    if is_a(target, "PIL", "Image") or (is_array(target) and target.ndim > 1):
        return {"mask": target}
    if is_array(target) or isinstance(target, np.generic):
        values = as_array(target)
        if values.size > 1 and (values.sum() != 1 or values.min() < 0):
            return {"labels": values.tolist()}
        target = values.item() if values.size == 1 else int(values.argmax())
        if values.size > 1 and values.max() < 1:
            names = [str(_named(number, classes)) for number in range(len(values))]
            return {"label": _named(target, classes), "soft_labels": names, "soft_weights": values.tolist()}
    return {
        "label": _named(int(target) if isinstance(target, float) and target.is_integer() else target, classes)
    }


def _named(target: Any, classes: Any) -> Any:
    if type(target) is not int:
        return target
    return (
        None if target == -1 and len(classes) else classes[target] if 0 <= target < len(classes) else target
    )


def _objects(target: Mapping[str, Any], classes: Any) -> Row:
    boxes = target["boxes"]
    if is_a(boxes, "torchvision", "BoundingBoxes"):
        from torchvision.transforms.v2.functional import convert_bounding_box_format

        boxes = convert_bounding_box_format(boxes, new_format="XYXY")
    corners = as_array(boxes).reshape(-1, 4).tolist()
    labels = as_array(target["labels"]).tolist() if "labels" in target else ["object"] * len(corners)
    row = {"boxes": corners, "box_labels": [str(_named(label, classes)) for label in labels]}
    if "masks" in target:
        row["masks"] = [to_runs(mask) for mask in as_array(target["masks"])]
    if "keypoints" in target:
        row["keypoints"] = [points.ravel().tolist() for points in as_array(target["keypoints"])]
    if "iscrowd" in target:
        row["crowd"] = as_array(target["iscrowd"]).astype(bool).tolist()
    read = {"boxes", "labels", "masks", "keypoints", "iscrowd", "area"}
    return row | {name: cell for name, cell in target.items() if name not in read}
