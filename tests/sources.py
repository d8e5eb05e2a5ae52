"""Made-up source folders for tests, and what Synth reads from them."""

from itertools import count

from pictures import picture, write

import synth
from synth.formats.listing import ChosenColumns
from synth.formats.readers import list_source

BOX = "0 0.5 0.5 0.5 0.25\n"
PETS = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
seeds = count()


def put(folder, files):
    """None stands for a picture of 52 by 40."""
    for name, content in files.items():
        write(folder / name, picture(next(seeds)) if content is None else content)
    return folder


def coco(*images, categories=PETS):
    """Each image is its file name, or its fields, and then its annotations."""
    listed, items = [], []
    for number, (image, *own) in enumerate(images, 1):
        listed.append({"id": number} | ({"file_name": image} if isinstance(image, str) else image))
        items += [{"image_id": number, "category_id": 1} | item for item in own]
    return {"images": listed, "annotations": items, "categories": categories}


def box(left, **more):
    return {"bbox": [left, 5, 10, 10]} | more


def read(source, column="boxes"):
    """Each file's value in the column, or why it was rejected."""
    rows = synth.open(source).all_rows.to_pylist()
    return {row["file"]: row["rejected"] or row.get(column) for row in rows}


def notes(source):
    return " ".join(list_source(source).notes)


def voc(*objects):
    return f"<annotation><size><width>52</width><height>40</height></size>{''.join(objects)}</annotation>"


def voc_object(name, corners, more=""):
    tags = "".join(f"<{t}>{v}</{t}>" for t, v in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True))
    return f"<object><name>{name}</name>{more}<bndbox>{tags}</bndbox></object>"


def make(root, names, **texts):
    """Listing reads no media, so the files may be empty."""
    for name in names.split():
        write(root / name.replace("+", " "), b"")
    for name, text in texts.items():
        write(root / name, text)
    return root


def told(source, *columns, **chosen):
    """For each row in order of name, its columns joined by slashes, or ! if it is rejected."""
    entries = sorted(list_source(source, ChosenColumns(**chosen)).entries, key=lambda entry: entry.name)
    rows = [
        (e, cells)
        for e in entries
        for cells in zip(*map(e.cells, columns or ("label", "split")), strict=True)
    ]
    return " ".join("!" if e.problem else "/".join(str(cell or "-") for cell in cells) for e, cells in rows)
