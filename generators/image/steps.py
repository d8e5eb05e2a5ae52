"""The primitives that operations are lowered to. A step is a row of floats: its kind, then its values.

Each function takes arrays of any one shape and gives steps `[*shape, WIDTH]`. `cpu` and `gpu` run them.
"""

import numpy as np
from numpy.typing import ArrayLike

from synth.data.columns import Array

WIDTH = 12
NOTHING, WARP, COLOUR, HUE, FILTER, TABLE, CONTRAST, STRETCH, EQUALIZE = range(9)
"""From TABLE on, a look-up table for each channel; after TABLE, one that depends on the image."""
NEAREST, BILINEAR, FADING = range(3)
"""FADING is bilinear with torchvision's blend into a fill colour at the edge."""
LUMA = (0.2989, 0.587, 0.114)
Fill = tuple[float, float, float] | None


def step(kind: ArrayLike, *values: ArrayLike) -> Array:
    steps = np.zeros((*np.broadcast(kind, *values).shape, WIDTH), np.float32)
    for place, value in enumerate((kind, *values)):
        steps[..., place] = value
    return steps


def warp(matrix: tuple[ArrayLike, ...], interpolation: str = "nearest", fill: Fill = None) -> Array:
    """Output pixel (x, y) comes from (ax + by + c, dx + ey + f), for a matrix (a, b, c, d, e, f)."""
    mode = NEAREST if interpolation == "nearest" else BILINEAR if fill is None else FADING
    return step(WARP, *matrix, mode, *(fill or ()))


def affine(
    size: tuple[int, int],
    angle: ArrayLike = 0,
    shift: tuple[ArrayLike, ArrayLike] = (0, 0),
    scale: ArrayLike = 1,
    shear: tuple[ArrayLike, ArrayLike] = (0, 0),
    centre: tuple[float, float] | None = None,
) -> tuple[Array, ...]:
    """The matrix that undoes a shear, a clockwise turn, a scaling and a shift. Angles are in degrees."""
    turn, lean_x, lean_y = (np.radians(np.asarray(degrees, np.float64)) for degrees in (angle, *shear))
    cos, sin, tan_x, tan_y = np.cos(turn) / scale, np.sin(turn) / scale, np.tan(lean_x), np.tan(lean_y)
    d, e = cos * tan_y - sin, cos + sin * tan_y
    a, b = cos + d * tan_x, sin + e * tan_x
    x, y = np.subtract(centre or (size[1] / 2, size[0] / 2), 0.5)
    to_x, to_y = x + np.asarray(shift[0]), y + np.asarray(shift[1])
    return a, b, x - a * to_x - b * to_y, d, e, y - d * to_x - e * to_y


def table(gain: ArrayLike = 1, bits: ArrayLike = 8, invert_from: ArrayLike = 256) -> Array:
    """Multiply, keep the highest bits, then invert the values from a threshold up."""
    return step(TABLE, gain, 256 - 2 ** (8 - np.asarray(bits, np.int64)), invert_from)


def blend(kind: int, factor: ArrayLike) -> Array:
    """`factor` of the image and the rest of its grey (COLOUR), its mean (CONTRAST) or its blur (FILTER)."""
    return step(kind, factor, 1 - np.asarray(factor, np.float64))


def only(chosen: Array, steps: Array) -> Array:
    return np.asarray(steps * chosen[..., None])
