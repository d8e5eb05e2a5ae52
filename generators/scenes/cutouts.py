"""Objects cut out of a dataset's images, by their masks or by their transparency."""

from typing import Any

import numpy as np
from PIL import ImageOps

from synth.data import image
from synth.data.columns import Array
from synth.data.dataset import Sample
from synth.data.objects import from_runs

WHOLE = -1
"""The object number of an image that is one cut-out."""
MIN_SIDE = 24
"""A smaller masked object is mostly outline error."""
MAY_BE_TRANSPARENT = ("png", "webp", "tif", "gif", "avif", "heic")


def masked_objects(row: dict[str, Any]) -> list[int]:
    crowd = row.get("crowd") or [False] * len(row.get("masks") or ())
    return [
        number
        for number, (runs, box) in enumerate(
            zip(row.get("masks") or (), row.get("boxes") or (), strict=False)
        )
        if runs and not crowd[number] and min(box[2] - box[0], box[3] - box[1]) >= MIN_SIDE
    ]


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
        mask = from_runs(sample["masks"][number], *colours.shape[:2])
        pixels = np.dstack([np.broadcast_to(colours, (*mask.shape, 3)), mask * 255])
    rows, columns = (np.flatnonzero(pixels[..., 3].any(axis)) for axis in (1, 0))
    return np.ascontiguousarray(pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
