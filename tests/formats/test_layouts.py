"""Folders as Kaggle and zip files have them, and the tables and files that describe them."""

import json

import pytest
from pictures import picture, write
from sources import make, told

import synth
from synth import SynthError
from synth.formats.listing import split_named_in
from synth.formats.readers import list_source


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("data/train-00000-of-00001.parquet", "train"),
        ("annotations/instances_val2017.json", "validation"),
        ("image_info_test-dev2017.json", "test"),
        ("TestImages", "test"),
        ("trainingset/images", "train"),
        ("images/Hold-Out", "test"),
        ("train/test_tube", "train"),
        ("train_test_split/images", None),
        ("contest/latest.json", None),
    ],
)
def test_the_split_that_a_path_tells(name, split):
    assert split_named_in(name) == split


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("test_set/a train/a train/b", "a/test a/train b/train"),
        ("holdout/a train/a", "a/test a/train"),
        ("set/test_set/test_set/a set/training_set/training_set/a", "a/test a/train"),
        ("seg_pred/seg_pred seg_test/seg_test/a seg_train/seg_train/a", "! a/test a/train"),
        ("Test+Images/a Train+Images/a val_set/a", "a/test a/train a/validation"),
        ("train2017 val2017", "-/train -/validation"),
        ("test1/test1 train/train/a train/train/b", "-/test a/train b/train"),
        ("cars_test cars_train", "-/test -/train"),
        ("test_cats test_dogs train_cats train_dogs", "cats/test dogs/test cats/train dogs/train"),
        ("test_unseen/a train/a", "a/test a/train"),
        ("test_stg1 train/a train/b", "-/test a/train b/train"),
        ("test/unknown train/images/a train/images/b", "-/test a/train b/train"),
        ("test/pets/a train/pets/a train/pets/b", "a/test a/train b/train"),
        ("archive/flowers/a archive/flowers/b", "a/- b/-"),
        ("docs flowers/a flowers/b", "! a/- b/-"),
        (". flowers/a flowers/b", "-/- a/- b/-"),
        (". misc test/a train/a", "! ! a/test a/train"),
        ("misc x/test/a x/train/a", "! a/test a/train"),
        ("misc train/a train/b", "! a/train b/train"),
        ("a/test a/train b/train", "a/test a/train b/train"),
        ("bus/test bus/train train/test train/train", "bus/test bus/train train/test train/train"),
        ("a b test/a test/b", "a/- b/- a/test b/test"),
        ("seed test", "-/train -/test"),
        ("test_data/test/a test_data/train/a", "a/test a/train"),
        ("misc pets/a pets/b", "! a/- b/-"),
        ("extra/a test/a train/a", "a/train a/test a/train"),
        ("test/a train/train/a train/val/a", "a/test a/train a/validation"),
        ("bus car train", "bus/- car/- train/-"),
        ("bus/red car/red train/blue train/red", "bus/- car/- train/- train/-"),
        ("bullet_train test_tube train", "bullet_train/- test_tube/- train/-"),
        (
            "test/train train/bus train/test_tube train/train",
            "train/test bus/train test_tube/train train/train",
        ),
        ("invalid valid", "invalid/- valid/-"),
        ("a b/more b/most", "a/- b/- b/-"),
        ("a b x/a x/b", "a/- b/- a/- b/-"),
        ("images", "-/-"),
        ("images_001 images_002", "-/- -/-"),
    ],
)
def test_what_folders_say(folders, expected, tmp_path):
    assert told(make(tmp_path, " ".join(f"{folder}/1.jpg" for folder in folders.split()))) == expected


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("cat dog test", "test could be held-out data, or a class"),
        ("train/a test/a unseen/a", "Rename it to"),
    ],
)
def test_ambiguous_folders_are_refused_with_the_fix(folders, message, tmp_path):
    with pytest.raises(SynthError, match=message):
        told(make(tmp_path, " ".join(f"{folder}/1.jpg" for folder in folders.split())))


def test_the_layout_and_what_is_unused_are_told(tmp_path):
    make(tmp_path, "training_set/a/1.jpg test_set/a/1.jpg .DS_Store README.md", **{"stats.json": "{}"})
    listing = list_source(tmp_path)
    assert listing.layout == (
        "a folder of files, with labels from the class folders; "
        "splits from the folders test_set (test) and training_set (train)"
    )
    assert (listing.notes, listing.grouped_by) == (["Not used: stats.json."], None)


