"""Fitting a source's annotations to the image as it is shown."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from synth.data import image
from synth.data.columns import Array
from synth.data.media import Media
from synth.data.objects import Objects, from_runs, stack_keypoints, to_runs
from synth.data.skeletons import Skeleton
from synth.errors import SynthError
from synth.formats.annotations import SHARES, Annotations
from synth.formats.mask_pictures import class_numbers, named_by_class, with_segments

MIRRORS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}
"""The EXIF orientations that swap the axes, and whether each then mirrors x and y."""
STRETCH = 0.02


def fit_annotations(annotations: Annotations, media: Media) -> dict[str, Any]:
    """The annotation columns of the image's row."""
    size = media.measured["width"], media.measured["height"]
    columns, objects, class_mask = {}, annotations.objects, None
    try:
        if annotations.mask:
            files = (annotations.mask, *annotations.further_masks)
            layers = [class_numbers(file.read(), annotations.colours) for file in files]
            if any(layer.shape != size[::-1] for layer in layers):
                raise SynthError("it is not the size of its image")
            class_mask = np.max(layers, 0)
        if annotations.segments and objects is not None:
            objects = with_segments(objects, annotations.segments.read())
    except SynthError as error:
        raise SynthError(f"bad mask: {error}") from error
    if objects is not None:
        frame, names = _Frame(annotations.frame or size, size, media), [*(annotations.colours or ())]
        try:
            objects = [
                named_by_class(item, frame.mask(item["segmentation"]), class_mask, names)
                if item["label"] is None
                else item
                for item in objects
            ]
            columns = _fit_objects(objects, frame, annotations.own_skeletons())
        except SynthError:
            raise
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise SynthError("damaged annotation: a box, mask or keypoint is malformed") from error
    if class_mask is not None:
        columns["class_mask"] = image.encode(class_mask).data
    return columns


def _same_shape(drawn: Sequence[float], shown: Sequence[float]) -> bool:
    """Whether one could be the other, resized and rounded."""
    return (
        abs(drawn[0] * shown[1] - drawn[1] * shown[0]) <= max(*drawn, *shown) + STRETCH * drawn[0] * shown[1]
    )


class _Frame:
    """Annotations that give a turned photo's size as it is stored were drawn before the turn."""

    def __init__(self, drawn: tuple[float, float], shown: tuple[int, int], media: Media) -> None:
        fits = drawn == SHARES or _same_shape(drawn, shown)
        swapped = drawn == shown[::-1] != shown or (not fits and _same_shape(drawn, shown[::-1]))
        self.mirrors = MIRRORS.get(image.orientation(media.data)) if swapped else None
        if not fits and not self.mirrors:
            raise SynthError("wrong size: the annotations are for an image of another shape")
        self.drawn, self.shown = np.array(drawn), np.array(shown)

    def points(self, points: Any) -> Array:
        share = np.array(points, np.float64).reshape(-1, 2) / self.drawn
        if not np.isfinite(share).all():
            raise ValueError
        if self.mirrors:
            share = np.where(self.mirrors, 1 - share[:, ::-1], share[:, ::-1])
        return np.asarray(share * self.shown)

    def mask(self, segmentation: Any) -> Array:
        if isinstance(segmentation, list):
            mask = np.zeros(self.shown[::-1], np.uint8)
            for polygon in _polygons(segmentation):
                mask |= _inside(self.points(polygon), mask.shape)
            return mask
        runs, (height, width) = segmentation["counts"], segmentation.get("size", self.shown[::-1])
        runs = _unpack_runs(runs) if isinstance(runs, str) else runs
        if sum(runs) != height * width or height * width > image.MAX_PIXELS:
            raise ValueError
        mask = from_runs(runs, height, width)
        if self.mirrors:
            mask = mask.T[:: -1 if self.mirrors[1] else 1, :: -1 if self.mirrors[0] else 1]
        if not _same_shape(mask.shape[::-1], self.shown.tolist()):
            raise SynthError("wrong size: a mask is for an image of another shape")
        return cv2.resize(mask, self.shown.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)


def _polygons(segmentation: list[Any]) -> list[Any]:
    """Some writers leave out the list around a single polygon."""
    return segmentation if isinstance(segmentation[0], list) else [segmentation]


def _inside(corners: Array, shape: tuple[int, ...]) -> Array:
    """The pixels whose centres a polygon holds. OpenCV would add the outline, which fattens small objects."""
    (x0, y0), (x1, y1) = (corners - 0.5).T, (np.roll(corners, -1, 0) - 0.5).T
    lines = np.arange(shape[0])[:, None]
    rows, edges = np.nonzero((y0 <= lines) != (y1 <= lines))
    crossings = x0[edges] + (rows - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    flips = np.zeros((shape[0], shape[1] + 1), np.uint8)
    np.bitwise_xor.at(flips, (rows, np.ceil(crossings).clip(0, shape[1]).astype(int)), 1)
    return np.asarray(np.bitwise_xor.accumulate(flips, 1)[:, :-1])


def _fit_objects(
    objects: list[dict[str, Any]], frame: _Frame, skeletons: dict[str, Skeleton]
) -> dict[str, Any]:
    boxes, masks, keypoints = [], [], []
    for item in objects:
        outline = item.get("segmentation")
        mask = frame.mask(outline) if outline else None
        given = np.array(item.get("keypoints") or [], np.float64).reshape(-1, 3)
        points = np.column_stack([frame.points(given[:, :2]), given[:, 2]])
        if item.get("bbox"):
            x, y, width, height = map(float, item["bbox"])
            corners = frame.points([x, y, x + width, y + height])
        elif isinstance(outline, list):
            corners = frame.points(np.concatenate(_polygons(outline)))
        elif mask is None:
            corners = _around(points[points[:, 2] > 0, :2])
        else:
            left, top, across, down = cv2.boundingRect(np.asarray(mask, np.uint8))
            corners = np.array([[left, top], [left + across, top + down]])
        boxes.append([*corners.min(0), *corners.max(0)])
        masks.append(None if mask is None else to_runs(mask))
        keypoints.append(points)
    fitted = Objects(
        np.array(boxes, np.float64).reshape(-1, 4),
        np.array([item["label"] for item in objects], object),
        np.array([bool(float(item.get("iscrowd") or 0)) for item in objects], bool),
    )
    _check_boxes(fitted.boxes, frame)
    if any(map(len, keypoints)):
        own = np.array([*map(skeletons.get, fitted.labels)], object) if skeletons else None
        fitted = replace(fitted, keypoints=stack_keypoints(keypoints), skeletons=own)
    return fitted.clipped(*frame.shown[::-1]).to_columns() | ({"masks": masks} if any(masks) else {})


def _around(points: Array) -> Array:
    """The corners of a box that holds the points, and is at least a pixel wide and high."""
    low, high = points.min(0), points.max(0)
    spare = (1 - (high - low)).clip(0) / 2
    return np.array([low - spare, high + spare])


def _check_boxes(boxes: Array, frame: _Frame) -> None:
    """Either fault shows that the numbers mean something else than the format says."""
    if (boxes[:, :2] > frame.shown + 1).any() or (boxes[:, 2:] < -1).any():
        raise SynthError("damaged annotation: a box lies outside its image")
    if 0 < boxes.max(initial=0) <= 1.01 and (boxes % 1).any():
        raise SynthError("damaged annotation: the boxes run from 0 to 1, and not in pixels")


def _unpack_runs(text: str) -> list[int]:
    """COCO's packed runs: signed, five bits a character, from the fourth on relative to two before."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            value -= bool(code & 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
