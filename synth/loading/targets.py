"""An image's annotations as the dict of tensors that torchvision's detection models take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from synth.data.objects import IGNORE_INDEX, Objects, usual_ignore_index
from synth.data.skeletons import Skeleton
from synth.errors import SynthError

KEYS = {"iscrowd": "crowd", "masks": "masks", "keypoints": "keypoints", "class_mask": "class_mask"}
"""The optional keys, and the fields of `Objects` that they are."""


def from_dict(target: Mapping[str, Any], size: Sequence[int]) -> Objects:
    layout = getattr(getattr(target.get("boxes"), "format", None), "name", "XYXY")
    if layout != "XYXY":
        raise SynthError(f"Boxes must be XYXY, not {layout}.")
    arrays = {
        key: np.asarray(value.cpu() if isinstance(value, torch.Tensor) else value)
        for key, value in target.items()
        if key in ("boxes", "labels", *KEYS)
    }
    if "boxes" not in arrays and arrays.keys() - {"class_mask"}:
        raise SynthError("Masks and keypoints need `boxes`. A mask of classes goes under `class_mask`.")
    boxes = arrays.pop("boxes", np.zeros(0)).astype(np.float64).reshape(-1, 4)
    count = len(boxes)
    for key, array in arrays.items():
        shapes = {"masks": (count, *size), "keypoints": (count, *array.shape[1:2], 3), "class_mask": (*size,)}
        if array.shape != (shape := shapes.get(key, (count,))):
            raise SynthError(f"Expected `{key}` of shape {list(shape)}, not {list(array.shape)}.")
    kinds = {"masks": np.uint8, "keypoints": np.float64, "class_mask": np.int32, "iscrowd": bool}
    optional = {KEYS[key]: arrays[key].astype(kinds[key]) for key in KEYS if key in arrays}
    if "flip_idx" in target and "keypoints" in arrays:
        optional["skeletons"] = _skeletons(target["flip_idx"], *arrays["keypoints"].shape[:2])
    ignored = int(target.get("ignore_index", usual_ignore_index(arrays.get("class_mask"))))
    return Objects(boxes, arrays.get("labels", np.zeros(count, np.int64)), ignore_index=ignored, **optional)


def _skeletons(flip_idx: Any, count: int, points: int) -> Any:
    """From one order for all the objects, or one for each."""
    try:
        orders = np.broadcast_to(torch.as_tensor(flip_idx).cpu().numpy(), (count, points))
        return np.array([Skeleton.of(points, flip_idx=order) for order in orders], object)
    except ValueError as error:
        raise SynthError(f"`flip_idx` must hold each number from 0 to {points - 1} once.") from error


def to_dict(objects: Objects | None, device: Any) -> dict[str, Any]:
    objects = objects or Objects(labels=np.zeros(0, np.int64))
    arrays = {"boxes": objects.boxes, "labels": objects.labels}
    arrays |= {key: value for key, name in KEYS.items() if (value := getattr(objects, name)) is not None}
    if (order := objects.flip_idx()) is not None:
        arrays["flip_idx"] = order
    stated = {} if objects.ignore_index == IGNORE_INDEX else {"ignore_index": objects.ignore_index}
    kinds = {"boxes": np.float32, "keypoints": np.float32, "class_mask": np.int64}
    return stated | {
        key: array.tolist()
        if array.dtype.kind in "OU"
        else torch.from_numpy(np.ascontiguousarray(array, kinds.get(key))).to(device)
        for key, array in arrays.items()
    }
