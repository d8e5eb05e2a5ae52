"""Images of any size as the small CNN's input."""

from collections.abc import Sequence

import cv2
import numpy as np

from synth.data import image
from synth.data.columns import Array

SIDE = 32


def thumbnails(files: Sequence[bytes], side: int = SIDE) -> Array:
    """uint8 `[images, 3, side, side]`, each the middle square, as the loader's `size` cuts it."""
    squares = map(_middle_square, map(image.decode, files))
    shrunk = [cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA) for pixels in squares]
    stacked = [np.broadcast_to(np.atleast_3d(x), (side, side, 3)).transpose(2, 0, 1) for x in shrunk]
    return np.ascontiguousarray(stacked)


def _middle_square(pixels: Array) -> Array:
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]