def test_splits_in_the_names_of_files(tmp_path):
    assert told(make(tmp_path, "Test_0.jpg Train_0.jpg")) == "-/test -/train"


def test_split_lists_as_food_101_has_them(tmp_path):
    lists = {"x/meta/train.txt": "pie/1\nsoup/1\n", "x/meta/test.txt": "pie/2\n", "x/meta/classes.txt": "pie"}
    make(tmp_path, "x/images/pie/1.jpg x/images/pie/2.jpg x/images/soup/1.jpg x/images/soup/3.jpg", **lists)
    assert told(tmp_path) == "pie/train pie/test soup/train !"


def test_split_lists_with_labels(tmp_path):
    make(tmp_path, "jpg/a+b.jpg jpg/c.jpg", **{"train.txt": "jpg/a b.jpg 3\n", "val.txt": "c.jpg 4\n"})
    assert told(tmp_path) == "3/train 4/validation"


KAGGLE = {
    "ids": "id,target\n1,cat\n2,dog\n",
    "endings": "Image,Id\n1.jpg,cat\n2.jpg,dog\n",
    "fenced": "```csv\nimage_id,age,Species\n1,5,cat\n2,6,dog\n```\n",
    "title": "My labels;;\n\nimage_id;age;Species\n1;5;cat\n2;6;dog\n",
    "one-hot": "image_id,cat,dog\n1,1.0,0.0\n2,0.0,1.0\n",
    "lone": "id_code,kind\n1,cat\n2,dog\n",
    "headerless": "1.jpg,cat\n2.jpg,dog\n",
}


@pytest.mark.parametrize("kind", KAGGLE)
def test_a_kaggle_competition(kind, tmp_path):
    tables = {
        "train.csv": KAGGLE[kind],
        "test.csv": "id,sex\n1,f\n",
        "sample_submission.csv": "id,label\n1,cat\n",
    }
    make(tmp_path, "test/1.jpg train/1.jpg train/2.jpg train/3.jpg", **tables)
    assert told(tmp_path) == "-/test cat/train dog/train !"
    assert told(tmp_path / "train.csv") == "cat/- dog/-"
    assert "sample_submission.csv are not used" in list_source(tmp_path).notes[0]


def test_a_missing_training_file_is_not_taken_from_the_test_folder(tmp_path):
    make(tmp_path, "test/2.jpg train/1.jpg", **{"train.csv": KAGGLE["ids"]})
    assert told(tmp_path) == "! -/test cat/train"


def test_a_submission_holds_its_files_out(tmp_path):
    make(
        tmp_path,
        "x/1.jpg x/2.jpg x/3.jpg",
        **{"train.csv": KAGGLE["ids"], "submission.csv": "id,target\n3,cat"},
    )
    assert told(tmp_path) == "cat/train dog/train -/test"


def test_class_folders_stand_beside_tables_that_only_repeat_them(tmp_path):
    tables = {
        "birds.csv": "class id,filepaths\n0,owl/0.jpg\n1,tit/1.jpg\n",
        "classes.csv": "id,name\n0,owl\n",
    }
    assert (
        told(make(tmp_path, "owl/0.jpg owl/2.jpg owl/3.jpg tit/1.jpg", **tables)) == "owl/- owl/- owl/- tit/-"
    )


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("data set", "train valid Test", "train validation test"),
        ("Usage", "Training PublicTest holdout", "train test test"),
        ("is_valid", "False True False", "- validation -"),
        ("is_train", "1 0 1", "train test train"),
        ("subset", "north south east", "- - -"),
    ],
)
def test_columns_that_give_splits(heading, cells, expected, tmp_path):
    rows = "".join(f"{number}.jpg,{cell}\n" for number, cell in enumerate(cells.split()))
    make(tmp_path, "0.jpg 1.jpg 2.jpg", **{"labels.csv": f"file,{heading}\n{rows}"})
    assert told(tmp_path, "split") == told(tmp_path / "labels.csv", "split") == expected


