"""A dataset's objects as the lines of YOLO's label files."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.objects import from_runs
from synth.data.skeletons import Skeleton, padded
from synth.errors import SynthError
from synth.formats.box_classes import skeletons_of
from synth.formats.cell_table import Row

SEGMENTS = "segments"
"""A folder like `labels`, whose lines are the same objects' polygons, or a class alone."""


class YoloLines:
    """For `segmentation`, the labels are polygons. Otherwise boxes, with any polygons beside them."""

    def __init__(self, dataset: Dataset, names: dict[int, str], segmentation: bool) -> None:
        rows = dataset.table
        self.numbers = {name: number for number, name in names.items()}
        self.skeletons = {name: own for name, own in skeletons_of(dataset).items() if name in self.numbers}
        self.has_masks = bool(_longest(rows, "masks"))
        if segmentation and not self.has_masks:
            raise SynthError("No object has a mask. For boxes, use --format yolo.")
        self.segmentation, self.has_points = segmentation, bool(points := _longest(rows, "keypoints") // 3)
        self.points = 0 if segmentation else points
        if self.points:
            self.points = max([self.points, *(own.size for own in self.skeletons.values())])
        self.crowds = self.rectangles = 0

    def files(self, row: Row) -> dict[str, str]:
        """The text of the image's label files, by folder."""
        size = np.array([row["width"], row["height"]])
        labels, segments = [], []
        for i, box in enumerate(row["boxes"]):
            runs, points, crowd = (row[c][i] if row.get(c) else None for c in ("masks", "keypoints", "crowd"))
            if crowd:
                self.crowds += 1
                continue
            number, (low, high) = self.numbers[row["box_labels"][i]], np.reshape(box, (2, 2)) / size
            placed = np.reshape(padded(points, self.points) if self.points else (), (-1, 3)) / (*size, 1)
            labels.append(_line(number, [*(low + high) / 2, *(high - low), *placed.ravel()]))
            if runs and len(runs) > 1:
                segments.append(_line(number, (_polygon(from_runs(runs, *size[::-1])) / size).ravel()))
            elif self.segmentation:
                self.rectangles += 1
                segments.append(_line(number, [*low, high[0], low[1], *high, low[0], high[1]]))
            else:
                segments.append(f"{number}\n")
        if self.segmentation:
            return {"labels": "".join(segments)}
        return {"labels": "".join(labels)} | ({SEGMENTS: "".join(segments)} if self.has_masks else {})

    def _orders(self) -> set[tuple[int, ...]]:
        return {tuple(own.order(self.points)) for own in self.skeletons.values()}

    def pose_settings(self) -> Row:
        """YOLO has one number of points, and one `flip_idx`, for all the classes."""
        if not self.points:
            return {}
        settings: Row = {"kpt_shape": [self.points, 3]}
        if len(orders := self._orders()) == 1 and any(own.flip_idx for own in self.skeletons.values()):
            settings["flip_idx"] = [*orders.pop()]
        named = {name: own for name, own in self.skeletons.items() if own.names or "flip_idx" not in settings}
        if named:
            settings["kpt_names"] = {self.numbers[name]: self._names(own) for name, own in named.items()}
        return settings

    def _names(self, skeleton: Skeleton) -> list[str]:
        return [*skeleton.point_names(), *(f"unused_{i}" for i in range(skeleton.size, self.points))]

    def notes(self) -> list[str]:
        notes = [f"{self.crowds:,} boxes marked iscrowd are left out."] * bool(self.crowds)
        if self.has_masks and not self.segmentation:
            notes.append("The masks are polygons in segments/. To train a segmenter, use --format yolo-seg.")
        if self.rectangles:
            notes.append(f"{self.rectangles:,} objects have no mask, so their boxes are used as polygons.")
        if self.segmentation and self.has_points:
            notes.append("Keypoints are left out, since yolo-seg cannot hold them. --format yolo keeps them.")
        if self.points and len(self._orders()) > 1:
            notes.append(
                "The classes have different left/right keypoint pairs, so data.yaml has no flip_idx."
            )
        if self.points and any(own.edges for own in self.skeletons.values()):
            notes.append("YOLO has no place for the edges of a skeleton. --format coco keeps them.")
        return notes


def _longest(rows: Any, column: str) -> int:
    """Of the lists that the column holds for each object."""
    if column not in rows.column_names or rows[column].null_count == len(rows):
        return 0
    each = pc.list_flatten(rows[column])
    return 0 if each.null_count == len(each) else int(pc.max(pc.list_value_length(each)).as_py())


def _line(number: int, values: Iterable[float]) -> str:
    return f"{number} {' '.join(f'{value:.6f}' for value in values)}\n"


def _polygon(mask: Array) -> Array:
    """One outline along the pixels' edges. Further parts and holes hang on it by lines of no width."""
    import cv2

    left, top, width, height = cv2.boundingRect(mask)
    doubled = mask[top : top + height, left : left + width].repeat(2, 0).repeat(2, 1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    whole, *rings = ((contour[:, 0] + 1) // 2 + (left, top) for contour in contours)
    for ring in rings:
        at = int(np.abs(whole - ring[0]).sum(1).argmin())
        whole = np.concatenate([whole[: at + 1], ring, ring[:1], whole[at:]])
    return np.asarray(whole[(whole != np.roll(whole, 1, 0)).any(1)])
