"""Boxes, masks and keypoints, moved as their image is."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.data.objects import Objects, stack_keypoints

from .steps import WARP

MIN_SIDE = 1
"""An object whose box is cut to less than this many pixels is gone."""


def warp_by_steps(
    objects: Objects,
    steps: Array,
    size: tuple[int, int],
    mirrored: Callable[[Objects], Objects],
    min_visible: float,
) -> Objects:
    for step in steps[steps[:, 0] == WARP]:
        backward = step[1:7].reshape(2, 3).astype(np.float64)
        objects = warp_objects(objects, backward, size, min_visible)
        if objects.keypoints is not None and np.linalg.det(backward[:, :2]) < 0:
            objects = mirrored(objects)
    return objects


def warp_by_crop(objects: Objects, box: Array, size: tuple[int, int], min_visible: float) -> Objects:
    """After the box (left, top, right, bottom) is cut out and resized."""
    return warp_objects(objects, crop_matrix(box, size), size, min_visible)


def crop_matrix(box: Array, size: tuple[int, int]) -> Array:
    across, down = (box[2] - box[0]) / size[1], (box[3] - box[1]) / size[0]
    return np.array([[across, 0, box[0] + (across - 1) / 2], [0, down, box[1] + (down - 1) / 2]])


def warp_objects(objects: Objects, backward: Array, size: tuple[int, int], min_visible: float) -> Objects:
    """`backward` takes the index of an output pixel to that of its source."""
    slack = abs(np.linalg.inv(backward[:, :2])).max()
    warped = warp_whole(objects, backward, size)
    if min_visible:
        kept = is_visible(box_areas(warped.clipped(*size).boxes), warped.boxes, min_visible)
        warped, objects = warped.take(kept), objects.take(kept)
    return clip_objects(warped, objects, size, slack)


def box_areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(1))


def is_visible(areas: Array, boxes: Array, min_visible: float) -> Array:
    """Whether what is left of each box is enough of it. Rounding does not count as a cut."""
    return np.asarray(areas >= min_visible * box_areas(boxes) * (1 - 1e-6))


def warp_whole(objects: Objects, backward: Array, size: tuple[int, int]) -> Objects:
    """As `warp_objects`, but no object is cut or dropped."""
    import cv2

    forward = np.linalg.inv(backward[:, :2])

    def move(points: Array) -> Array:
        return np.asarray((points - 0.5 - backward[:, 2]) @ forward.T + 0.5)

    def warp(mask: Array, fill: int = 0) -> Array:
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(mask, backward, size[::-1], flags=flags, borderValue=(fill,))

    corners = move(objects.boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]])
    changes: dict[str, Any] = {"boxes": np.concatenate([corners.min(1), corners.max(1)], 1)}
    if objects.keypoints is not None:
        changes["keypoints"] = np.concatenate(
            [move(objects.keypoints[..., :2]), objects.keypoints[..., 2:]], 2
        )
    if objects.class_mask is not None:
        classes = objects.wide_class_mask()
        changes["class_mask"] = warp(classes.astype(np.float32), objects.ignore_index).astype(classes.dtype)
    if objects.masks is not None:
        changes["masks"] = np.array([warp(mask) for mask in objects.masks], np.uint8).reshape(-1, *size)
    return replace(objects, **changes)


def clip_objects(objects: Objects, before: Objects, size: tuple[int, int], slack: float = 1) -> Objects:
    """Cut boxes to the image and to what is left of their masks, and drop the objects that are gone."""
    import cv2

    clipped = objects.clipped(*size)
    boxes = clipped.boxes.copy()
    if objects.masks is not None and before.masks is not None:
        for box, mask, earlier in zip(boxes, objects.masks, before.masks, strict=True):
            left, top, width, height = cv2.boundingRect(mask)
            if width:
                extent = np.array([left, top, left + width, top + height])
                loose = (extent - box) * [1, 1, -1, -1] > slack
                box[loose] = extent[loose]
            elif earlier.any():
                box[:] = 0
    sides, uncut = boxes[:, 2:] - boxes[:, :2], objects.boxes[:, 2:] - objects.boxes[:, :2]
    return replace(clipped, boxes=boxes).take(((sides > 0) & (sides >= np.minimum(uncut, MIN_SIDE))).all(1))


def paste(
    objects: Objects | None, pasted: Objects | None, box: Array, size: tuple[int, int], min_visible: float = 0
) -> Objects | None:
    """What shows of an image's objects outside the box, and of another's inside it."""
    if objects is None and pasted is None:
        return None
    inside = np.zeros(size, np.uint8)
    inside[box[1] : box[3], box[0] : box[2]] = 1
    own, other = objects or Objects(), pasted or Objects()
    if min_visible:
        own_inside, other_inside = (
            box_areas(o.boxes.clip(box[[0, 1, 0, 1]], box[[2, 3, 2, 3]])) for o in (own, other)
        )
        own = own.take(is_visible(box_areas(own.boxes) - own_inside, own.boxes, min_visible))
        other = other.take(is_visible(other_inside, other.boxes, min_visible))
    both = join(_showing(own, 1 - inside), _showing(other, inside), size)
    if own.class_mask is None and other.class_mask is None:
        return both
    ignored = (other if own.class_mask is None else own).ignore_index
    own_classes, other_classes = (_classes(each, ignored) for each in (own, other))
    return replace(both, class_mask=np.where(inside, other_classes, own_classes), ignore_index=ignored)


def _classes(objects: Objects, ignored: int) -> Array:
    """The mask of classes with this ignore value. All of an image that has no mask is ignored."""
    blank = np.array(ignored, np.min_scalar_type(ignored))
    if objects.class_mask is None:
        return blank
    return np.where(objects.class_mask == objects.ignore_index, blank, objects.class_mask)


def _showing(objects: Objects, shown: Array) -> Objects:
    import cv2

    boxes, points = objects.boxes.clip(0, [*shown.shape[::-1]] * 2), objects.keypoints
    for box in boxes:
        (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
        x, y, width, height = cv2.boundingRect(shown[top:bottom, left:right])
        box[:2] = np.maximum(box[:2], [left + x, top + y])
        box[2:] = np.minimum(box[2:], [left + x + width, top + y + height])
    if points is not None:
        across, down = np.moveaxis(
            points[..., :2].astype(int).clip(0, np.subtract(shown.shape[::-1], 1)), 2, 0
        )
        points = points * shown[down, across, None]
    masks = None if objects.masks is None else objects.masks * shown
    return clip_objects(replace(objects, boxes=boxes, masks=masks, keypoints=points), objects, shown.shape)


def join(first: Objects, second: Objects, size: tuple[int, int]) -> Objects:
    """The objects of both, and the first's mask of classes."""

    def both(name: str, blank: Array | None) -> list[Any] | None:
        if getattr(first, name) is None and getattr(second, name) is None:
            return None
        each = (
            [blank] * len(o.boxes) if getattr(o, name) is None else getattr(o, name) for o in (first, second)
        )
        return [value for values in each for value in values]

    crowd, masks = both("crowd", np.array(False)), both("masks", np.zeros(size, np.uint8))
    points, skeletons = both("keypoints", np.zeros((0, 3))), both("skeletons", None)
    labelled = [o.labels for o in (first, second) if len(o.labels)]
    return Objects(
        np.concatenate([first.boxes, second.boxes]),
        np.concatenate(labelled) if labelled else first.labels,
        None if crowd is None else np.array(crowd, bool),
        None if masks is None else np.array(masks, np.uint8).reshape(-1, *size),
        None if points is None else stack_keypoints(points),
        first.class_mask,
        None if skeletons is None else np.array(skeletons, object),
        first.ignore_index,
    )
