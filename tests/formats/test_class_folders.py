"""Class folders beside annotations, masks, sidecars and tables, and the layouts of well-known sets."""

import numpy as np
import pytest
from pictures import picture, write
from PIL import Image
from sources import BOX, box, coco, make, notes, put, read, told, voc, voc_object

import synth
from synth.data.objects import Objects

PHOTOS = "cat/1.jpg cat/2.jpg dog/3.jpg dog/4.jpg"
XML = voc(voc_object("head", (1, 1, 20, 10)))


@pytest.mark.parametrize(
    ("format", "name"), [("yolo", "data.yaml"), ("coco", "annotations/instances_train.json")]
)
def test_an_export_that_is_named_by_one_file_keeps_its_lineage(format, name, tmp_path):
    put(
        tmp_path / "in",
        {"a.png": None, "b.png": None, "all.json": coco(("a.png", box(1)), ("b.png", box(2)))},
    )
    flipped = synth.generate("flip", tmp_path / "in", out=tmp_path / "flipped")
    synth.export(flipped, format=format, out=tmp_path / "out")
    columns = ["file", "origin", "group", "ancestor_hashes"]
    whole, named = (synth.open(tmp_path / "out" / part).table.select(columns) for part in ("", name))
    assert (named.equals(whole), named["origin"].to_pylist()) == (True, ["augmented"] * 2)


@pytest.mark.parametrize(
    "files",
    [
        {"cat/1.txt": BOX, "dog/3.txt": BOX},
        {"cat/1.xml": XML, "dog/3.xml": XML},
        {"cat/1.xml": XML.replace("head", "cat")},
        {"all.json": coco(("cat/1.jpg", box(1)), ("dog/3.jpg", box(1)))},
        {"cat/all.json": coco(("1.jpg", box(1))), "dog/all.json": coco(("3.jpg", box(1)))},
    ],
)
def test_annotations_leave_the_class_folders_their_labels(files, tmp_path):
    put(tmp_path, dict.fromkeys(PHOTOS.split()) | files)
    assert told(tmp_path, "label") == "cat cat dog dog"
    assert len(read(tmp_path)["cat/1.jpg"]) == 1


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("VOC2007/JPEGImages", "VOC2012/JPEGImages", "-/- -/-"),
        ("images/video_1", "images/video_2", "-/video_1 -/video_2"),
        ("train/class_1", "train/class_2", "class_1/- class_2/-"),
    ],
)
def test_numbered_folders_of_annotated_images(first, second, expected, tmp_path):
    make(tmp_path, f"{first}/a.jpg {second}/b.jpg", **{f"{first}/a.xml": XML, f"{second}/b.xml": XML})
    assert told(tmp_path, "label", "group") == expected


@pytest.mark.parametrize(
    ("files", "stated"),
    [
        ({"cat/1.cls": "0", "cat/2.cls": "0", "dog/3.cls": "1", "dog/4.cls": "1"}, "0 0 1 1"),
        ({"cat/1.json": {"label": "dog"}}, "dog - - -"),
        ({"notes.txt": "cat/1.jpg blurry"}, "blurry - - -"),
        ({"results.csv": "file,label\n1.jpg,dog\n2.jpg,cat\n3.jpg,dog\n4.jpg,dog"}, "dog cat dog dog"),
        ({"labels.csv": "file,label\n1.jpg,0\n2.jpg,0\n3.jpg,1\n4.jpg,1"}, "0 0 1 1"),
    ],
)
def test_class_folders_go_before_side_files(files, stated, tmp_path):
    make(tmp_path, PHOTOS, **files)
    assert (told(tmp_path, "label"), told(tmp_path, "source_label")) == ("cat cat dog dog", stated)
    assert "labelled by their class folder" in notes(tmp_path)
    assert told(tmp_path, "label", label="label").startswith(stated.split()[0])


