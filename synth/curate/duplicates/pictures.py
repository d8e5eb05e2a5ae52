"""Sketches that propose copies of a picture, and the comparison of pixels that confirms them."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from synth.data import image
from synth.data.columns import Array

SKETCH_SIDE, FREQUENCIES = 32, 8
LAYOUT_FREQUENCIES, LAYOUT_COLOUR, LAYOUT_MEAN = 4, 2, 0.25
MOST_PIXELS, LEAST_SIDE = 256**2, 16
ALIGNING_SIDES, ALIGNING_STEPS = (24, 96), (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 25, 1e-4)
LEAST_CORRELATION, LEAST_OVERLAP = 0.85, 0.5
PROMISING = 0.5
"""Pictures that do not align, such as flat ones, are compared in full if their thumbnails are this alike."""
EDGE = 0.02
"""The share of a side by which a crop may seem to stick out of its original."""
BLURS = (1.0, 3.0, 3.0)
"""Of brightness and of colour, which compression treats far worse."""
PATCHES, LEAST_PATCH = 16, 7
UNEVENNESS = 30
"""Compression spoils all patches somewhat. A fault far above the mean is a change of content."""
ENOUGH_DETAIL, MOST_DOUBT = 1000, 50
"""With fewer pixels of detail than this, unrelated pictures can look alike, so faults count for more."""
FAINT = 0.25
"""Differences count against a patch's own contrast, plus this share of the whole picture's."""
FLAT = 2.0
"""Levels, of 255, that are too few to see."""


@dataclass(frozen=True)
class Likeness:
    """From 0 to 1, once two pictures are laid over each other."""

    worst: float = 0
    """Of the patch that differs most. It is high only if nothing in the scene has changed."""
    mean: float = 0
    """Over all patches, by their contrast. It stays high when a picture is redrawn with small faults."""


def best(likenesses: Iterable[Likeness]) -> Likeness:
    return Likeness(*map(max, zip(*map(astuple, likenesses), strict=True)))


def decode(data: bytes) -> Array:
    """RGB, at no more than twice the size at which it will be compared."""
    return shrunk(image.decode(data))


def shrunk(pixels: Array) -> Array:
    if (scale := 2 * np.sqrt(MOST_PIXELS / (pixels.shape[0] * pixels.shape[1]))) < 1:
        pixels = _resized(pixels, [max(round(side * scale), 1) for side in pixels.shape[1::-1]])
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def sketch(pixels: Array) -> Array:
    """The 64 lowest frequencies of the brightness."""
    small = _resized(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), [SKETCH_SIDE] * 2).astype(np.float32)
    return np.asarray(cv2.dct(small)[:FREQUENCIES, :FREQUENCIES].round(1).ravel())


def perceptual_hash(pixels: Array) -> Array:
    """pHash's 64 bits as 1 and -1, so that the cosine of two is 1 - (bits that differ) / 32."""
    frequencies = sketch(pixels)
    return np.where(frequencies > np.median(frequencies), 1, -1).astype(np.float32)


def layout(pixels: Array) -> Array:
    """The very lowest frequencies of brightness and colour. A crop moves them far less than pHash."""
    small = cv2.cvtColor(_resized(pixels, [SKETCH_SIDE] * 2), cv2.COLOR_RGB2YCrCb).astype(np.float32) - 127.5
    kept = np.stack([cv2.dct(plane)[:LAYOUT_FREQUENCIES, :LAYOUT_FREQUENCIES] for plane in cv2.split(small)])
    weights = np.ones(kept.shape, np.float32)
    weights[1:] *= LAYOUT_COLOUR
    weights[:, 0, 0] *= LAYOUT_MEAN
    return np.asarray(kept * weights).ravel()


def likeness(first: Array, second: Array) -> Likeness:
    """Allows for resizing, compression, a crop, and a small change of brightness or contrast."""
    height, width = min(first.shape[:2], second.shape[:2], key=np.prod)
    scale = min(np.sqrt(MOST_PIXELS / (height * width)), 1)
    size = [max(round(side * scale), LEAST_SIDE) for side in (width, height)]
    pair = [cv2.cvtColor(_resized(x, size), cv2.COLOR_RGB2YCrCb).astype(np.float32) for x in (first, second)]
    native = min(height * width / (size[0] * size[1]), 1)
    if overlap := _overlap(*pair):
        found = [_compared(overlap, native), _compared(pair, native)]
    else:
        found = [_compared([_resized(x, [min(side, SKETCH_SIDE) for side in size]) for x in pair], native)]
        found = [_compared(pair, native)] if found[0].mean > PROMISING else found
    return best(found)


