"""Any albumentations transform, seeded for each image."""

import inspect
import os
import threading
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from synth.data.columns import Array
from synth.data.objects import Objects
from synth.engine.options import from_text
from synth.errors import SynthError
from synth.loading.examples import Examples
from synth.loading.named import name_and_options
from synth.loading.transform import LibraryTransform, Plan

from . import geometry
from .remapping import Remap, pixel_places
from .transfer import is_on_cpu, on_device
from .transform import ImageTransform, check_bytes

NOT_AUGMENTATIONS = ("ToTensor", "BasicTransform", "DualTransform", "ImageOnlyTransform", "BaseCompose")
PLACES_FROM = 100_000
"""Added to the coordinates that are warped as a mask, to tell them from any fill value."""
_quiet = threading.Lock()


def _library() -> Any:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations

    return albumentations


def _build(name: str, arguments: dict[str, Any]) -> Any:
    """OneOf, SomeOf and Sequential list their `transforms` by name too."""
    kind = Albumentations.find(name, arguments)
    if "transforms" in arguments:
        arguments = arguments | {
            "transforms": [_build(*name_and_options(t)) for t in arguments["transforms"]]
        }
    try:
        return kind(**arguments)
    except (ValueError, TypeError) as error:
        if isinstance(cause := error.__cause__, ValidationError):
            first = cause.errors()[0]
            raise SynthError(f"{name}: {'.'.join(map(str, first['loc'][:1]))} {first['msg']}.") from error
        raise SynthError(f"{name}: {' '.join(str(error).split())}") from error


def _members(transform: Any) -> Iterator[Any]:
    """The transforms themselves, without OneOf and the like around them."""
    if hasattr(transform, "transforms"):
        for inner in transform.transforms:
            yield from _members(inner)
    else:
        yield transform


