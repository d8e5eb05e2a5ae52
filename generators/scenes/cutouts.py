"""Objects cut out of a dataset's images, by their masks, their transparency or their boxes."""

from typing import Any

import numpy as np
from PIL import ImageOps

from synth.data import image
from synth.data.columns import Array
from synth.data.dataset import Sample
from synth.data.objects import from_runs

WHOLE = -1
"""The object number of an image that is one cut-out."""
MOST_OF_ANOTHER = 0.3
"""A box that holds more of another object is not cut out: that object would be pasted with no label."""
FEATHER = 0.04
"""A box fades into its background over this share of its shorter side, on each side of its edge."""
MAY_BE_TRANSPARENT = ("png", "webp", "tif", "gif", "avif", "heic")


def is_outlined(row: dict[str, Any], number: int) -> bool:
    """Whether an object's shape is known, and not only its box."""
    return number == WHOLE or bool(row.get("masks") and row["masks"][number])


def usable_objects(row: dict[str, Any], min_side: int) -> list[int]:
    """The numbers of the marked objects that can be cut out."""
    boxes = np.reshape(row.get("boxes") or (), (-1, 4))
    sides = boxes[:, 2:] - boxes[:, :2]
    usable = (sides.min(1) >= min_side) & ~np.array(row.get("crowd") or [False] * len(boxes), bool)

    def holds_another(number: int) -> bool:
        inside = boxes.reshape(-1, 2, 2).clip(boxes[number, :2], boxes[number, 2:])
        held = (inside[:, 1] - inside[:, 0]).prod(1) > MOST_OF_ANOTHER * sides.prod(1)
        return bool(np.delete(held, number).any())

    return [n for n in np.flatnonzero(usable).tolist() if is_outlined(row, n) or not holds_another(n)]


def _rgba(data: bytes) -> Array:
    with image.opened(data) as opened:
        return np.array(ImageOps.exif_transpose(opened).convert("RGBA"))


def is_cutout(data: bytes) -> bool:
    with image.opened(data) as opened:
        if not opened.has_transparency_data:
            return False
    solid = _rgba(data)[..., 3] >= 128
    return bool(solid.any() and not solid.all())


def label_of(row: dict[str, Any], number: int) -> str:
    """A cut-out that lies in no class folder is named after its file."""
    if number != WHOLE:
        return str(row["box_labels"][number])
    return str(row["label"] or (row.get("file") or "object").rpartition("/")[2].partition(".")[0])


def cut_out(sample: Sample, number: int) -> Array:
    """uint8 RGBA, cropped to the object."""
    if number == WHOLE:
        pixels = _rgba(sample.data or b"")
    else:
        colours = np.atleast_3d(sample.decode())
        if is_outlined(sample.row, number):
            alpha = from_runs(sample["masks"][number], *colours.shape[:2]) * 255
        else:
            alpha = _feathered(sample["boxes"][number], *colours.shape[:2])
        pixels = np.dstack([np.broadcast_to(colours, (*alpha.shape, 3)), alpha])
    rows, columns = (np.flatnonzero(pixels[..., 3].any(axis)) for axis in (1, 0))
    return np.ascontiguousarray(pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])


def _feathered(box: list[float], height: int, width: int) -> Array:
    """An alpha channel that is half opaque along the box's edge."""
    left, top, right, bottom = box
    y, x = (np.arange(length, dtype=np.float32) + 0.5 for length in (height, width))
    depth = np.minimum.outer(np.minimum(y - top, bottom - y), np.minimum(x - left, right - x))
    reach = max(FEATHER * min(right - left, bottom - top), 1)
    return np.asarray(np.rint((0.5 + depth / reach / 2).clip(0, 1) * 255).astype(np.uint8))