@pytest.mark.parametrize(("name", "labels"), [("labels.csv", "dog cat dog dog"), ("scans.csv", "a b a b")])
def test_a_table_that_goes_before_the_folders_is_told(name, labels, tmp_path):
    rows = "".join(f"{file},{label}\n" for file, label in zip(PHOTOS.split(), labels.split(), strict=True))
    assert told(make(tmp_path, PHOTOS, **{name: f"file,label\n{rows}"}), "label") == labels
    assert "differs from their folder" in notes(tmp_path)


def test_side_files_take_no_labels_away_and_bring_no_test_file_into_training(tmp_path):
    files = {"test/cat/2.json": {"split": "train"}, "notes.csv": "file,caption\n1.jpg,A cat"}
    make(tmp_path, "train/cat/1.jpg train/dog/3.jpg test/cat/2.jpg", **files)
    assert told(tmp_path) == "cat/test cat/train dog/train"


def mask(left):
    pixels = np.zeros((40, 52), np.uint8)
    pixels[5:15, left : left + 10] = 255
    return pixels


def masks(source):
    return {
        s["file"]: Objects.from_row(s.row).class_mask for s in synth.open(source) if s.row.get("class_mask")
    }


@pytest.mark.parametrize(
    ("image", "name"),
    [
        *(("a (1).png", f"a (1){end}") for end in ("_mask.png", "_seg.png", "-GT.bmp", "_mask_1.png")),
        ("7_sat.jpg", "7_mask.png"),
        ("image_7.png", "mask_7.png"),
    ],
)
def test_a_mask_beside_its_image(image, name, tmp_path):
    put(
        tmp_path, {f"{label}/{file}": own for label in "ab" for file, own in ((image, None), (name, mask(1)))}
    )
    assert read(tmp_path, "label") == {f"a/{image}": "a", f"b/{image}": "b"}
    assert np.array_equal(masks(tmp_path)[f"b/{image}"], mask(1))


def test_two_lesions_make_one_mask(tmp_path):
    one_bit = Image.fromarray(mask(1) > 0)
    put(tmp_path, {"a.png": None, "a_mask.png": one_bit, "a_mask_1.png": mask(30), "b_mask.png": mask(2)})
    assert np.array_equal(masks(tmp_path)["a.png"], mask(1) | mask(30))
    assert told(tmp_path, "label") == "- !"


def test_a_photo_of_a_face_mask_is_a_photo(tmp_path):
    assert told(put(tmp_path, {"a.png": None, "a_mask.png": None}), "label") == "- -"


def test_the_folders_of_patients_are_groups(tmp_path):
    for patient in ("TCGA_CS_4941", "TCGA_DU_5849"):
        put(tmp_path / "kaggle_3m" / patient, {f"{patient}_1.tif": None, f"{patient}_1_mask.tif": mask(1)})
    assert told(tmp_path, "label", "group") == "-/TCGA_CS_4941 -/TCGA_DU_5849"


def test_mvtec_ad(tmp_path):
    files = dict.fromkeys(["train/good/0.png", "test/good/0.png", "test/crack/0.png"])
    put(tmp_path / "bottle", files | {"ground_truth/crack/0_mask.png": mask(1)})
    assert told(tmp_path) == told(tmp_path / "bottle") == "crack/test good/test good/train"
    assert [*masks(tmp_path / "bottle")] == ["test/crack/0.png"]


def test_one_split_of_a_yolo_set_has_the_sets_classes(tmp_path):
    files = {"data.yaml": "names: [cup]\ntrain: ../train/images\ntest: ../test/images"}
    for folder in ("test", "other"):
        files |= {f"{folder}/images/a.png": None, f"{folder}/labels/a.txt": BOX}
    put(tmp_path, files)
    assert [[*read(tmp_path / f, "box_labels").values()] for f in ("test", "other")] == [[["cup"]], [["0"]]]
    assert "../data.yaml" in notes(tmp_path / "test")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Img/Sample001/1.png Img/Sample002/1.png", "Sample001/- Sample002/-"),
        ("no/ann/1.wav yes/ann/1.wav yes/bob/1.wav", "no/ann yes/ann yes/bob"),
        ("hey_you/ann/1.wav hey_you/bob/1.wav", "hey_you/ann hey_you/bob"),
        ("sounds/cat/1.wav sounds/dog/1.wav", "cat/- dog/-"),
        ("a/patient_1/1.png b/patient_2/1.png", "a/patient_1 b/patient_2"),
        ("a/red/1.png a/tan/1.png b/red/1.png", "a/- a/- b/-"),
        (
            "test/no/ann/1.wav train/no/ann/1.wav train/yes/ann/1.wav train/yes/bob/1.wav",
            "no/- no/- yes/- yes/-",
        ),
    ],
)
def test_classes_and_the_folders_within_them(names, expected, tmp_path):
    assert told(make(tmp_path, names), "label", "group") == expected


