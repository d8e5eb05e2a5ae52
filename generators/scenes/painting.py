"""Drawing one scene from its plan row."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from synth.data.columns import Array
from synth.data.dataset import Sample
from synth.data.objects import Objects
from synth.engine.draws import Draws

Size = tuple[int, int]
"""Width and height."""


@dataclass(frozen=True)
class Layer:
    """Something on the canvas. An occluder has no label."""

    label: str | None
    mask: Array
    """bool, of the canvas's size."""
    area: float
    """Its pixels if nothing hid it and the canvas had no edge."""
    pixels: Array | None = None
    """float32 RGBA from 0 to 1, with premultiplied colours, of the size of `place`. None if it is in the
    background already."""
    place: tuple[slice, slice] = (slice(0), slice(0))
    outlined: bool = True
    """False for an object that has a box but no mask."""
    crowd: bool = False


def background(sample: Sample, drawn: dict[str, Any], size: Size) -> tuple[Array, list[Layer]]:
    """A crop of the image that fills the canvas, and the objects that are marked in it."""
    pixels = sample.decode()
    shape = np.array(pixels.shape[1::-1])
    crop = np.maximum(np.rint(size / (size / shape).max() / drawn["zoom"]), 1).astype(int)
    (left, top), (width, height) = np.rint((shape - crop) * drawn["offset"]).astype(int), crop

    def fitted(plane: Array) -> Array:
        method = cv2.INTER_AREA if width > size[0] else cv2.INTER_LINEAR
        resized = cv2.resize(plane[top : top + height, left : left + width], size, interpolation=method)
        return np.asarray(resized[:, ::-1] if drawn["flip"] else resized)

    annotations, layers = Objects.from_row(sample.row) or Objects(), []
    for number, box in enumerate(annotations.boxes):
        outlined = annotations.masks is not None and bool(annotations.masks[number].any())
        plane = (
            annotations.masks[number]
            if annotations.masks is not None and outlined
            else _filled(box, pixels.shape[:2])
        )
        mask = fitted(plane * 255) >= 128
        crowd = annotations.crowd is not None and bool(annotations.crowd[number])
        layers.append(
            Layer(str(annotations.labels[number]), mask, mask.sum(), outlined=outlined, crowd=crowd)
        )
    return np.broadcast_to(np.atleast_3d(fitted(pixels)), (*size[::-1], 3)) / np.float32(255), layers


def _filled(box: Array, shape: tuple[int, ...]) -> Array:
    plane, (left, top, right, bottom) = np.zeros(shape, np.uint8), np.rint(box).astype(int)
    plane[top:bottom, left:right] = 1
    return plane


def texture(draws: Draws, size: Size) -> Array:
    """Random colours at three scales, for when there are no backgrounds."""
    scales = [draws.uniform(f"{n}", -1, 1, (n, n, 3))[0].astype(np.float32) for n in (2, 6, 32)]
    weights = draws.uniform("weights", 0, (0.4, 0.25, 0.15), 3)[0].tolist()
    planes = [weight * cv2.resize(scale, size) for scale, weight in zip(scales, weights, strict=True)]
    return np.asarray(sum(planes, np.float32(0.5)).clip(0, 1))


def placed(cutout: Array, label: str | None, drawn: dict[str, Any], size: Size) -> Layer:
    """An RGBA cut-out, lit, posed and put on the canvas."""
    pixels: Array = cutout.astype(np.float32) / 255
    pixels[..., :3] = (pixels[..., :3] * drawn["light"]).clip(0, 1) * pixels[..., 3:]
    scale = drawn["scale"] * min(size) / max(pixels.shape[:2])
    new_size = np.maximum(np.rint(np.array(pixels.shape[1::-1]) * scale), 1).astype(int)
    pixels = cv2.resize(pixels, new_size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    cos, sin = np.cos(np.radians(drawn["degrees"])), np.sin(np.radians(drawn["degrees"]))
    pose = np.array([[cos, -sin], [sin, cos]]) @ np.diag([drawn["squeeze"] * (-1 if drawn["flip"] else 1), 1])
    centre, reach = np.multiply(drawn["centre"], size), np.abs(pose) @ new_size / 2 + 2
    low, high = (
        np.floor(centre - reach).clip(0, size).astype(int),
        np.ceil(centre + reach).clip(0, size).astype(int),
    )
    matrix = np.column_stack([pose, centre - low - 0.5 - pose @ (new_size - 1) / 2])
    posed = cv2.warpAffine(pixels, matrix, high - low, flags=cv2.INTER_LINEAR)
    place, mask = (slice(low[1], high[1]), slice(low[0], high[0])), np.zeros(size[::-1], bool)
    mask[place] = posed[..., 3] >= 0.5
    return Layer(label, mask, float((pixels[..., 3] >= 0.5).sum() * drawn["squeeze"]), posed, place)


def occluder(drawn: dict[str, Any], size: Size) -> Layer:
    """A plain bar or ellipse."""
    shape = np.full((64, 64, 4), 255, np.uint8)
    if drawn["round"]:
        shape[..., 3] *= np.hypot(*(np.indices((64, 64)) - 31.5)) < 32
    return placed(shape, None, drawn | {"flip": False}, size)


def paint(canvas: Array, layers: list[Layer], min_visible: float, light: Array) -> tuple[Array, Objects]:
    """Later layers lie on top. One that is mostly hidden is not drawn, so all that shows is labelled."""
    covered = np.zeros(canvas.shape[:2], bool)
    shown: list[tuple[Layer, Array]] = []
    for layer in reversed(layers):
        visible = layer.mask & ~covered
        in_background = layer.pixels is None
        if visible.any() and (in_background or visible.sum() >= min_visible * layer.area):
            shown.insert(0, (layer, visible))
            covered = covered if in_background else covered | layer.mask
    canvas = np.array(canvas, np.float32)
    for layer, _ in shown:
        if layer.pixels is not None:
            canvas[layer.place] = layer.pixels[..., :3] + canvas[layer.place] * (1 - layer.pixels[..., 3:])
    canvas *= cv2.resize(np.array(light, np.float32).reshape(2, 2), canvas.shape[1::-1])[..., None] * 255
    labelled = [(layer, visible) for layer, visible in shown if layer.label is not None]
    found = Objects.from_masks(
        np.array([visible for _, visible in labelled]), [layer.label for layer, _ in labelled]
    )
    masks = np.array([visible & layer.outlined for layer, visible in labelled], np.uint8)
    crowd = np.array([layer.crowd for layer, _ in labelled], bool)
    return np.rint(canvas.clip(0, 255)).astype(np.uint8), replace(found, crowd=crowd, masks=masks)