class Albumentations(LibraryTransform, ImageTransform):
    """Apply an albumentations transform, by name, to images and their boxes, masks and keypoints."""

    key = "albumentations"
    needs_cpu = True
    seed_type = np.uint32

    transform: str
    """The transform's name in albumentations, such as CLAHE."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """The transform's arguments. `p` defaults to 1."""

    @staticmethod
    def classes() -> dict[str, Any]:
        library = _library()
        bases = (library.BasicTransform, library.BaseCompose)
        return {
            name: kind
            for name, kind in inspect.getmembers(library, inspect.isclass)
            if issubclass(kind, bases) and not name.startswith(NOT_AUGMENTATIONS)
        }

    @model_validator(mode="after")
    def _check_arguments(self) -> Self:
        self._built()
        return self

    def _built(self) -> Any:
        return _build(self.transform, {"p": 1} | from_text(self.arguments, tuple))

    @property
    def hides_size(self) -> str | None:
        return None if isinstance(self._built(), _library().ImageOnlyTransform) else self.transform

    @property
    def moves(self) -> bool:
        return any(isinstance(each, _library().DualTransform) for each in _members(self._built()))

    def render(self, examples: Examples, plan: Plan) -> Examples:
        check_bytes(self, examples.media[0])
        library, images, moved = _library(), [], []
        boxes = library.BboxParams("pascal_voc", label_fields=["box_numbers"], clip=True)
        points = library.KeypointParams("xy", label_fields=["point_numbers"])
        with _quiet, warnings.catch_warnings(action="ignore"):  # it warns if nothing would move the boxes
            pipeline = library.Compose([self._built()], boxes, points, {"places": "mask"})
        for i, (image, seed) in enumerate(zip(examples.media, plan["seed"].tolist(), strict=True)):
            objects = examples.objects[i] if examples.objects else None
            pixels = np.asarray(image if is_on_cpu(image) else image.cpu()).transpose(1, 2, 0)
            try:
                pixels, after = self._apply(pipeline, seed, pixels, objects or Objects())
            except SynthError:
                if len(image) == 3:
                    raise
                # Many transforms need colour, and many folders of photos hold a few grey ones.
                pixels, after = self._apply(pipeline, seed, pixels.repeat(3, 2), objects or Objects())
            images.append(on_device(np.atleast_3d(pixels).transpose(2, 0, 1).copy(), image))
            moved.append(objects and after)
        return replace(examples, objects=examples.objects and moved).with_media(images)

    def _apply(self, pipeline: Any, seed: int, pixels: Array, objects: Objects) -> tuple[Array, Objects]:
        objects = geometry.clip_objects(objects, objects, pixels.shape[:2], slack=np.inf)
        count = len(objects.boxes)
        points = np.zeros((count, 0, 3)) if objects.keypoints is None else objects.keypoints
        present = np.flatnonzero(points[..., 2] > 0)
        given = {"bboxes": objects.boxes.astype(np.float32), "box_numbers": list(range(count))}
        given |= {"keypoints": points.reshape(-1, 3)[present, :2] - 0.5, "point_numbers": present.tolist()}
        if count and objects.masks is not None:
            given["masks"] = objects.masks
        if objects.class_mask is not None:
            given["mask"] = objects.class_mask
        movers = [each for each in _members(pipeline) if isinstance(each, _library().DualTransform)]
        repeats = any(getattr(each, "border_mode", 0) for each in movers)
        if movers and ("mask" in given or (count and (repeats or "masks" in given or len(present)))):
            given["places"] = pixel_places(pixels.shape[:2]) + PLACES_FROM
        pipeline.set_random_seed(seed)
        try:
            result = pipeline(
                image=np.array(pixels[..., 0] if pixels.shape[2] == 1 else pixels, order="C"), **given
            )
        except Exception as error:  # albumentations and OpenCV have no common kind of error
            cause = " ".join(str(error).split())[:200]
            raise SynthError(
                f"{self.transform} failed on an image of shape {list(pixels.shape)}: {cause}"
            ) from error
        after = _moved(objects, result)
        if "places" not in given:
            return result["image"], _clipped(after, objects, result)
        remap = Remap(result["places"] - PLACES_FROM, pixels.shape[:2])
        if after.class_mask is not None and "fill_mask" not in str(self.arguments):
            classes = after.wide_class_mask()
            classes[~remap.covered] = after.ignore_index
            after = replace(after, class_mask=classes)
        is_split = len({*result["box_numbers"]}) < len(after.boxes)
        if is_split or (repeats and count and remap.copies > 1):
            copies = remap.warp_objects(replace(objects, class_mask=None))
            return result["image"], replace(copies, class_mask=after.class_mask)
        if after.masks is not None:
            after = replace(after, masks=after.masks * remap.covered)
        if after.flip_idx() is not None and remap.is_mirrored:
            after = after.mirrored()
        return result["image"], _clipped(after, objects, result)


def _moved(objects: Objects, result: dict[str, Any]) -> Objects:
    """The objects as albumentations gives them back."""
    size, kept = result["image"].shape[:2], np.array(result["box_numbers"], np.int64)
    changes: dict[str, Any] = {"boxes": np.array(result["bboxes"], np.float64).reshape(-1, 4)}
    if objects.masks is not None:
        changes["masks"] = np.array(result.get("masks", []), np.uint8).reshape(len(objects.boxes), *size)[
            kept
        ]
    if (points := objects.keypoints) is not None:
        placed = np.zeros_like(points).reshape(-1, 3)
        numbers, first = np.unique(np.array(result["point_numbers"], np.int64), return_index=True)
        placed[numbers, :2] = np.reshape(result["keypoints"], (-1, 2))[first] + 0.5
        placed[numbers, 2] = points.reshape(-1, 3)[numbers, 2]
        changes["keypoints"] = placed.reshape(points.shape)[kept]
    return replace(objects.take(kept), class_mask=result.get("mask"), **changes)


def _clipped(after: Objects, objects: Objects, result: dict[str, Any]) -> Objects:
    before = objects.take(np.array(result["box_numbers"], np.int64))
    return geometry.clip_objects(after, before, result["image"].shape[:2], slack=2)