@pytest.mark.parametrize(
    ("name", "table", "labels"),
    [
        ("solution.csv", "id,label,Usage\n1,dog,Public\n2,cat,Private", "dog cat"),
        ("solution.csv", "Id,Expected,Usage\n1,dog,Public\n2,cat,Ignored", "dog -"),
        ("test.csv", "id,label\n1,-1\n2,-1", "- -"),
        ("test/sample.csv", "id,label\n1,dog\n2,dog", "- -"),
        ("test/sample_solution.csv", "id,label\n1,dog\n2,cat", "- -"),
        ("sample_submit.csv", "id,label\n1,dog\n2,cat", "- -"),
    ],
)
def test_a_solution_gives_labels_and_a_sample_none(name, table, labels, tmp_path):
    tables = {"train.csv": "id,label\n1,cat\n2,dog", name: table}
    make(tmp_path, "test/1.jpg test/2.jpg train/1.jpg train/2.jpg", **tables)
    assert told(tmp_path, "label") == f"{labels} cat dog"


def test_a_solution_labels_texts_by_their_ids(tmp_path):
    tables = {"train.csv": "id,text,label\n1,a,x\n2,b,y", "test.csv": "id,text\n3,c\n4,d"}
    make(tmp_path, "", **tables, **{"solution.csv": "id,Expected,Usage\n4,x,Public\n3,y,Private"})
    assert told(tmp_path) == "y/test x/test x/train y/train"


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("Flickr8k.token.txt", 'a.jpg#0\tOne\na.jpg#1\tTwo , "too"\nb.jpg#0\tThree\n'),
        ("captions.txt", 'image,caption\na.jpg,One\na.jpg,"Two , ""too"""\nb.jpg,Three\n'),
        ("captions.txt", 'image,caption\na.jpg,One\na.jpg,Two , "too"\nb.jpg,Three\n'),
        (
            "results.csv",
            'image_name| comment_number| comment\na.jpg| 0| One\na.jpg| 1| Two , "too"\nb.jpg| 0| Three',
        ),
    ],
)
def test_flickrs_captions_and_splits(name, lines, tmp_path):
    lists = {
        "Flickr_8k.trainImages.txt": "a.jpg",
        "Flickr_8k.testImages.txt": "b.jpg",
        "Flickr8k.lemma.token.txt": "a.jpg#0\tone",
        "ExpertAnnotations.txt": "b.jpg\ta.jpg#0\t1\t1\t2",
    }
    for number, file in enumerate("ab"):
        write(tmp_path / f"Flicker8k_Dataset/{file}.jpg", picture(number))
    make(tmp_path / "Flickr8k_text", "", **lists, **{name: lines})
    rows = [(row["label"], row["split"], row["text"]) for row in synth.open(tmp_path)]
    assert rows == [(None, "train", "One"), (None, "train", 'Two , "too"'), (None, "test", "Three")]


@pytest.mark.parametrize(
    ("first", "second", "splits"),
    [
        ("beaker", "test_tube", "- -"),
        ("cars", "cars_test", "- test"),
        ("images", "my_cars_test", "- test"),
    ],
)
def test_an_annotated_class_is_not_taken_for_a_split(first, second, splits, tmp_path):
    put(
        tmp_path,
        {f"{first}/1.jpg": None, f"{first}/1.txt": BOX, f"{second}/2.jpg": None, f"{second}/2.txt": BOX},
    )
    assert told(tmp_path, "split") == splits
