"""Drawn flowers, which stand in for photos in the manual's pictures."""

import numpy as np
from PIL import Image, ImageDraw

SIDE, FINE = 160, 3
FLOWERS = {
    "daisy": ((250, 250, 245), (245, 190, 40), 16, 0.17),
    "poppy": ((220, 45, 35), (45, 30, 35), 5, 0.62),
    "sunflower": ((250, 195, 30), (95, 55, 25), 20, 0.2),
    "cornflower": ((70, 105, 225), (70, 40, 120), 9, 0.33),
}
"""The colours of the petals and the centre, the number of petals, and their width for a length of 1."""


def head(kind, random, side=SIDE):
    """A flower's head on a transparent square."""
    petals, centre, count, width = FLOWERS[kind]
    picture = Image.new("RGBA", (side * FINE,) * 2)
    draw, radius, turn = ImageDraw.Draw(picture), side * FINE / 2, np.linspace(0, 2 * np.pi, 40)
    outline = 0.5 + 0.5 * np.cos(turn) + 0.6j * width * np.sin(turn)
    for angle in 2 * np.pi * (np.arange(count) + random.normal(0, 0.1, count) + random.random()) / count:
        points = radius * (1 + 1j + outline * np.exp(1j * angle) * random.uniform(0.85, 0.98))
        shade = np.multiply(petals, random.uniform(0.86, 1))
        draw.polygon([(p.real, p.imag) for p in points], _colour(shade), _colour(0.75 * shade), FINE)
    draw.circle((radius, radius), radius * (0.42 if kind == "sunflower" else 0.22), centre)
    return picture.resize((side, side), Image.Resampling.LANCZOS)


def meadow(random, side=SIDE):
    fine, sky = side * FINE, np.array([110, 170, 230]) + random.normal(0, 14, 3)
    fade = np.linspace(0, 1, fine)[:, None, None]
    picture = Image.fromarray(np.broadcast_to(sky + (238 - sky) * fade, (fine, fine, 3)).astype("uint8"))
    draw, across = ImageDraw.Draw(picture), np.linspace(0, fine, 50)
    for x, y in random.uniform(0, fine, (3, 2)) * [1, 0.35]:
        draw.ellipse((x - fine / 7, y, x + fine / 7, y + fine / 14), (245, 248, 252))
    for height, green in ((0.55, (140, 180, 120)), (0.72, (85, 145, 75))):
        hill = fine * (height + 0.06 * np.sin(across / fine * random.uniform(3, 7) + random.uniform(0, 7)))
        outline = [(0, fine), *zip(across, hill, strict=True), (fine, fine)]
        draw.polygon(outline, _colour(green + random.normal(0, 9, 3)))
    return picture.resize((side, side), Image.Resampling.LANCZOS)


def flower(kind, seed):
    random = np.random.default_rng([seed, [*FLOWERS].index(kind)])
    picture, size = meadow(random), round(SIDE * random.uniform(0.45, 0.72))
    x, y = (SIDE * random.uniform(0.38, 0.62, 2) - [0, 10]).round().astype(int).tolist()
    ImageDraw.Draw(picture).line((x, y, x + random.normal(0, 12), SIDE), (45, 100, 45), 4)
    top = head(kind, random, size)
    picture.paste(top, (x - size // 2, y - size // 2), top)
    return picture


def _colour(values):
    return tuple(np.clip(values, 0, 255).astype(int).tolist())
