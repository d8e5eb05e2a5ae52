"""Views, and results as pandas, Hugging Face, CSV and JSON Lines."""

import csv
import shutil

import datasets
import numpy as np
import pytest
from pictures import picture, write, write_photos, write_scenes
from samples import tone

import synth

TEXTS = ["=1+1", "- great", "'@quoted", "-5", 'say "hi",\nagain', "007"]


def ids(dataset):
    return dataset.rows["id"].to_pylist()


@pytest.fixture
def photos(tmp_path):
    return synth.ingest(write_photos(tmp_path / "photos", each=3), out=tmp_path / "real")


def test_views_pick_rows_and_chain(photos):
    assert ids(photos[:3]) == ids(photos)[:3] and ids(photos[-4::2]) == ids(photos)[-4::2]
    assert ids(photos.where("label = 'dog'")[1:]) == ids(photos)[4:6]
    assert {*ids(photos.sample(3))} < {*ids(photos.sample(5))}
    assert len({(*ids(photos.sample(4, seed)),) for seed in range(6)}) > 3
    assert photos[3:6].describe()["labels"] == {"dog": 3} and len(photos.sample(99)) == 9
    empty = photos.where("label = 'emu'")
    assert len(empty) == len(empty.sample(2)) == len(empty.to_pandas()) == empty.describe()["rows"] == 0
    for wrong in (lambda: photos[::-1], lambda: photos["label"], lambda: synth.generate("flip", empty)):
        with pytest.raises(synth.SynthError):
            wrong()


def test_what_is_made_from_a_view_stands_alone_and_is_updated_through_it(photos, tmp_path):
    view = photos.where("label != 'owl'")[-2:].sample(9)
    more, saved = synth.generate("flip", view, out=tmp_path / "more"), view.save(tmp_path / "saved")
    assert [sample["parents"][0] for sample in more] == ids(saved) == ids(photos)[4:6]
    write(tmp_path / "photos" / "dog" / "9.png", picture(99))
    shutil.rmtree(tmp_path / "real")
    assert synth.verify(more).ok
    assert [sample["file"] for sample in synth.update(saved)] == ["dog/2.png", "dog/9.png"]
    assert [sample["parents"][0] for sample in synth.update(more)] == ids(synth.open(tmp_path / "saved"))


def test_a_result_is_saved_without_being_made_again_and_a_recipe_takes_a_view(photos, tmp_path):
    more = synth.generate("flip", photos)
    kept = more.save(tmp_path / "kept")
    shutil.rmtree(more.path)
    assert kept.fingerprint == more.fingerprint and synth.verify(kept).ok
    with pytest.raises(synth.SynthError, match="already holds other files"):
        kept.save(tmp_path / "photos")
    recipe = write(tmp_path / "r.yaml", "stages:\n  - {stage: ingest, from: x}\n  - {stage: flip}\n")
    assert len(synth.run(recipe, photos[:2])) == len(synth.run(recipe, source=[picture(), picture(1)])) == 2


def test_a_view_of_the_training_rows_still_knows_what_is_held_out(photos):
    early, split = synth.generate("flip", photos), synth.split(photos, test=0.34)
    for generated in (early[:], early.to_hf(), early.to_pandas()):
        with pytest.raises(synth.SynthError, match=r"drop.leaks"):
            synth.mix(real=split, synthetic=generated)
    assert len(synth.mix(real=split, synthetic=synth.generate("flip", split.sample(9)))) == 15


def test_images_audio_and_class_names_come_out_as_each_library_expects(photos):
    split = synth.split(photos, test=0.34)
    hub, frame = split.to_hf(), split.to_pandas()
    assert {name: len(rows) for name, rows in hub.items()} == {"train": 6, "test": 3}
    assert hub["test"].features["label"].names == [*frame["label"].cat.categories] == ["cat", "dog", "owl"]
    for row in (hub["test"][2], frame.iloc[4]):
        assert np.array_equal(row["image"], split[row["id"]].decode())
    assert hub["test"].features["label"].int2str(hub["test"][2]["label"]) == "owl"
    clips = synth.open({"audio": [tone(300, 0.1)], "sample_rate": 16000})
    assert np.array_equal(clips.to_pandas()["audio"][0], clips[0].decode())
    sounds = clips.to_hf("train")
    assert isinstance(sounds.features["audio"], datasets.Audio)
    assert synth.open(sounds)[0].data == clips[0].data == synth.open(clips.to_pandas())[0].data


def test_boxes_are_counted_by_class_and_come_back_from_hugging_face(tmp_path):
    scenes = synth.open(write_scenes(tmp_path / "scenes", 3))
    names = sorted(scenes[0]["box_labels"])
    assert synth.info(scenes)["boxes"] == dict.fromkeys(names, 3) and "6 boxes" in str(scenes.describe())
    hub = scenes.to_hf("train")
    assert hub[0]["objects"]["bbox"][0] == [8, 10, 24, 20]
    assert hub.features["objects"]["category"].feature.names == names
    columns = ["boxes", "box_labels", "masks", "keypoints"]
    for back in (hub, scenes.to_pandas()):
        assert synth.open(back).table.select(columns).to_pylist() == scenes.table.select(columns).to_pylist()


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_tables_are_exported_and_read_back(format, tmp_path):
    texts = synth.open({"text": TEXTS, "label": ["a", "b"] * 3, "split": ["train"] * 5 + ["test"]})
    scenes = synth.open(write_scenes(tmp_path / "scenes", 2))
    for name, dataset, columns in (
        ("a", texts, ["text", "label", "split"]),
        ("b", scenes, ["boxes", "masks"]),
    ):
        synth.export(dataset, format=format, out=tmp_path / name)
        columns += ["sha256", "group"]
        assert synth.open(tmp_path / name).table.select(columns).sort_by("sha256").to_pylist() == (
            dataset.table.select(columns).sort_by("sha256").to_pylist()
        )
    if format == "csv":
        with (tmp_path / "a" / "train.csv").open(newline="") as file:
            assert [row["text"] for row in csv.DictReader(file)][:4] == [
                "'=1+1",
                "'- great",
                "''@quoted",
                "-5",
            ]
