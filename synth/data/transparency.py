"""Flattening a picture that has transparency, without erasing it."""

import numpy as np
from PIL import Image

from synth.data.columns import Array

FAINT = 24
"""A difference in value, or an opacity, that is hardly seen."""
MUCH_CLEAR = 0.2
"""A picture with a smaller share of transparent pixels merely has margins or round corners."""


def flattened(image: Image.Image) -> Image.Image:
    """An RGBA image over white, or over a darker ground if white would hide it."""
    pixels = np.array(image)
    colours, alpha = pixels[..., :3], pixels[..., 3]
    if alpha.min() == 255:
        return image
    if alpha.max() <= FAINT:
        # The channel is unused, or it counts to less than 255.
        unused = not alpha.any() and (colours != colours[0, 0]).any()
        alpha[:] = 255 if unused else np.rint(alpha * (255 / max(alpha.max(), 1)))
    ground = Image.new("RGBA", image.size, _ground(colours, alpha))
    return Image.alpha_composite(ground, Image.fromarray(pixels))


def _ground(colours: Array, alpha: Array) -> str:
    import cv2

    if alpha.max() - alpha.min() <= FAINT:
        return "white"
    darkest = np.minimum(np.minimum(colours[..., 0], colours[..., 1]), colours[..., 2])
    white, solid = darkest >= 255 - FAINT, alpha > (int(alpha.min()) + int(alpha.max())) // 2
    if white[alpha > FAINT].all():
        return "black"
    if white[solid].mean() <= 0.5 or solid.mean() > 1 - MUCH_CLEAR:
        return "white"
    outline = solid & (cv2.erode(solid.astype(np.uint8), np.ones((3, 3), np.uint8)) == 0)
    return "grey" if white[outline].mean() > 0.5 else "white"
