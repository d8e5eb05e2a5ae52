"""What the main writers of COCO, YOLO and Pascal VOC produce, and the formats of labelling tools."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image
from sources import BOX, PETS, box, coco, notes, put, read, voc, voc_object

import synth
from synth import SynthError
from synth.data.objects import Objects
from synth.formats.readers import list_source


def lefts(source):
    return {file: got if isinstance(got, str) else [b[0] for b in got] for file, got in read(source).items()}


@pytest.mark.parametrize("wrapper", ["", "export/v2/"])
@pytest.mark.parametrize(
    ("image", "document"),
    [
        ("images/{}/a.png", "annotations/instances_{}.json"),
        ("{}/images/default/a.png", "{}/annotations/instances_default.json"),
        ("{}/a.png", "{}/_annotations.coco.json"),
    ],
)
@pytest.mark.parametrize("subsets", [("day", "night"), ("train", "valid")])
def test_namesakes_keep_their_own_boxes(subsets, image, document, wrapper, tmp_path):
    first, second = (wrapper + image.format(subset) for subset in subsets)
    for left, subset in enumerate(subsets):
        put(tmp_path, {wrapper + document.format(subset): coco(("a.png", box(left)))})
    put(tmp_path, {first: None, second: None})
    assert lefts(tmp_path) == {first: [0], second: [1]}
    (tmp_path / second).rename((tmp_path / second).with_name("b.png"))
    found = lefts(tmp_path)
    assert found.pop(first) == [0]
    assert sorted(found.values()) == ["missing file", "not in the annotations or shards beside it"]


def test_paths_that_are_absent_odd_or_ambiguous(tmp_path):
    listed = [
        ("day/1.png", box(1)),
        ("night/1.png", box(2)),
        ("..\\..\\label-studio\\media\\upload\\7\\8c-my%20cat.png", box(3)),
        ({"coco_url": "http://images.example/val2017/4.png"}, box(4)),
        ("5.png", box(5)),
    ]
    names = ["images/day/1.png", "images/8c-my cat.png", "val2017/4.png", "x/5.png", "y/5.png"]
    found = lefts(put(tmp_path, dict.fromkeys(names) | {"result.json": coco(*listed)}))
    assert [found[name] for name in names[:3]] == [[1], [3], [4]]
    assert found["night/1.png"] == "missing file"
    assert found["5.png"].startswith("several files have this name")


def test_files_that_agree_are_merged_and_others_rejected(tmp_path):
    posed = [{"id": 1, "name": "cat", "keypoints": ["nose"]}]
    files = {
        "instances.json": coco(
            ("a.png", box(1), box(20, category_id=2)), ("b.png", box(1)), ("c.png", box(1))
        ),
        "instances_old.json": coco(("b.png", box(3)), ("c.png", box(1, category_id=2))),
        "keypoints.json": coco(("a.png", box(1, keypoints=[4, 8, 2])), categories=posed),
        "stuff.json": coco(("a.png", box(30)), categories=[{"id": 1, "name": "sky"}]),
    }
    found = read(put(tmp_path, dict.fromkeys(["a.png", "b.png", "c.png"]) | files), "keypoints")
    assert found["a.png"] == [[4, 8, 2], [0, 0, 0], [0, 0, 0]]
    assert (
        found["b.png"] == found["c.png"] == "annotated in two ways, by instances.json and instances_old.json"
    )
    assert "merged" in notes(tmp_path)


def test_what_a_coco_file_says_of_its_objects(tmp_path):
    turned = {"bbox": [10, 15, 20, 10], "attributes": {"rotation": 90, "occluded": True}}
    items = [turned, {"keypoints": [10, 10, 2, 30, 20, 1]}, box(1, ignore=1, score=0.5, id=7), box(2, id=7)]
    listed = [
        ("a.png", *items),
        ({"file_name": "half.png", "width": 104, "height": 80, "split": "val"}, box(20)),
        ({"file_name": "other.png", "width": 40, "height": 52}, box(1)),
        ("whole.png", {"category_id": 2}),
        ("unknown.png", box(1, category_id=9)),
        ("shares.png", {"bbox": [0.1, 0.1, 0.5, 0.5]}),
        ("outside.png", box(300)),
    ]
    names = [image if isinstance(image, str) else image["file_name"] for image, *_ in listed]
    found = read(put(tmp_path, dict.fromkeys(names) | {"all.json": coco(*listed)}))
    assert found["a.png"] == [[15, 10, 25, 30], [10, 10, 30, 20], [1, 5, 11, 15], [2, 5, 12, 15]]
    assert read(tmp_path, "crowd")["a.png"] == [False, False, True, False]
    assert (found["half.png"], read(tmp_path, "split")["half.png"]) == ([[10, 2.5, 15, 7.5]], "validation")
    assert read(tmp_path, "label")["whole.png"] == "dog"
    for name, cause in {"other": "wrong size", "unknown": "category 9", "shares": "0 to 1"}.items():
        assert cause in found[f"{name}.png"]
    assert "outside" in found["outside.png"]
    assert "attributes.occluded, score" in notes(tmp_path)


def test_images_without_annotations_are_not_images_of_nothing(tmp_path):
    info = {"images": [{"id": 1, "file_name": "b.png"}], "categories": PETS}
    files = {"train/a.png": None, "test/b.png": None, "image_info_test.json": info}
    put(tmp_path, files | {"instances_train.json": coco(("a.png", box(1)))})
    assert (read(tmp_path)["test/b.png"], read(tmp_path, "split")["test/b.png"]) == (None, "test")


def test_panoptic_segments(tmp_path):
    numbers = np.zeros((40, 52, 3), np.uint8)
    numbers[5:15, 1:11] = (3, 2, 1)
    segments = [box(1, id=3 + 2 * 256 + 65536, category_id=2)]
    document = coco(("a.jpg", {"file_name": "a.png", "segments_info": segments}))
    files = {"annotations/panoptic_val.json": document, "annotations/panoptic_val/a.png": numbers}
    [sample] = dataset = synth.open(put(tmp_path, files | {"val/a.jpg": None}))
    assert np.array_equal(Objects.from_row(sample.row).masks[0], numbers.any(2))
    assert (sample["box_labels"], len(dataset.rejected)) == (["dog"], 0)


def test_roboflows_root_category_is_no_class(tmp_path):
    categories = [{"id": 0, "name": "cat", "supercategory": "none"}, PETS[0] | {"supercategory": "cat"}]
    document = coco(("a.png", box(1)), categories=categories)
    put(tmp_path, {"in/train/a.png": None, "in/train/_annotations.coco.json": document})
    synth.export(tmp_path / "in", format="yolo", out=tmp_path / "out")
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text())["names"] == {0: "cat"}


@pytest.mark.parametrize("format", ["coco", "yolo", "folder", "parquet", "webdataset"])
def test_keypoints_keep_their_names_and_sides_through_a_flip_and_an_export(format, tmp_path):
    head = {"id": 1, "name": "head", "keypoints": ["nose", "left_ear", "right_ear"], "skeleton": [[1, 2]]}
    items = [box(1, keypoints=[5, 9, 2, 8, 6, 2, 2, 6, 1]), box(20, category_id=2)]
    put(tmp_path / "in", {"a.png": None, "pose.json": coco(("a.png", *items), categories=[head, PETS[1]])})
    flipped = synth.generate("flip", tmp_path / "in", out=tmp_path / "flipped")
    assert flipped[0]["keypoints"][0] == [47, 9, 2, 50, 6, 1, 44, 6, 2]
    synth.export(flipped, format=format, out=tmp_path / "out")
    back = synth.generate("flip", tmp_path / "out", out=tmp_path / "back")
    assert back[0]["keypoints"][0] == items[0]["keypoints"]
    synth.export(back, format="coco", out=tmp_path / "coco")
    written = json.loads((tmp_path / "coco/annotations/instances_train.json").read_text())
    category = next(each for each in written["categories"] if each["name"] == "head")
    assert category["keypoints"] == head["keypoints"]
    if format != "yolo":
        assert category["skeleton"] == head["skeleton"]
        assert ["keypoints" in item for item in written["annotations"]] == [True, False]


def test_flip_idx_reaches_the_loader_and_coco(tmp_path):
    settings = "names: [head]\nkpt_shape: [2, 2]\nflip_idx: [1, 0]"
    files = {"images/a.png": None, "labels/a.txt": "0 0.5 0.5 1 1 0.25 0.5 0.5 0.25", "data.yaml": settings}
    synth.export(put(tmp_path / "in", files), format="coco", out=tmp_path / "coco")
    for source in ("in", "coco"):
        batch = next(
            iter(synth.loader(tmp_path / source, 1, transform=[{"name": "flip", "p": 1}], workers=0))
        )
        assert batch["objects"][0]["keypoints"].tolist() == [[[26, 10, 2], [39, 20, 2]]]


@pytest.mark.parametrize("format", ["yolo", "yolo-seg"])
def test_yolo_export_keeps_masks_as_polygons(tmp_path, format):
    ring, island = (
        [4, 4, 30, 4, 30, 30, 4, 30, 4, 4, 10, 10, 10, 20, 20, 20, 20, 10, 10, 10],
        [40, 5, 48, 5, 48, 9, 40, 9],
    )
    put(tmp_path / "in", {"a.png": None, "all.json": coco(("a.png", {"segmentation": [ring, island]}))})
    synth.export(tmp_path / "in", format=format, out=tmp_path / "out")
    [labels] = tmp_path.glob("out/labels/train/*.txt")
    assert (len(labels.read_text().split()) == 5) == (format == "yolo")
    before, after = (Objects.from_row(synth.open(tmp_path / name)[0].row).masks for name in ("in", "out"))
    assert (before != after).sum() <= 6
    labels.write_text("0 0.9 0.9 0.1 0.1")
    assert not synth.open(tmp_path / "out")[0].row.get("masks")


ULTRALYTICS = ("images/x/a.png", "labels/x/a.txt", "images/y/a.png", "labels/y/a.txt")
ROBOFLOW = ("x/images/a.png", "x/labels/a.txt", "y/images/a.png", "y/labels/a.txt")
DARKNET = ("obj/a.png", "obj/a.txt", "obj/b.png", "obj/b.txt")
NAMES = "names: [cup]\n"


@pytest.mark.parametrize("wrapper", ["", "sets/cups/"])
@pytest.mark.parametrize(
    ("layout", "settings"),
    [
        (ULTRALYTICS, {"data.yaml": NAMES + "path: ../datasets/cups\ntrain: images/x\nval: images/y\ntest:"}),
        (ULTRALYTICS, {"cups.yml": NAMES + "train: [images]\nval: ['C:\\sets\\images\\y']"}),
        (ROBOFLOW, {"data.yaml": NAMES + "train: ../x/images\nval: ../y/images\ntest: ../test/images"}),
        (
            ULTRALYTICS,
            {"data.yaml": NAMES + "Train: 1.txt\nValidation: 2.txt\npath: ."}
            | {"1.txt": "data/images/x/a.png", "2.txt": "data/images/y/a.png"},
        ),
        (
            DARKNET,
            {"obj.data": "classes = 1\ntrain = data/train.txt\nvalid = data/test.txt\neval = coco"}
            | {"obj.names": "cup", "train.txt": "data/obj/a.png", "test.txt": "/content/data/obj/b.png\r\n"},
        ),
        (DARKNET, {"obj/_darknet.labels": "cup", "valid.txt": "b.png"}),
    ],
)
def test_yolo_splits_are_those_that_the_source_states(layout, settings, wrapper, tmp_path):
    put(tmp_path / wrapper, dict(zip(layout, [None, BOX] * 2, strict=True)) | settings)
    assert read(tmp_path, "split") == {wrapper + layout[0]: "train", wrapper + layout[2]: "validation"}
    assert [*read(tmp_path, "box_labels").values()] == [["cup"]] * 2
    assert list_source(tmp_path).used == {wrapper + name for name in (*layout[1::2], *settings)}


def test_yolo_settings_that_cannot_be_followed(tmp_path):
    put(tmp_path, dict(zip(ULTRALYTICS, [None, BOX, None, "3 0.5 0.5 0.1 0.1"], strict=True)))
    put(tmp_path, {"data.yaml": NAMES + "train: images\nval: images"})
    found = read(tmp_path, "split")
    assert (found[ULTRALYTICS[0]], "class 3 is not among" in found[ULTRALYTICS[2]]) == ("train", True)
    for settings, message in [
        ("train: images\nval: gone.txt", "gone.txt"),
        ("kpt_shape: [2, 3]\nflip_idx: [0, 0]", "flip_idx"),
    ]:
        with pytest.raises(SynthError, match=message):
            synth.open(put(tmp_path, {"data.yaml": NAMES + settings}))


def test_captions_beside_images_are_no_labels(tmp_path):
    put(tmp_path, {"a.png": None, "a.txt": "2 cats on 1 sofa", "b.png": None, "b.txt": ""})
    assert not any(entry.annotations for entry in list_source(tmp_path).entries)


def test_pascal_voc(tmp_path):
    part = voc_object("head", (3, 3, 4, 4)).replace("object", "part")
    numbers = np.zeros((40, 52), np.uint8)
    numbers[:10, :20], numbers[20:30, 30:40] = 1, 2
    palette = Image.fromarray(numbers).convert("P")
    palette.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    objects = (
        voc_object("cat", (1, 1, 20, 10), part),
        voc_object("dog", (31, 21, 40, 30), "<difficult>1</difficult>"),
    )
    files = {f"JPEGImages/{name}.jpg": None for name in "abc"} | {
        "Annotations/a.xml": voc(*objects),
        "Annotations/b.xml": voc(),
        "Annotations/c.xml": "<annotation>",
        "SegmentationClass/a.png": palette,
        "SegmentationObject/a.png": palette,
        "ImageSets/Main/trainval.txt": "a\nb\nc\n",
        "ImageSets/Main/val.txt": "b\n",
        "ImageSets/Main/cat_val.txt": "b -1\n",
    }
    a, b = dataset = synth.open(put(tmp_path / "VOCdevkit/VOC2012", files).parent.parent)
    assert (a["boxes"], a["crowd"]) == ([[0, 0, 20, 10], [30, 20, 40, 30]], [False, True])
    assert (a["split"], b["split"], b["boxes"]) == ("train", "validation", [])
    marks = Objects.from_row(a.row)
    assert np.array_equal(marks.class_mask, numbers)
    assert np.array_equal(marks.masks, [numbers == 1, numbers == 2])
    assert dataset.rejected["rejected"].to_pylist() == ["damaged annotation: its file is not XML"]
    assert "part" in notes(tmp_path)


def test_voc_beside_images_counts_from_zero_if_it_shows(tmp_path):
    put(tmp_path, {"valid/a.png": None, "valid/a.xml": voc(voc_object("cat", (0, 2.5, 20, 10)))})
    [sample] = synth.open(tmp_path)
    assert (sample["boxes"], sample["split"], sample["label"]) == ([[0, 2.5, 20, 10]], "validation", None)


def test_a_label_map_gives_colours_their_classes(tmp_path):
    colours = np.zeros((40, 52, 3), np.uint8)
    colours[:10] = (250, 50, 83)
    lines = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nroad:1,2,3::\nsky:250,50,83::\n"
    put(tmp_path, {"JPEGImages/a.jpg": None, "SegmentationClass/a.png": colours, "labelmap.txt": lines})
    assert np.array_equal(Objects.from_row(synth.open(tmp_path)[0].row).class_mask, 2 * colours.any(2))


@pytest.mark.parametrize(("foreground", "ignored"), [(1, 255), (255, 128)])
def test_uncovered_pixels_never_become_a_class(foreground, ignored, tmp_path):
    blank = np.zeros((40, 52), np.uint8)
    files = {
        "images/a.png": None,
        "images/b.png": None,
        "masks/a.png": blank,
        "masks/b.png": blank + foreground,
    }
    turned = synth.generate("affine", put(tmp_path / "in", files), degrees=(30, 30), out=tmp_path / "turned")
    synth.export(turned, format="folder", out=tmp_path / "out")
    for dataset in (turned, synth.generate("affine", tmp_path / "out", out=tmp_path / "again")):
        masks = [Objects.from_row(sample.row).class_mask for sample in dataset]
        assert {frozenset(mask.ravel().tolist()) - {0, foreground} for mask in masks} == {
            frozenset([ignored])
        }


CVAT = '<annotations><image name="a.png" width="52" height="40">{}</image></annotations>'
MIDDLE = {"x": 6, "y": 10, "width": 10, "height": 10}
RECTANGLE = {"label": "cat", "shape_type": "rectangle", "points": [[11, 15], [1, 5]]}


@pytest.mark.parametrize(
    "files",
    [
        {"annotations.xml": CVAT.format('<box label="cat" xtl="1" ytl="5" xbr="11" ybr="15"/>')},
        {"images/a.json": {"imagePath": "C:\\old.png", "shapes": [RECTANGLE]}},
        {"ml.json": [{"image": "a.png", "annotations": [{"label": "cat", "coordinates": MIDDLE}]}]},
        {"boxes.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,52,40,cat,1,5,11,15\n"},
        {"boxes.csv": "label_name;bbox_x;bbox_y;bbox_width;bbox_height;image_name\ncat;1;5;10;10;a.png\n"},
    ],
)
def test_the_formats_of_labelling_tools(files, tmp_path):
    [sample] = synth.open(put(tmp_path, files | {"images/a.png": None}))
    assert (sample["boxes"], sample["box_labels"]) == ([[1, 5, 11, 15]], ["cat"])


def test_a_table_has_a_row_for_each_box(tmp_path):
    rows = "file,class,xmin,ymin,xmax,ymax,site\na.png,cat,1,5,11,15,x\nb.png,,,,,,y\na.png,dog,2,5,11,15,x\n"
    a, b = synth.open(put(tmp_path, {"a.png": None, "b.png": None, "labels.csv": rows}))
    assert (a["box_labels"], a["site"], a["label"], b["boxes"]) == (["cat", "dog"], "x", None, [])


@pytest.mark.parametrize(
    "files",
    [
        {"annotations.xml": CVAT.format('<polyline label="lane" points="1,1;5,5"/>')},
        {"7.json": {"task": {}, "result": [{"from_name": "label", "to_name": "image"}]}},
    ],
)
def test_other_formats_are_refused_with_the_export_to_choose(files, tmp_path):
    with pytest.raises(SynthError, match="as COCO"):
        synth.open(put(tmp_path, files | {"a.png": None}))


@pytest.mark.parametrize("as_records", [True, False])
def test_hugging_faces_objects(as_records, tmp_path):
    item = box(1, category="cat", segmentation=[[1, 5, 11, 5, 11, 15, 1, 15]], keypoints=[2, 6, 2], area=100)
    objects = [item] if as_records else {key: [value] for key, value in item.items()}
    put(tmp_path / "in", {"a.png": None, "metadata.jsonl": {"file_name": "a.png", "objects": objects}})
    [sample] = synth.generate("flip", tmp_path / "in", out=tmp_path / "out")
    assert (sample["boxes"], sample["keypoints"]) == ([[41, 5, 51, 15]], [[50, 6, 2]])
    assert (sum(sample["masks"][0][1::2]), "objects" in sample.row) == (100, False)


def test_masks_as_kaggle_has_them(tmp_path):
    mask = np.zeros((40, 52), np.uint8)
    mask[11:30, 7:29] = 255
    files = {"train_images/a.jpg": None, "train_masks/a_mask.jpg": mask}
    [sample] = dataset = synth.open(
        put(tmp_path, files | {"train_images/b.jpg": None, "train_masks/b.jpg": mask // 99})
    )
    assert np.array_equal(Objects.from_row(sample.row).class_mask, mask)
    assert "JPEG cannot hold" in dataset.rejected["rejected"][0].as_py()


def test_an_images_own_fields_give_its_group(tmp_path):
    for split in ("train", "val"):
        document = coco(({"file_name": f"{split}.png", "video_id": 1, "site": split.upper()}, box(1)))
        document["videos"] = [{"id": 1, "name": f"film of {split}"}]
        put(tmp_path / "in", {f"{split}.png": None, f"instances_{split}.json": document})
    assert [*read(tmp_path / "in", "group").values()] == ["film of train", "film of val"]
    chosen = synth.ingest(tmp_path / "in", group_column="site", out=tmp_path / "out")
    assert chosen.table["group"].to_pylist() == ["TRAIN", "VAL"]


def test_one_annotation_file_is_named(tmp_path):
    table = "file,class,xmin,ymin,xmax,ymax\na.png,cat,1,5,11,15\na.png,cat,2,5,11,15\n"
    files = {
        "images/x/a.png": None,
        "labels/x/a.txt": BOX,
        "b.csv": table,
        "val.json": coco(("a.png", box(3))),
    }
    put(tmp_path, files | {"one.yaml": NAMES + "train: images/x", "two.yaml": "names: [mug]\ntrain: images"})
    for name, labels in {"b.csv": ["cat"] * 2, "val.json": ["cat"], "two.yaml": ["mug"]}.items():
        [sample] = synth.open(tmp_path / name)
        assert (sample["box_labels"], sample["split"]) == (labels, "train")


def test_objects_without_boxes_stay_a_column(tmp_path):
    lines = [json.dumps({"file_name": f"{len(tags)}.png", "objects": tags}) for tags in ([], ["cup"])]
    put(tmp_path, {"0.png": None, "1.png": None, "metadata.jsonl": "\n".join(lines)})
    assert read(tmp_path, "objects") == {"0.png": [], "1.png": ["cup"]}


def test_an_absent_image_does_not_take_an_unlisted_namesake(tmp_path):
    files = dict.fromkeys(["images/day/1.png", "images/day/2.png", "images/night/3.png"])
    files["annotations/day.json"] = coco(("2.png", box(2)))
    files["annotations/night.json"] = coco(("1.png", box(1)), ("3.png", box(3)))
    files |= {"a/4.png": None, "a/all.json": coco(("4.png", box(4))), "b/all.json": coco(("4.png", box(5)))}
    kept = {file: got for file, got in lefts(put(tmp_path, files)).items() if isinstance(got, list)}
    assert kept == {"images/day/2.png": [2], "images/night/3.png": [3], "a/4.png": [4]}
