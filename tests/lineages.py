"""Small lineages to change, and ways to look at them."""

import json

import numpy as np
from pictures import picture, write

import synth

STORAGE = ["pack", "pack_offset"]


def add_photo(folder, label, number):
    return write(folder / label / f"{number}.png", picture(number, 16, 16))


def write_album(folder, count=20):
    for number in range(count):
        add_photo(folder, ("cat", "dog")[number % 2], number)
    return folder


def write_cutouts(folder, count):
    alpha = np.pad(np.full((12, 12), 255, np.uint8), 2)
    for number in range(count):
        write(folder / "cup" / f"{number}.png", np.dstack([picture(number, 16, 16), alpha]))
    return folder


def build(photos, home, generator="flip", **options):
    """Ingest, split, generate and mix, each into a folder of its own."""
    split = synth.split(synth.ingest(photos, out=home / "real"), test=0.25, out=home / "split")
    views = synth.generate(generator, split, out=home / "views", **{"views": 2} | options)
    return synth.mix(real=split, synthetic=views, out=home / "mix")


def rows_of(dataset):
    """All that a row says, apart from where its media lies."""
    rows = dataset.table.drop_columns(STORAGE).to_pylist()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def ids(dataset, **wanted):
    return {row["id"] for row in dataset.table.to_pylist() if wanted.items() <= row.items()}


def by_file(dataset, name):
    return next(row for row in dataset.table.to_pylist() if row["file"] == name)


def decide(file, *decisions):
    lines = (json.dumps(dict(zip(("id", "decision", "label"), each, strict=False))) for each in decisions)
    return write(file, "\n".join(lines))


def all_bytes(*folders):
    return b"".join(file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file())
