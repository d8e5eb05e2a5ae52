"""Objects under any warp that is known by where each new pixel came from, such as a mirrored border."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from synth.data.columns import Array
from synth.data.objects import Objects

from .geometry import box_areas, is_visible, join

FITTED_PIXELS = 4096


def pixel_places(size: tuple[int, ...]) -> Array:
    """`[H, W, 2]`: each pixel's own x and y."""
    return np.ascontiguousarray(np.indices(size, np.float32)[::-1].transpose(1, 2, 0))


@dataclass(frozen=True)
class Remap:
    places: Array
    """`[H, W, 2]`: the x and y of each new pixel's source, or negative numbers if it has none."""
    source_size: tuple[int, ...]
    min_visible: float = 0
    """The least share of its box that a copy must show."""

    @cached_property
    def covered(self) -> Array:
        return np.asarray((self.places >= 0).all(2))

    @cached_property
    def _jumps(self) -> Array:
        """How far each pixel's source lies from those of its neighbours above and to the left."""
        down = abs(np.diff(self.places, axis=0, prepend=self.places[:1]))
        across = abs(np.diff(self.places, axis=1, prepend=self.places[:, :1]))
        return np.asarray(np.maximum(down, across).max(2))

    @cached_property
    def _step(self) -> float:
        return max(float(np.median(self._jumps[self.covered])), 1) if self.covered.any() else 1

    @cached_property
    def _cores(self) -> tuple[Array, int]:
        """Numbered areas that each show the source once. They meet at its edges, or at a cut."""
        from scipy.ndimage import label

        to_edge = np.minimum(self.places, np.subtract(self.source_size[::-1], 1) - self.places).min(2)
        numbers, count = label((to_edge > self._step) & (self._jumps <= 4 * self._step + 2))
        return (numbers, count) if count else (self.covered.astype(np.int32), int(self.covered.any()))

    @property
    def copies(self) -> int:
        return self._cores[1]

    @property
    def is_mirrored(self) -> bool:
        """Whether the largest copy is a mirror image."""
        if not self.copies:
            return False
        numbers = self._cores[0]
        largest = np.bincount(numbers.ravel())[1:].argmax() + 1
        return bool(np.linalg.det(_linear_part(*self._pixels(numbers == largest))) < 0)

    def _pixels(self, area: Array) -> tuple[Array, Array]:
        """The centres of the area's pixels, and of their sources."""
        return np.argwhere(area)[:, ::-1] + 0.5, self.places[area] + 0.5

    def warp(self, plane: Array, fill: int = 0) -> Array:
        x, y = np.rint(self.places).astype(np.int64).clip(0, np.subtract(plane.shape[::-1], 1)).T
        return np.where(self.covered, plane[y.T, x.T], np.array(fill, plane.dtype))

    def warp_objects(self, objects: Objects) -> Objects:
        """Each copy of an object becomes an object, with the mask and the keypoints of that copy."""
        from scipy.ndimage import distance_transform_edt

        size = self.covered.shape
        numbers, count = self._cores
        nearest = distance_transform_edt(numbers == 0, return_distances=False, return_indices=True)
        areas = numbers[tuple(nearest)] * self.covered
        masks = None if objects.masks is None else [self.warp(mask) for mask in objects.masks]
        found = objects.take(np.zeros(0, np.int64))
        for number in np.argsort(-np.bincount(areas.ravel(), minlength=count + 1)[1:], kind="stable") + 1:
            found = join(found, self._copy(objects, masks, areas == number), size)
        if objects.class_mask is None:
            return found
        return replace(found, class_mask=self.warp(objects.wide_class_mask(), objects.ignore_index))

    def _copy(self, objects: Objects, masks: list[Array] | None, area: Array) -> Objects:
        pixels, sources = self._pixels(area)
        boxes, shown = np.zeros_like(objects.boxes), np.zeros(len(objects.boxes), bool)
        for i, box in enumerate(objects.boxes):
            if masks is not None and masks[i].any():
                inside = masks[i][area] > 0
            else:
                inside = ((sources >= np.floor(box[:2])) & (sources <= np.ceil(box[2:]))).all(1)
            if inside.any():
                boxes[i], shown[i] = [*pixels[inside].min(0) - 0.5, *pixels[inside].max(0) + 0.5], True
        if self.min_visible and shown.any():
            seen = objects.boxes.clip(np.tile(sources.min(0) - 0.5, 2), np.tile(sources.max(0) + 0.5, 2))
            shown &= is_visible(box_areas(seen), objects.boxes, self.min_visible)
        copy = replace(objects, boxes=boxes, masks=None).take(shown)
        if masks is not None:
            own = [masks[i] * area for i in np.flatnonzero(shown)]
            copy = replace(copy, masks=np.array(own, np.uint8).reshape(-1, *area.shape))
        if copy.keypoints is None:
            return copy
        linear, points = _linear_part(pixels, sources), copy.keypoints.copy()
        for point in (point for each in points for point in each if point[2]):
            near = (abs(sources - point[:2]) <= self._step).all(1)
            if near.any():
                point[:2] = (pixels[near] + (point[:2] - sources[near]) @ linear).mean(0)
            else:
                point[:] = 0
        copy = replace(copy, keypoints=points).clipped(*area.shape)
        return copy.mirrored() if np.linalg.det(linear) < 0 else copy


def _linear_part(pixels: Array, sources: Array) -> Array:
    """The matrix that best takes a step in the source to a step in the new image."""
    some = np.linspace(0, len(pixels) - 1, min(len(pixels), FITTED_PIXELS)).astype(np.int64)
    new, old = pixels[some], sources[some].astype(np.float64)
    return np.asarray(np.linalg.lstsq(old - old.mean(0), new - new.mean(0))[0])
