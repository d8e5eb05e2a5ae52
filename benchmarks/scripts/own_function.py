"""One function, run by a bare loop that saves its results or by Synth.

python own_function.py image|audio|text loop|synth SOURCE OUT VIEWS
"""

import csv
import sys
from pathlib import Path

import numpy as np


def darker(image, random):
    return (image * random.uniform(0.5, 0.9)).astype("uint8")


def noisier(clip, random):
    return clip * random.uniform(0.5, 0.9) + random.normal(0, 0.005, len(clip))


def drop_words(text, random):
    words = text.split()
    return " ".join(word for word in words if random.random() > 0.1) or text


def loop_image(source, out, views, random):
    import cv2

    quality = [cv2.IMWRITE_JPEG_QUALITY, 90]  # that of the photos, which Synth keeps
    for file in sorted(source.glob("*/*.jpg")):
        (out / file.parent.name).mkdir(parents=True, exist_ok=True)
        image = cv2.imread(file, cv2.IMREAD_COLOR_RGB)
        for view in range(views):
            pixels = cv2.cvtColor(darker(image, random), cv2.COLOR_RGB2BGR)
            cv2.imwrite(out / file.parent.name / f"{file.stem}-{view}.jpg", pixels, quality)


def loop_audio(source, out, views, random):
    import soundfile

    for file in sorted(source.glob("*/*")):
        (out / file.parent.name).mkdir(parents=True, exist_ok=True)
        clip, rate = soundfile.read(file, dtype="float32")
        for view in range(views):
            soundfile.write(out / file.parent.name / f"{file.stem}-{view}.wav", noisier(clip, random), rate)


def loop_text(source, out, views, random):
    out.mkdir()
    with source.open(newline="") as given, (out / "views.csv").open("w", newline="") as made:
        rows = csv.DictReader(given)
        writer = csv.DictWriter(made, rows.fieldnames)
        writer.writeheader()
        for row in rows:
            writer.writerows(row | {"text": drop_words(row["text"], random)} for _ in range(views))


media, runner, source, out, views = sys.argv[1:]
function, loop = {
    "image": (darker, loop_image),
    "audio": (noisier, loop_audio),
    "text": (drop_words, loop_text),
}[media]
if runner == "loop":
    loop(Path(source), Path(out), int(views), np.random.default_rng(0))
else:
    import synth

    synth.generate(synth.augmenter(media)(function), source, views=int(views), out=out)
