import json
import tarfile

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from pictures import encoded, picture, write, write_scenes
from PIL import Image

import synth
from synth import SynthError
from synth.data.objects import COLUMNS, SOFT_COLUMNS, Objects, from_runs, to_runs
from synth.formats.box_classes import merged


def coco(folder, *annotations, name="instances.json", **image):
    listed = {"id": 1, "file_name": "a.png", "width": 52, "height": 40} | image
    items = [{"image_id": 1, "category_id": 5} | item for item in annotations]
    return write(
        folder / name, {"images": [listed], "annotations": items, "categories": [{"id": 5, "name": "cat"}]}
    )


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2)))
def test_run_lengths_lose_nothing(mask):
    assert np.array_equal(from_runs(to_runs(mask), *mask.shape), mask)


def test_coco_polygons_packed_runs_overshoot_and_captions(tmp_path):
    write(tmp_path / "val2017/a.png", picture())
    write(tmp_path / "val2017/stray.png", picture(1))
    square = {"bbox": [10, 10, 20, 20], "segmentation": [[10, 10, 30, 10, 30, 30, 10, 30]]}
    # Runs of 41, 3, 37, 2 and 1997; from the fourth on they are stored as -1 and 1960.
    packed = {"segmentation": {"size": [40, 52], "counts": "Y13U1OXm1"}, "iscrowd": 1}
    coco(
        tmp_path, square, packed, {"bbox": [-0.2, 30, 52.5, 10.01]}, name="annotations/instances_val2017.json"
    )
    coco(tmp_path, {"caption": "A cat."}, {"caption": "A pet."}, name="annotations/captions_val2017.json")
    dataset = synth.open(tmp_path)
    [sample] = dataset
    assert (sample["split"], sample["text"], sample["captions"]) == (
        "validation",
        "A cat.",
        ["A cat.", "A pet."],
    )
    assert sample["boxes"] == [[10, 10, 30, 30], [1, 1, 3, 4], [0, 30, 52, 40]]
    assert (sample["box_labels"], sample["crowd"]) == (["cat"] * 3, [False, True, False])
    assert sample["masks"][1:] == [[41, 3, 37, 2, 1997], None]
    assert int(Objects.from_row(sample.row).masks[0].sum()) == pytest.approx(400, rel=0.11)
    assert dataset.rejected["file"].to_pylist() == ["val2017/stray.png"]
    assert synth.open(tmp_path / "annotations/instances_val2017.json")[0]["boxes"] == sample["boxes"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_annotations_drawn_before_an_exif_turn_are_turned(orientation, tmp_path):
    pixels, exif = np.zeros((40, 52), np.uint8), Image.Exif()
    pixels[5:15, 8:30], exif[274] = 1, orientation
    write(tmp_path / "a.png", encoded(pixels, exif=exif))
    coco(tmp_path, {"bbox": [8, 5, 22, 10], "segmentation": {"size": [40, 52], "counts": to_runs(pixels)}})
    [sample] = synth.open(tmp_path)
    rows, columns = np.nonzero(sample.decode())
    assert sample["boxes"] == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
    assert np.array_equal(Objects.from_row(sample.row).masks[0], sample.decode())


def test_coco_numbers_written_as_text(tmp_path):
    write(tmp_path / "a.png", picture())
    item = {"image_id": "1", "category_id": 5.0, "bbox": ["1", "2", "3", "4"], "iscrowd": "0"}
    [sample] = synth.open(coco(tmp_path, item))
    assert (sample["boxes"], sample["box_labels"], sample["crowd"]) == ([[1, 2, 4, 6]], ["cat"], [False])


def test_broken_coco_is_named(tmp_path):
    write(tmp_path / "a.png", picture())
    with pytest.raises(SynthError, match="annotates image 9"):
        synth.open(coco(tmp_path, {"image_id": 9, "bbox": [0, 0, 1, 1]}))
    with pytest.raises(SynthError, match=r"a\.png: damaged annotation"):
        synth.open(coco(tmp_path, {"bbox": [0, 0, 1]}))


def test_yolo(tmp_path):
    labels = {"a": "1 0.5 0.5 0.5 0.25\r\n\r\n0 0 0 0.5 0 0.5 0.5\n", "b": None, "c": "0 26 20 10 10"}
    for seed, (name, lines) in enumerate(labels.items()):
        split = "val" if name == "b" else "train"
        write(tmp_path / f"images/{split}/{name}.png", picture(seed))
        if lines:
            write(tmp_path / f"labels/{split}/{name}.txt", lines)
    write(tmp_path / "data.yaml", "names:\n  0: no\n  1: dog\n")
    a, b = dataset = synth.open(tmp_path)
    assert (a["boxes"], a["box_labels"]) == ([[13, 15, 39, 25], [0, 0, 26, 20]], ["dog", "no"])
    assert (a["masks"][0], sum(a["masks"][1][1::2])) == (None, pytest.approx(260, rel=0.15))
    assert (b["split"], b["boxes"]) == ("validation", [])
    assert dataset.rejected["rejected"][0].as_py().startswith("bad YOLO labels")


def test_yolo_poses(tmp_path):
    write(tmp_path / "train/images/a.png", picture())
    write(tmp_path / "train/labels/a.txt", "0 0.5 0.5 1 1 0.25 0.5 2 0 0 0")
    write(tmp_path / "data.yaml", "names: [person]\nkpt_shape: [2, 3]")
    assert synth.open(tmp_path)[0]["keypoints"] == [[13, 20, 2, 0, 0, 0]]


def write_masked(folder):
    classes = (np.arange(52) // 20 * np.ones((40, 1))).astype(np.uint8)
    mask = Image.fromarray(classes).convert("P")
    mask.putpalette([9, 9, 9, 200, 0, 0, 0, 200, 0])
    write(folder / "images/a.jpg", picture())
    write(folder / "masks/a.png", mask)
    return classes


def test_a_palette_mask_gives_its_indices(tmp_path):
    classes = write_masked(tmp_path)
    for source in (tmp_path, write(tmp_path / "list.csv", "file,mask\nimages/a.jpg,masks/a.png\n")):
        [sample] = synth.open(source)
        assert np.array_equal(Objects.from_row(sample.row).class_mask, classes)


@pytest.mark.parametrize("format", ["folder", "parquet", "webdataset"])
def test_an_export_reads_back_with_its_annotations(format, tmp_path):
    write_masked(tmp_path / "masked")
    write_scenes(tmp_path / "scenes")
    lines = [{"file": f"scenes/images/{i}.png", "label": "ab"[i]} for i in range(2)]
    listed = write(tmp_path / "list.jsonl", "\n".join(map(json.dumps, lines)))
    mixed = synth.generate("mixup", listed, out=tmp_path / "mixed")
    for number, dataset in enumerate([*map(synth.open, (tmp_path / "masked", tmp_path / "scenes")), mixed]):
        synth.export(dataset, format=format, out=tmp_path / str(number))
        again = synth.open(tmp_path / str(number))
        names = ["sha256", "origin", *(n for n in COLUMNS + SOFT_COLUMNS if n in dataset.table.column_names)]
        first, second = (d.table.select(names).sort_by("sha256").to_pylist() for d in (dataset, again))
        assert (first, len(again.rejected)) == (second, 0)


def test_yolo_files_with_capital_endings_and_accents_apart(tmp_path):
    write(tmp_path / "images/a.png", picture())
    write(tmp_path / "labels/a.TXT", "0 0.5 0.5 0.2 0.2\n")
    write(tmp_path / "classes.TXT", "cafe\u0301\n")
    assert synth.open(tmp_path)[0]["box_labels"] == ["caf\u00e9"]


def exported_classes(source, folder):
    synth.export(source, format="coco", out=folder / "coco")
    synth.export(source, format="yolo", out=folder / "yolo")
    document = json.loads((folder / "coco/annotations/instances_train.json").read_text())
    [lines] = (folder / "yolo/labels/train").iterdir()
    return (
        {category["id"]: category["name"] for category in document["categories"]},
        [item["category_id"] for item in document["annotations"]],
        [*yaml.safe_load((folder / "yolo/data.yaml").read_text())["names"].values()],
        [int(line.split()[0]) for line in lines.read_text().splitlines()],
    )


def test_exports_keep_the_class_numbers_of_coco(tmp_path):
    write(tmp_path / "in/a.png", picture())
    listed = {1: "person", 3: "car", 17: "cat"}
    document = json.loads(coco(tmp_path / "in", {"bbox": [1, 1, 9, 9], "category_id": 17}).read_text())
    write(
        tmp_path / "in/instances.json",
        document | {"categories": [{"id": i, "name": n} for i, n in listed.items()]},
    )
    flipped = synth.generate("flip", tmp_path / "in", out=tmp_path / "flipped")
    assert exported_classes(flipped, tmp_path) == (listed, [17], [*listed.values()], [2])


@pytest.mark.parametrize("names", [None, ["zebra", "ant", "bee"]])
def test_exports_keep_the_class_numbers_of_yolo(names, tmp_path):
    write(tmp_path / "in/images/a.png", picture())
    write(tmp_path / "in/labels/a.txt", "2 0.5 0.5 0.2 0.2")
    if names:
        write(tmp_path / "in/classes.txt", "\n".join(names))
    names = names or ["0", "1", "2"]
    assert exported_classes(tmp_path / "in", tmp_path) == (dict(enumerate(names, 1)), [3], names, [2])


def test_sources_that_disagree_on_class_numbers():
    assert merged([{1: "cat", 2: "dog"}, {1: "dog", 2: "fox", 7: "owl"}]) == {
        1: "cat",
        2: "dog",
        7: "owl",
        8: "fox",
    }


@pytest.mark.parametrize("boxes", [[], [{"bbox": [1, 1, 9, 9]}]])
def test_captions_survive_coco_and_webdataset(boxes, tmp_path):
    write(tmp_path / "in/a.png", picture())
    coco(tmp_path / "in", {"caption": "A cat."}, {"caption": "A pet."}, *boxes)
    synth.export(tmp_path / "in", format="coco", out=tmp_path / "coco")
    assert synth.open(tmp_path / "coco")[0]["captions"] == ["A cat.", "A pet."]
    synth.export(tmp_path / "in", format="webdataset", out=tmp_path / "shards")
    with tarfile.open(tmp_path / "shards/train/train-00000.tar") as tar:
        assert [tar.extractfile(m).read() for m in tar if m.name.endswith(".txt")] == [b"A cat."]
