"""Images of any size as the small CNN's input."""

from collections.abc import Sequence

import cv2
import numpy as np

from synth.data import image
from synth.data.columns import Array

SIDE = 32


def thumbnails(files: Sequence[bytes], side: int = SIDE) -> Array:
    """uint8 `[images, 3, side, side]`, each the whole picture."""
    shrunk = [cv2.resize(image.decode(file), (side, side), interpolation=cv2.INTER_AREA) for file in files]
    return np.stack([np.broadcast_to(np.atleast_3d(x), (side, side, 3)).transpose(2, 0, 1) for x in shrunk])