def test_the_coarsest_group_and_blank_cells(tmp_path):
    rows = "file,StudyID,PatientID,site\n1.jpg,s1,7.0,x\n2.jpg,s1,,x\n3.jpg,s2,NA,y\n4.jpg,,,\n5.jpg,s3,7,y\n"
    make(tmp_path, "1.jpg 2.jpg 3.jpg 4.jpg 5.jpg", **{"scans.csv": rows})
    assert told(tmp_path, "group") == "7 7 StudyID s2 - 7"
    assert list_source(tmp_path).grouped_by == "the columns PatientID, StudyID"
    assert told(tmp_path, "group", "site", group="Site") == "x/x x/x y/y -/- y/y"
    with pytest.raises(SynthError, match="Did you mean 'site'"):
        told(tmp_path, group="sight")


@pytest.mark.parametrize("column", ["label", "group"])
def test_a_column_of_a_source_that_has_none(column, tmp_path):
    with pytest.raises(SynthError, match=f"--{column}-column needs a table"):
        told(make(tmp_path, "a/1.jpg"), **{column: "patient"})


def test_a_chosen_label_that_the_test_table_lacks(tmp_path):
    make(
        tmp_path,
        "",
        **{"train.csv": "text,mood\nhi,glad\n", "test.csv": "text\nho\n", "moods.csv": "n,x\n1,2"},
    )
    assert told(tmp_path, label="mood") == "-/test glad/train"


def test_common_voice(tmp_path):
    def table(*numbers):
        rows = (f'p{n % 3}\t{n}.mp3\t"Say {n}\t2\n' for n in numbers)
        return "client_id\tpath\tsentence\tup_votes\n" + "".join(rows)

    tables = {
        "train": [0],
        "dev": [1],
        "test": [2],
        "validated": [0, 1, 2, 3],
        "invalidated": [4],
        "other": [5],
    }
    names = " ".join(f"en/clips/{number}.mp3" for number in range(6))
    write(tmp_path / "en/clip_durations.tsv", "clip\tduration[ms]\n0.mp3\t900\n4.mp3\t800\n")
    make(tmp_path, names, **{f"en/{name}.tsv": table(*numbers) for name, numbers in tables.items()})
    assert told(tmp_path, "label", "split", "group") == "-/train/p0 -/validation/p1 -/test/p2 -/-/p0 ! !"
    assert told(tmp_path / "en/dev.tsv", "text") == '"Say 1'


def test_ljspeech_and_librispeech(tmp_path):
    make(
        tmp_path / "lj", "wavs/LJ-1.wav wavs/LJ-2.wav", **{"metadata.csv": 'LJ-1|"No, 1|No, one\nLJ-2|b|b\n'}
    )
    assert told(tmp_path / "lj", "label", "text") == '-/"No, 1 -/b'
    for split, speaker in (("dev-clean", 84), ("train-clean-100", 19), ("train-clean-100", 26)):
        lines = {f"{speaker}-7.trans.txt": f"{speaker}-7-0 GO, ON\n"}
        make(tmp_path / f"ls/{split}/{speaker}/7", f"{speaker}-7-0.flac", **lines)
    assert told(tmp_path / "ls", "label", "split", "group", "text") == (
        "-/validation/84/GO, ON -/train/19/GO, ON -/train/26/GO, ON"
    )


def test_captions_and_columns_beside_the_images(tmp_path):
    for number in range(2):
        write(tmp_path / f"00000/00000000{number}.jpg", picture(number))
    write(tmp_path / "00000/000000000.txt", "A barn.\r\n")
    write(tmp_path / "00000/000000001.json", json.dumps({"caption": "A cow.", "width": 9, "user_id": 4}))
    rows = synth.open(tmp_path).table.select(["label", "text", "width", "user_id"]).to_pylist()
    assert [[*row.values()] for row in rows] == [[None, "A barn.", 52, None], [None, "A cow.", 52, 4]]


def test_captions_as_flickr8k_has_them(tmp_path):
    make(tmp_path, "Images/a.jpg", **{"captions.txt": 'image,caption\na.jpg,One\na.jpg,"Two, too"\n'})
    assert told(tmp_path, "text") == told(tmp_path / "captions.txt", "text") == "One Two, too"


def test_splits_that_a_dataset_card_states(tmp_path):
    card = "---\nconfigs:\n- config_name: default\n  data_files:\n  - split: test\n    path: b*.csv\n---\n"
    make(tmp_path, "", **{"a.csv": "text\nhi", "b1.csv": "text\nho", "README.md": card})
    assert told(tmp_path, "split") == "- test"