def _resized(pixels: Array, size: list[int]) -> Array:
    shrinks = size[0] <= pixels.shape[1] and size[1] <= pixels.shape[0]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR))


def _alignment(ours: Array, theirs: Array) -> tuple[Array, Array] | None:
    """Where our top left and bottom right corners lie in theirs, as shares of its width and height."""
    greys = [cv2.extractChannel(pixels, 0) for pixels in (ours, theirs)]
    scale, shift = np.ones(2), np.zeros(2)
    for side in dict.fromkeys(min(side, max(ours.shape[:2])) for side in ALIGNING_SIDES):
        warp = np.c_[np.diag(scale), shift * side + (scale - 1) / 2].astype(np.float32)
        first, second = (_resized(grey, [side, side]) for grey in greys)
        everywhere = np.ones((side, side), np.uint8)
        try:
            correlation, fitted = cv2.findTransformECC(
                first, second, warp, cv2.MOTION_AFFINE, ALIGNING_STEPS, everywhere, 3
            )
        except cv2.error:  # its way to say that the pictures are flat, or have nothing in common
            return None
        if not correlation >= LEAST_CORRELATION:
            return None
        scale = np.diag(fitted).astype(float)  # a crop neither turns nor shears
        shift = (fitted @ [(side - 1) / 2, (side - 1) / 2, 1] + 0.5) / side - scale / 2
    return (shift, shift + scale) if scale.min() > 0 else None


def _overlap(ours: Array, theirs: Array) -> tuple[Array, Array] | None:
    """The part that both show, cut from each."""
    if not (corners := _alignment(ours, theirs)):
        return None
    (start, end), size = corners, np.array(ours.shape[1::-1])
    in_theirs = np.clip([start, end], 0, 1)
    boxes = (in_theirs - start) / (end - start), in_theirs
    sides = [box[1] - box[0] for box in boxes]
    if min(side.prod() for side in sides) < LEAST_OVERLAP:
        return None
    nested = any(side.min() > 1 - 2 * EDGE for side in sides)
    if not nested and all(map(_has_flat_margin, (ours, theirs), boxes)):
        return None  # not two crops of a scene, but a thing that has moved over a plain ground
    shape = np.maximum(np.rint(np.minimum(*sides) * size), 1).astype(int)

    def cut(pixels: Array, box: Array) -> Array:
        step = (box[1] - box[0]) * size / shape
        warp = np.c_[np.diag(step), box[0] * size + (step - 1) / 2]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, warp, shape.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)

    return cut(ours, boxes[0]), cut(theirs, boxes[1])


def _has_flat_margin(pixels: Array, box: Array) -> bool:
    (left, top), (right, bottom) = np.rint(box * pixels.shape[1::-1]).astype(int)
    outside = np.ones(pixels.shape[:2], np.uint8)
    outside[top:bottom, left:right] = 0
    return bool(cv2.meanStdDev(pixels, mask=outside)[1].max() < FLAT)


def _compared(both: Sequence[Array], native: float) -> Likeness:
    """Both are YCrCb. `native` is the share of their pixels that enlarging did not make up."""
    pair = np.array(
        [
            [cv2.GaussianBlur(plane, (0, 0), blur) for plane, blur in zip(cv2.split(x), BLURS, strict=True)]
            for x in both
        ]
    )
    means = pair.mean((2, 3), keepdims=True)
    pair -= means
    spreads = np.sqrt(np.square(pair).mean((2, 3)).sum(1) + (FLAT / 4) ** 2)
    drift = np.square(means[0] - means[1]).sum() + np.square(spreads[0] - spreads[1])
    tone = drift / (np.square(spreads).sum() + (4 * FLAT) ** 2)

    pair /= spreads[:, None, None, None]
    patch = [max(round(np.sqrt(pair[0, 0].size) / PATCHES), LEAST_PATCH)] * 2
    difference = cv2.blur(np.square(pair[0] - pair[1]).sum(0), patch)
    planes = pair.reshape(-1, *pair.shape[2:])
    contrast = cv2.blur(np.square(planes).sum(0), patch) - sum(cv2.blur(x, patch) ** 2 for x in planes)
    detail = np.count_nonzero(contrast > FAINT**2 / 8) * native
    doubt = np.clip((ENOUGH_DETAIL / max(detail, 1)) ** 2, 1, MOST_DOUBT)
    contrast += 2 * FAINT**2
    worst, mean = (difference / contrast).max(), difference.mean() / contrast.mean()
    worst *= max(worst / (UNEVENNESS * mean + 1e-6), 1)
    return Likeness(*(float(np.clip(1 - max(fault * doubt, tone), 0, 1)) for fault in (worst, mean)))
