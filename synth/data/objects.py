"""An image's annotations: objects with boxes, masks and keypoints, and a mask of classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from synth.data.columns import Array
from synth.data.skeletons import from_text, to_text

COLUMNS = ("boxes", "box_labels", "crowd", "masks", "keypoints", "skeletons", "class_mask", "ignore_index")
SOFT_COLUMNS = ("soft_labels", "soft_weights")
IGNORE_INDEX, WIDE_IGNORE_INDEX = 255, 65535
"""For masks of up to 255 classes, and of more."""
PER_OBJECT = ("boxes", "labels", "crowd", "masks", "keypoints", "skeletons")


def to_runs(mask: Array) -> list[int]:
    """COCO's run lengths: down each column in turn, starting with a run of zeros."""
    flat = mask.ravel("F") != 0
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    runs: list[int] = np.diff(changes, prepend=0, append=flat.size).tolist()
    return runs


def from_runs(runs: Sequence[int], height: int, width: int) -> Array:
    values = (np.arange(len(runs)) % 2).astype(np.uint8)
    return np.ascontiguousarray(np.repeat(values, runs).reshape(width, height).T)


@dataclass(frozen=True)
class Objects:
    """One image's annotations. Coordinates are in pixels from the top left corner of the upright image."""

    boxes: Array = field(default_factory=lambda: np.zeros((0, 4)))
    """`[K, 4]`: left, top, right, bottom."""
    labels: Array = field(default_factory=lambda: np.zeros(0, object))
    """`[K]` names or numbers."""
    crowd: Array | None = None
    masks: Array | None = None
    """uint8 `[K, H, W]`, 0 or 1. An object that has no mask has zeros."""
    keypoints: Array | None = None
    """`[K, P, 3]`: x, y and COCO's visibility, where 0 means absent."""
    class_mask: Array | None = None
    """`[H, W]` class numbers."""
    skeletons: Array | None = None
    """`[K]`: the `Skeleton` of each object's class, or None."""
    ignore_index: int = IGNORE_INDEX
    """What `class_mask` holds where no class is known."""

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self | None:
        """The annotations in a dataset's row, if it has any."""
        from synth.data.image import decode_mask

        boxes, class_mask = row.get("boxes"), row.get("class_mask")
        if boxes is None and class_mask is None:
            return None
        count, size = len(boxes or ()), (row["height"], row["width"])
        masks = keypoints = skeletons = None
        if row.get("masks") is not None:
            drawn = [from_runs(runs or [size[0] * size[1]], *size) for runs in row["masks"]]
            masks = np.array(drawn, np.uint8).reshape(count, *size)
        if row.get("keypoints") is not None:
            keypoints = stack_keypoints([np.reshape(points or [], (-1, 3)) for points in row["keypoints"]])
        if keypoints is not None and row.get("skeletons"):
            skeletons = np.array([*map(from_text(row["skeletons"]).get, row["box_labels"])], object)
        classes = None if class_mask is None else decode_mask(class_mask)
        stated = row.get("ignore_index")
        return cls(
            np.array(boxes or (), np.float64).reshape(count, 4),
            np.array(row.get("box_labels") or [None] * count, object),
            None if row.get("crowd") is None else np.array(row["crowd"], bool),
            masks,
            keypoints,
            classes,
            skeletons,
            usual_ignore_index(classes) if stated is None else int(stated),
        )

    @classmethod
    def from_masks(cls, masks: Array, labels: Sequence[str | None]) -> Self:
        """Objects with masks `[K, H, W]`, each in the tightest box."""
        import cv2

        masks = np.asarray(masks, bool).astype(np.uint8)
        boxes = np.array([cv2.boundingRect(mask) for mask in masks], np.float64).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        return cls(boxes, np.array(labels, object), masks=masks)

    def to_columns(self) -> dict[str, Any]:
        from synth.data.image import encode

        columns = {"boxes": self.boxes.round(2).tolist(), "box_labels": self.labels.tolist()}
        if self.crowd is not None:
            columns["crowd"] = self.crowd.tolist()
        if self.masks is not None:
            columns["masks"] = [to_runs(mask) if mask.any() else None for mask in self.masks]
        if self.keypoints is not None:
            columns["keypoints"] = [points.round(2).ravel().tolist() for points in self.keypoints]
        if self.skeletons is not None:
            known = {label: each for label, each in zip(self.labels, self.skeletons, strict=True) if each}
            columns["skeletons"] = to_text(known) if known else None
        if self.class_mask is not None:
            columns["class_mask"] = encode(self.class_mask).data
            if self.ignore_index != IGNORE_INDEX:
                columns["ignore_index"] = self.ignore_index
        return columns

    def take(self, which: Array) -> Self:
        each: dict[str, Any] = {name: getattr(self, name) for name in PER_OBJECT}
        return replace(self, **{name: value[which] for name, value in each.items() if value is not None})

    def flip_idx(self) -> Array | None:
        """`[K, P]`: which keypoint each becomes in a mirror image, if any object has left and right ones."""
        if self.keypoints is None or self.skeletons is None:
            return None
        if not any(each and each.flip_idx for each in self.skeletons):
            return None
        count = self.keypoints.shape[1]
        return np.array([each.order(count) if each else range(count) for each in self.skeletons], np.int64)

    def mirrored(self) -> Self:
        """With left and right keypoints in each other's places."""
        if self.keypoints is None or (order := self.flip_idx()) is None:
            return self
        return replace(self, keypoints=np.take_along_axis(self.keypoints, order[..., None], 1))

    def wide_class_mask(self) -> Array:
        """`class_mask` in a type that can hold `ignore_index`."""
        assert self.class_mask is not None
        return self.class_mask.astype(np.result_type(self.class_mask, np.min_scalar_type(self.ignore_index)))

    def clipped(self, height: int, width: int) -> Self:
        """Boxes cut at the image's edges, and keypoints beyond them absent."""
        boxes, points = self.boxes.clip(0, [width, height, width, height]), self.keypoints
        if points is not None:
            inside = ((points[..., :2] >= 0) & (points[..., :2] <= [width, height])).all(-1)
            points = points * (inside & (points[..., 2] > 0))[..., None]
        return replace(self, boxes=boxes, keypoints=points)


def usual_ignore_index(class_mask: Array | None) -> int:
    wide = class_mask is not None and class_mask.max(initial=0) > IGNORE_INDEX
    return WIDE_IGNORE_INDEX if wide else IGNORE_INDEX


def stack_keypoints(each: Sequence[Array]) -> Array:
    """Objects with fewer points than the others get absent ones."""
    stacked = np.zeros((len(each), max(map(len, each), default=0), 3))
    for place, points in zip(stacked, each, strict=True):
        place[: len(points)] = points
    return stacked


def label_shares(row: Mapping[str, Any]) -> dict[str, float]:
    """A row's soft target, or else its label with all the weight."""
    if row.get("soft_labels"):
        return dict(zip(row["soft_labels"], row["soft_weights"], strict=True))
    return {} if row["label"] is None else {row["label"]: 1.0}
