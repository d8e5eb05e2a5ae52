import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from samples import content

import synth
from synth.data.objects import Objects

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0)}
PLAIN = {"size": (96, 64), "light": 0, "occluders": 0}


@pytest.fixture
def cutouts(tmp_path):
    """Rings, whose transparent pixels are blue."""
    distance = np.hypot(*(np.indices((60, 60)) - 30))
    for label, colour in COLOURS.items():
        pixels = np.where(((distance < 25) & (distance > 9))[..., None], (*colour, 255), (0, 0, 255, 0))
        (tmp_path / "cutouts" / label).mkdir(parents=True)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "cutouts" / label / "ring.png")
    return tmp_path / "cutouts"


@pytest.fixture
def black(tmp_path):
    (tmp_path / "black").mkdir()
    Image.new("RGB", (200, 90)).save(tmp_path / "black" / "night.png")
    return tmp_path / "black"


def test_masks_and_boxes_are_exactly_what_shows(cutouts, black, tmp_path):
    scenes = synth.generate(
        "scenes", cutouts, backgrounds=black, count=12, objects=(2, 4), out=tmp_path / "out", **PLAIN
    )
    for scene in scenes:
        pixels, marks = scene.decode(), Objects.from_row(scene.row)
        assert (pixels.shape, pixels[..., 2].max(), marks.masks.sum(0).max()) == ((64, 96, 3), 0, 1)
        for channel, label in enumerate(COLOURS):
            marked = marks.masks[marks.labels == label].any(0)
            assert marked[pixels[..., channel] > 200].all()
            assert (pixels[..., channel][marked] > 60).all()
        for mask, box in zip(marks.masks, marks.boxes, strict=True):
            rows, columns = np.nonzero(mask)
            assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_scenes_replay_and_name_every_source(cutouts, black, tmp_path):
    scenes = synth.generate(
        "scenes", cutouts, backgrounds=black, count=6, objects=5, size=64, out=tmp_path / "a"
    )
    again = synth.generate(
        "scenes", cutouts, backgrounds=black, count=6, objects=5, size=64, batch_size=1, out=tmp_path / "b"
    )
    assert content(again) == content(scenes)
    assert synth.verify(scenes)["identical"] == 6
    files = {parent["file"] for scene in scenes for parent in synth.trace(scenes, scene["id"])["parents"]}
    assert files == {"red/ring.png", "green/ring.png", "night.png"}


def test_coco_masks_are_cut_out_and_a_backgrounds_objects_stay_marked(tmp_path):
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[10:50, 20:60] = COLOURS["red"]
    (tmp_path / "coco").mkdir()
    Image.fromarray(pixels).save(tmp_path / "coco" / "a.png")
    square = {
        "image_id": 1,
        "category_id": 7,
        "bbox": [20, 10, 40, 40],
        "segmentation": [[20, 10, 60, 10, 60, 50, 20, 50]],
    }
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [square],
        "categories": [{"id": 7, "name": "box"}],
    }
    (tmp_path / "coco" / "instances.json").write_text(json.dumps(document))
    for scene in synth.generate(
        "scenes",
        tmp_path / "coco",
        backgrounds=tmp_path / "coco",
        count=6,
        objects=1,
        out=tmp_path / "out",
        **PLAIN,
    ):
        marks = Objects.from_row(scene.row)
        assert marks.labels.tolist() == ["box", "box"]
        assert (marks.masks.any(0) != (scene.decode()[..., 0] > 127)).mean() < 0.01


def test_opaque_images_are_no_cutouts(black, tmp_path):
    with pytest.raises(synth.SynthError, match="No training image is a cut-out"):
        synth.generate("scenes", black, out=tmp_path / "out")


@pytest.mark.parametrize("layout", ["coco", "yolo"])
def test_an_export_reads_back_with_its_marks(cutouts, tmp_path, layout):
    scenes = synth.generate("scenes", cutouts, count=5, size=(96, 64), out=tmp_path / "out")
    synth.export(scenes, format=layout, out=tmp_path / "files")
    read = {sample["sha256"]: sample for sample in synth.open(tmp_path / "files")}
    assert len(read) == 5
    for scene in scenes:
        back = read[scene["sha256"]]
        assert (back["box_labels"], back["origin"]) == (scene["box_labels"], "augmented")
        assert np.allclose(back["boxes"], scene["boxes"], atol=0.01)
        assert layout == "yolo" or back["masks"] == scene["masks"]