@pytest.mark.parametrize(
    "text",
    [
        "id,target\n7.0,cat\n8.0,dog\n",
        "sep=,\nMy labels\n\n 007.jpg , cat\n008.jpg,dog\n",
        "cat,007.jpg\ndog,008.jpg\n",
        '"007.jpg"\t"cat"\n"008.jpg"\t"dog"\n',
        "image,choice\n/data/upload/1/0a1b2c3d-007.jpg,cat\n/data/upload/1/0a1b2c3e-008.jpg,dog\n",
    ],
)
def test_labels_however_they_are_saved(text, tmp_path):
    assert told(make(tmp_path, "x/007.jpg x/008.jpg", **{"labels.csv": text}), "label") == "cat dog"


def test_a_one_hot_class_of_people_is_no_group(tmp_path):
    make(tmp_path, "1.jpg 2.jpg", **{"_classes.csv": "filename, car, person\n1.jpg, 1, 0\n2.jpg, 0, 1\n"})
    assert told(tmp_path, "label", "group") == "car/- person/-"


def test_a_table_of_the_test_split_beside_class_folders(tmp_path):
    make(
        tmp_path, "train/a/1.jpg train/b/2.jpg val/images/3.jpg", **{"val/val_annotations.txt": "3.jpg\tb\n"}
    )
    assert told(tmp_path) == "a/train b/train b/validation"


def test_two_stale_paths_do_not_share_a_file(tmp_path):
    make(tmp_path, "1.wav 2.wav", **{"a.csv": "file,text\n/ann/1.wav,a\n/bob/1.wav,b\n/bob/2.wav,c\n"})
    assert told(tmp_path / "a.csv", "text") == "! ! c"


def test_a_damaged_manifest_is_not_passed_over(tmp_path):
    make(tmp_path, "1.wav", **{"a.json": '# clips\n{"audio_filepath": "1.wav"}'})
    with pytest.raises(SynthError, match="line 1 is not JSON"):
        told(tmp_path)


def test_a_second_picture_of_a_row_is_no_row(tmp_path):
    row = {"image_file_name": "a.png", "edges_file_name": "b.png", "text": "hi"}
    assert told(make(tmp_path, "a.png b.png", **{"metadata.jsonl": row}), "text") == "hi !"


def test_numbered_lists_as_cub_has_them(tmp_path):
    lists = {
        "images.txt": "1 a/2.jpg\n2 b/1.jpg",
        "train_test_split.txt": "1 1\n2 0",
        "classes.txt": "1 a\n2 b",
    }
    assert told(make(tmp_path, "images/a/2.jpg images/b/1.jpg", **lists)) == "a/train b/test"


def test_a_table_labels_the_files_of_numbered_folders(tmp_path):
    make(tmp_path, "HAM_1/a.jpg HAM_2/b.jpg", **{"HAM.csv": "lesion_id,image_id,dx\nx,a,nv\ny,b,mel\n"})
    assert told(tmp_path, "label", "group") == "nv/x mel/y"


def test_the_arm_of_a_study_is_no_group(tmp_path):
    rows = write(tmp_path / "a.csv", "text,group,patient_id\na,control,1\nb,treated,1\n")
    assert told(rows, "group", "source_group") == "1/control 1/treated"


def test_json_files_that_are_no_tables_are_left_unused(tmp_path):
    make(tmp_path / "photos", "cat/1.jpg", **{"cat/1.json": "[1, 2]"})
    make(tmp_path / "texts", "", **{"a.csv": "text\nhi", "demo.json": '[{"text": "ho"}]'})
    assert (told(tmp_path / "photos"), told(tmp_path / "texts", "text")) == ("cat/-", "hi")
    assert list_source(tmp_path / "photos").notes == ["Not used: cat/1.json."]


def test_metadata_cannot_move_a_file_of_the_test_folder_into_training(tmp_path):
    for number, split in enumerate(("train", "test")):
        write(tmp_path / "in" / split / "a.png", picture(number))
        write(tmp_path / "in" / split / "metadata.csv", "file_name,label,split\na.png,cat,train")
    rows = synth.open(tmp_path / "in").table.to_pylist()
    assert {row["file"]: row["split"] for row in rows} == {"train/a.png": "train", "test/a.png": "test"}
