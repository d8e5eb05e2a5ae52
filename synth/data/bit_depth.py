"""Bringing pixels of more than eight bits to eight, without losing the picture."""

import numpy as np

from synth.data.columns import Array

WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
"""Cameras and scanners store fewer bits in 16-bit files, and seldom say how many."""
WIDENED = 257
"""An 8-bit picture that was saved with 16 bits holds only multiples of this."""
FEW_SHADES, MANY_VALUES = 8, 32
HOT_PIXELS_IN = 1000
"""One pixel in so many may be stuck at a value that the sensor cannot give."""


def to_eight_bits(values: Array) -> Array:
    low, high = shown_range(values)
    return np.asarray(
        np.rint((_finite(values) - low) * (255 / ((high - low) or 1))).clip(0, 255).astype(np.uint8)
    )


def shown_range(values: Array) -> tuple[float, float]:
    """The values that become black and white."""
    sixteen_bits = values.dtype.itemsize == 2
    if sixteen_bits and not (values % WIDENED).any():
        return 0, WHITES[-1]
    finite = _finite(values)
    least, most = float(finite.min()), float(finite.max())
    if sixteen_bits and finite.size >= HOT_PIXELS_IN:
        most = _without_hot_pixels(finite, most)
    white = next(white for white in WHITES if most <= white) if sixteen_bits else 1
    detailed = most - least > (MANY_VALUES if sixteen_bits else 0)
    if least < 0 or most > white or (detailed and (most - least) * 255 / white < FEW_SHADES):
        return least, most
    return 0, white


def _without_hot_pixels(values: Array, most: float) -> float:
    """The brightest value, unless a few pixels lie far above a picture that has detail."""
    rest = float(np.partition(values.ravel(), place := -1 - values.size // HOT_PIXELS_IN)[place])
    return rest if rest * 4 <= most and rest - float(values.min()) > MANY_VALUES else most


def _finite(values: Array) -> Array:
    return np.asarray(np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0))
