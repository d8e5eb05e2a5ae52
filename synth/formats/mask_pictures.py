"""Masks that come as pictures: of classes by colour, and of objects by number."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from synth.data import image, jpeg
from synth.data.columns import Array
from synth.data.objects import IGNORE_INDEX, to_runs
from synth.errors import SynthError
from synth.formats.annotations import Item
from synth.formats.source_file import SourceFile

VOC_VOID = (224, 224, 192)
PACKED = np.array([1, 256, 65536])
"""COCO's panoptic number of a colour."""
JPEG_NOISE = 32
MIN_OVERLAP = 0.3
FEW_LEVELS, FLAT_SHARE = 32, 0.8


def are_photos(files: Sequence[SourceFile]) -> bool:
    """Whether most are. A mask has few levels, or else is flat but for its edges."""
    votes = []
    for file in files:
        with suppress(SynthError):
            levels = np.atleast_3d(image.decode(file.read()))[..., 0]
            votes.append(len(np.unique(levels)) > FEW_LEVELS and (np.diff(levels) == 0).mean() < FLAT_SHARE)
    return 2 * sum(votes) > len(votes)


def read_as_grey(file: SourceFile) -> bytes:
    """BUSI saves some masks with one bit and others with eight. White is 255 in both."""
    data = file.read()
    is_one_bit = data.startswith(b"\x89PNG") and data[24:26] == b"\x01\x00"
    return image.encode(image.decode_mask(data) * np.uint8(255)).data if is_one_bit else data


def class_numbers(data: bytes, colours: dict[str, tuple[int, ...]] | None) -> Array:
    """A label map says which class each colour is."""
    if data.startswith(jpeg.START):
        return _black_and_white(np.atleast_3d(image.decode(data))[..., 0])
    if colours and (pixels := image.decode(data)).ndim == 3:
        known = {int(PACKED @ VOC_VOID): IGNORE_INDEX}
        known |= {int(PACKED @ colour): number for number, colour in enumerate(colours.values())}
        shown, places = np.unique(pixels @ PACKED, return_inverse=True)
        if known.keys() >= {*shown.tolist()}:
            numbers = np.array([known[colour] for colour in shown.tolist()])
            return np.asarray(numbers.astype(np.min_scalar_type(numbers.max()))[places])
    return image.decode_mask(data)


def _black_and_white(levels: Array) -> Array:
    """JPEG blurs class numbers, and only two that lie far apart can be told again."""
    is_grey = (levels > JPEG_NOISE) & (levels < 255 - JPEG_NOISE)
    is_faint = levels.any() and levels.max() <= JPEG_NOISE
    if is_faint or is_grey.sum() > (levels >= 255 - JPEG_NOISE).sum():
        raise SynthError("a JPEG cannot hold class numbers, so save it as a PNG")
    return np.where(levels > 127, np.uint8(255), np.uint8(0))


def with_segments(objects: list[Item], data: bytes) -> list[Item]:
    """Each object with its pixels as its `segmentation`: by its `segment`, or else by its box."""
    pixels = image.decode(data)
    numbers = pixels @ PACKED if pixels.ndim == 3 else pixels
    if all("segment" in item for item in objects):
        return [item | _outline(numbers == item["segment"]) for item in objects]
    objects = [*objects]
    void = int(PACKED @ VOC_VOID) if pixels.ndim == 3 else IGNORE_INDEX
    masks = [numbers == number for number in np.unique(numbers).tolist() if number not in (0, void)]
    extents = [cv2.boundingRect(mask.view(np.uint8)) for mask in masks]
    boxed = [i for i, item in enumerate(objects) if "bbox" in item]
    pairs = [(_overlap(extent, objects[i]["bbox"]), i, k) for i in boxed for k, extent in enumerate(extents)]
    spare = {*range(len(masks))}
    for overlap, i, k in sorted(pairs, reverse=True):
        if overlap >= MIN_OVERLAP and k in spare and "segmentation" not in objects[i]:
            objects[i] = objects[i] | _outline(masks[k])
            spare.remove(k)
    return objects + [_outline(masks[k]) | {"label": None} for k in sorted(spare)]


def _outline(mask: Array) -> Item:
    return {"segmentation": {"counts": to_runs(mask), "size": mask.shape}}


def _overlap(first: Any, second: Any) -> float:
    """Intersection over union, of boxes as x, y, width and height."""
    a, b = np.reshape(first, (2, 2)), np.reshape(second, (2, 2))
    shared = (np.minimum(a.sum(0), b.sum(0)) - np.maximum(a[0], b[0])).clip(0).prod()
    return float(shared / (a[1].prod() + b[1].prod() - shared))


def named_by_class(item: Item, mask: Array, classes: Array | None, names: list[str]) -> Item:
    """An object that only the picture of objects shows has the class of its pixels."""
    number = np.bincount(classes[mask > 0]).argmax() if classes is not None else len(names)
    if number >= len(names):
        raise SynthError("bad mask: it shows an object that has no box, and no class in a label map")
    return item | {"label": names[number]}