def test_images_with_no_boxes_are_not_exported_as_empty_scenes(black, tmp_path):
    with pytest.raises(synth.SynthError, match="have no boxes"):
        synth.export(black, format="yolo", out=tmp_path / "files")


@pytest.mark.parametrize("stage", ["crop", "scenes"])
def test_a_size_is_width_by_height_in_every_stage(stage, cutouts, tmp_path):
    [sample] = synth.generate(stage, cutouts, size="64x32", count=1, out=tmp_path / "out")
    assert (sample["width"], sample["height"]) == (64, 32)


@pytest.fixture
def boxes(tmp_path):
    """Without masks: three red things, one green one, a speck, and a tray that holds a red thing."""
    marked = [
        [("red", 4, 4, 30, 30), ("red", 50, 4, 30, 40), ("speck", 40, 50, 5, 5)],
        [("green", 4, 4, 40, 26), ("red", 55, 20, 26, 26), ("tray", 50, 10, 40, 50)],
    ]
    lines = ["file,class,xmin,ymin,xmax,ymax"]
    (tmp_path / "boxes").mkdir()
    for i, objects in enumerate(marked):
        pixels = np.zeros((64, 96, 3), np.uint8)
        for label, x, y, width, height in objects:
            pixels[y : y + height, x : x + width] |= np.array(COLOURS.get(label, 0), np.uint8)
            lines.append(f"{i}.png,{label},{x},{y},{x + width},{y + height}")
        Image.fromarray(pixels).save(tmp_path / "boxes" / f"{i}.png")
    (tmp_path / "boxes" / "boxes.csv").write_text("\n".join(lines))
    return tmp_path / "boxes"


def test_boxes_without_masks_are_pasted_upright_and_get_no_mask(boxes, black, tmp_path):
    options = {"backgrounds": black, "objects": 1, "scale": 0.5, "classes": "green"} | PLAIN
    scenes = synth.generate("scenes", boxes, count=6, out=tmp_path / "out", **options)
    for scene in scenes:
        rows, columns = np.nonzero(scene.decode()[..., 1] > 100)
        assert (scene["box_labels"], scene["masks"]) == (["green"], [None])
        assert np.allclose(
            scene["boxes"], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1
        )
    assert synth.verify(scenes).ok
    with pytest.raises(synth.SynthError, match="No object has a mask"):
        synth.export(scenes, format="yolo-seg", out=tmp_path / "files")


def test_per_class_counts_the_classes_of_boxes(boxes, tmp_path):
    few = synth.generate("scenes", boxes, per_class=2, size=32, out=tmp_path / "few")
    assert "speck, tray" in few.record.notes[0] and "topmost_object" not in few.table.column_names
    more = synth.generate("scenes", boxes, per_class=20, size=32, objects=(4, 6), out=tmp_path / "more")
    classes = {sample["id"]: sample["box_labels"] for sample in synth.open(boxes)}
    pasted = [[classes[drawn["source"]][drawn["object"]] for drawn in scene["pasted"]] for scene in more]
    assert Counter(own[-1] for own in pasted) == {"red": 20, "green": 20}
    assert all(own[-1] in scene["box_labels"] for own, scene in zip(pasted, more, strict=True))
    assert np.mean([label == "green" for own in pasted for label in own[:-1]]) == pytest.approx(0.5, abs=0.1)
    extended = synth.generate("scenes", boxes, per_class=3, size=32, out=tmp_path / "extended")
    assert {*few.table["sha256"].to_pylist()} < {*extended.table["sha256"].to_pylist()}
    even = synth.generate("scenes", boxes, balance=True, count=5, objects=1, size=32, out=tmp_path / "even")
    assert synth.info(even)["boxes"] == {"green": 3, "red": 2}


@pytest.mark.parametrize(("name", "message"), [("gren", "green"), ("speck", "--min-side|min_side")])
def test_a_class_that_cannot_be_pasted_is_an_error(boxes, tmp_path, name, message):
    with pytest.raises(synth.SynthError, match=message):
        synth.generate("scenes", boxes, classes=["red", name], out=tmp_path / "out")
