"""Inputs and models that are made here, so that these tests need no network."""

from functools import cache

import numpy as np
import pytest
import tiny_models
from measure.made_up import blobs, points, write_rows
from pictures import picture, write, write_photos
from PIL import Image
from samples import write_recordings

import synth


class Inputs:
    """`inputs["photos"]` is the path of what the function of that name makes, on first use."""

    def __init__(self, folder):
        self._folder, self._get = folder, cache(self._make)

    def __getitem__(self, name):
        return self._get(name)

    def _make(self, name):
        path = self._folder / name
        made = MAKERS[name](path, self) if name in MAKERS else getattr(tiny_models, name)(path)
        return str(getattr(made, "path", made))


def sentences(count):
    letters = np.random.default_rng(0).choice([*"abcdefghijklmnopqrstuvwxyz"], (count, 6))
    return [" ".join(f"word{letter}" for letter in row) for row in letters]


def photos(path, inputs):
    """JPEGs of several sizes, with captions."""
    files = path.with_name("jpegs")
    for i in range(12):
        write(files / f"{i}.jpg", picture(i, 32 + i % 3 * 8, 48))
    lines = [f"{i}.jpg,{'ab'[i % 2]},{text}" for i, text in enumerate(sentences(12))]
    write(files / "metadata.csv", "\n".join(["file_name,label,caption", *lines]))
    return synth.split(files, test=0.3, out=path)


def cutouts(path, inputs):
    write(path / "kite" / "0.png", Image.fromarray(picture()).convert("RGBA").rotate(45))
    return path


MAKERS = {
    "photos": photos,
    "cutouts": cutouts,
    "views": lambda path, inputs: synth.generate("colorjitter", inputs["photos"], out=path, device="cpu"),
    "imitations": lambda path, inputs: synth.mix(synthetic=write_photos(path.with_name("png"), 1), out=path),
    "mixed": lambda path, inputs: synth.mix(real=inputs["photos"], synthetic=inputs["views"], out=path),
    "some_photos": lambda path, inputs: synth.filter(inputs["photos"], min_side=40, out=path),
    "clips": lambda path, inputs: synth.split(write_recordings(path.with_name("wav"), takes=1), out=path),
    "keywords": lambda path, inputs: synth.stage("keywords", path, source=inputs["clips"], words=["yes"]),
    "word": lambda path, inputs: write_rows(path, [{"text": "b"}]),
    "texts": lambda path, inputs: write_rows(
        path, [{"text": t, "label": "ab"[i % 2]} for i, t in enumerate(sentences(4))]
    ),
    "real": lambda path, inputs: synth.split(
        blobs(path.with_name("blobs"), {"a": 30, "b": 30}), test=0.3, out=path
    ),
    "made": lambda path, inputs: blobs(path, {"a": 20, "b": 20}, "synthetic"),
    "pool": lambda path, inputs: write_rows(path, points("pool", {"a": 8, "b": 8, None: 20})),
    "resnet": lambda path, inputs: tiny_models.resnet(path, ["a", "b", "c"]),
    "sounds": lambda path, inputs: tiny_models.audio_classifier(path, 16_000),
    "masked": lambda path, inputs: tiny_models.bert(path, "BertForMaskedLM"),
    "sentiment": lambda path, inputs: tiny_models.bert(path, "BertForSequenceClassification"),
    "names": lambda path, inputs: tiny_models.bert(
        path, "BertForTokenClassification", id2label={0: "O", 1: "B-PER"}
    ),
}


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    return Inputs(tmp_path_factory.mktemp("inputs"))
