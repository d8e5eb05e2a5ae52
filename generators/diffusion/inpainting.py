"""Repainting an image's background, with its annotated objects left as they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data import image
from synth.data.columns import Array, to_numpy
from synth.data.objects import Objects
from synth.data.rows import Rows
from synth.errors import SynthError


def annotated(rows: Rows) -> Rows:
    """The rows that have a box or a class mask."""
    keep = np.zeros(len(rows), bool)
    if "class_mask" in rows.column_names:
        keep |= ~rows.is_null("class_mask")
    if "boxes" in rows.column_names:
        keep |= rows.compute(_has_boxes, "boxes")
    if not keep.any():
        raise SynthError("--inpaint keeps the annotated objects, and no training image has a box or a mask.")
    return rows.subset(keep)


def _has_boxes(batch: pa.Table) -> Array:
    return to_numpy(pc.list_value_length(batch["boxes"]).fill_null(0)) > 0


def foreground(objects: Objects, height: int, width: int) -> Array:
    """bool `[H, W]`: each object's mask, or its box if it has none, and every class of a class mask but 0."""
    kept = np.zeros((height, width), bool) if objects.class_mask is None else objects.class_mask != 0
    for number, box in enumerate(objects.boxes.clip(0)):
        if objects.masks is not None and objects.masks[number].any():
            kept |= objects.masks[number] != 0
        else:
            (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
            kept[top:bottom, left:right] = True
    return kept


@dataclass(frozen=True)
class Inpainting:
    """One parent. The model sees all of it, letterboxed to its own size."""

    pixels: Array
    """uint8 `[H, W, 3]`."""
    kept: Array
    size: tuple[int, int]
    """The model's width and height."""

    @classmethod
    def of(cls, data: bytes, row: Mapping[str, Any], size: tuple[int, int]) -> Self:
        pixels = np.atleast_3d(image.decode(data))
        kept = foreground(Objects.from_row(row) or Objects(), *pixels.shape[:2])
        return cls(np.broadcast_to(pixels, (*kept.shape, 3)).copy(), kept, size)

    @property
    def _fitted_size(self) -> tuple[int, int]:
        own = np.array(self.kept.shape[::-1])
        width, height = np.rint(own * (self.size / own).min()).clip(1).astype(int).tolist()
        return width, height

    def inputs(self) -> tuple[Array, Array]:
        """The image at the model's size, and a mask that is true where the model is to paint."""
        width, height = self._fitted_size
        margins = (0, self.size[1] - height), (0, self.size[0] - width)
        pixels, kept = (
            _resized(plane, (width, height)) for plane in (self.pixels, self.kept * np.uint8(255))
        )
        return np.pad(pixels, (*margins, (0, 0)), "edge"), np.pad(kept < 128, margins, constant_values=True)

    def composite(self, painted: Array) -> Array:
        """The parent's own pixels on the objects, and the model's around them, at the parent's size."""
        width, height = self._fitted_size
        background = np.atleast_3d(_resized(painted[:height, :width], self.kept.shape[::-1]))
        return np.where(self.kept[..., None], self.pixels, background)


def _resized(pixels: Array, size: tuple[int, int]) -> Array:
    from PIL import Image

    return np.asarray(Image.fromarray(pixels).resize(size))
