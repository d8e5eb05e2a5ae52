"""Augmentation in every arm, the user's own model, real rows from the lineage, and their worth."""

import json

import numpy as np
import pytest
import tiny_models
import torch
from measure.made_up import READY, blobs, points, write_pictures, write_rows
from PIL import Image
from samples import write_recordings

import synth
from synth import SynthError
from synth.engine.draws import Draws
from synth.measure.scores import Predictions
from synth.measure.worth import describe_worth, worth_of
from synth.training.augmentation import StoredViews, shift_and_mask

ONCE = {"seeds": 1, "worth": False}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    return synth.split(write_pictures(folder / "files", 8, side=16), test=0.5, out=folder / "split")


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    rows = [
        {"text": f"{word} {word} a word{letter}", "label": word, "split": "test" if letter > "p" else "train"}
        for word in ("worda", "wordb")
        for letter in "klmnopqrs"
    ]
    return write_rows(tmp_path_factory.mktemp("texts") / "texts", rows)


def by_colour(images):
    return (images[:, 0] > images[:, 2]).float().mean((1, 2)).round().long()


def test_a_function_gets_augmented_batches_in_every_arm_and_real_rows_come_from_the_lineage(photos):
    seen = []

    def fit(train, test):
        images = torch.cat([batch["image"] for batch in train])
        seen.append(len(images.unique(dim=0)))
        assert (len(images), train.classes) == (128, ["blue", "red"])
        assert all([*batch] == ["image"] for batch in test)
        return torch.cat([by_colour(batch["image"]) for batch in test])

    views = synth.generate("flip", photos)
    report = synth.validate(views, model=fit, steps=2, **ONCE)
    assert {name: arm["rows"] for name, arm in report["arms"].items()} == {
        "real": 8,
        "synthetic": 8,
        "both": 16,
    }
    assert report["arms"]["real"]["accuracy"]["value"] == 1
    assert min(seen) > 100 and "RandAugment" in report["augmentation"]
    assert "taken from the lineage" in str(report)
    plain = synth.validate(views, model=fit, steps=2, augment=False, **ONCE)
    assert seen[3:] == [8, 8, 16] and plain["augmentation"] is None


def test_a_function_in_a_file_runs_from_the_command_line_and_never_from_a_recipe(texts, cli, tmp_path):
    code, recipe = tmp_path / "own.py", tmp_path / "recipe.yaml"
    for answer, accuracy in (("text.split()[0]", 1), ("'worda'", 0.5)):
        code.write_text(f"def fit(train, test):\n    return [{answer} for b in test for text in b['text']]\n")
        said = cli("validate", texts.path, "--model", f"{code}:fit", "--json", "--out", tmp_path / "report")[
            1
        ]
        assert json.loads(said)["arms"]["real"]["accuracy"]["value"] == accuracy
    code.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    stages = [{"stage": "mix", "real": str(texts.path)}, {"stage": "validate", "model": f"{code}:fit"}]
    recipe.write_text(json.dumps({"stages": stages}))
    assert "is code, which runs only when" in cli("run", recipe, "--out", tmp_path / "out")[2]
    assert not (tmp_path / "ran").exists()


def test_bad_functions(texts):
    for model, words in [
        (lambda train, test: None, r"must return scores of shape \[6, 2\]"),
        (lambda train, test: ["cat"] * 6, "predicted cat"),
        (lambda train, test: np.full((6, 2), np.nan), "not numbers"),
        (torch.nn.Linear(1, 1), "a function that trains a new model"),
    ]:
        with pytest.raises(SynthError, match=words):
            synth.validate(texts, model=model, **ONCE)


def test_pretrained_models_are_fine_tuned_with_a_new_head(photos, texts, tmp_path):
    for data, model in (
        (photos, tiny_models.resnet(tmp_path / "resnet", "abc")),
        (texts, tiny_models.bert(tmp_path / "bert")),
    ):
        report = synth.validate(data, model=model, steps=25, learning_rate=0.02, **ONCE)
        assert report["arms"]["real"]["accuracy"]["value"] == 1
    clips = synth.split(write_recordings(tmp_path / "clips", speakers=2, takes=1), test=0.5)
    model = tiny_models.audio_classifier(tmp_path / "sounds", 8000)
    assert "fine-tuned" in synth.validate(clips, model=model, steps=1, **ONCE).title
    with pytest.raises(SynthError, match="Could not load"):
        synth.validate(photos, model=str(tmp_path / "bert"), steps=1, **ONCE)


def test_text_is_learned_from_scratch_and_by_a_probe_with_embedded_views(texts, tmp_path):
    for options in ({"model": "scratch"}, {"embedder": tiny_models.bert(tmp_path / "bert")}):
        report = synth.validate(texts, steps=30, **options, **ONCE)
        assert report["arms"]["real"]["accuracy"]["value"] == 1
        assert report["augmentation"].startswith("word swaps")


def test_the_loader_edits_words(texts):
    [batch] = synth.loader(texts, transform={"name": "WordEdits", "p": 1, "operations": "delete"}, workers=0)
    assert {len(text.split()) for text in batch["text"]} == {3}


def test_stored_views_and_masks_belong_to_their_own_rows():
    rows, draws = np.arange(300) % 3, Draws(np.arange(300))
    stored = StoredViews(np.array([0, 0, 2]), np.array([10, 20, 12]))
    assert {*zip(rows, stored(np.arange(3), rows, rows, draws)[0], strict=True)} == {
        *((0, 0), (0, 10), (0, 20), (1, 1), (2, 2), (2, 12))
    }
    spectrograms = np.ones((3, 50, 40), np.int8) * np.arange(1, 4, dtype=np.int8)[:, None, None]
    views = shift_and_mask(spectrograms, rows, rows, draws)[0]
    assert (views.max((1, 2)) == rows + 1).all() and 0.1 < (views == 0).mean() < 0.25
    assert spectrograms.all()


def test_a_detection_set_is_answered_before_anything_else(tmp_path):
    (tmp_path / "cutouts" / "cup").mkdir(parents=True)
    Image.new("RGBA", (20, 20), "red").rotate(45).save(tmp_path / "cutouts" / "cup" / "cup.png")
    scenes = synth.generate("scenes", tmp_path / "cutouts", size=64, count=2)
    with pytest.raises(SynthError, match="detection or segmentation set"):
        synth.validate(scenes)


def test_rows_from_the_real_distribution_are_worth_their_number(tmp_path):
    test = blobs(tmp_path / "test", dict.fromkeys("abcdefgh", 150), apart=2)
    rows = points("real", dict.fromkeys("abcdefgh", 4), apart=2) + points(
        "made", dict.fromkeys("abcdefgh", 8), "synthetic", apart=2
    )
    report = synth.validate(write_rows(tmp_path / "data", rows), test=test, steps=200, **READY)
    times = report["worth"]["times_the_real_rows"]
    assert [point["rows"] for point in report["worth"]["curve"]] == [8, 16, 32]
    assert 1 < times["low"] < times["value"] < times["high"] and 1.3 < times["value"] < 6
    assert "times as many real texts" in str(report)


def test_the_power_law_s_interval_holds_the_truth_and_a_flat_curve_gives_no_figure():
    random, found = np.random.default_rng(0), []

    def arm(error):
        hits = difficulty + random.normal(0, 0.01, (3, 1)) > error
        return Predictions(hits, hits, hits, np.ones(1000), np.arange(1000) // 10)

    for _ in range(10):
        difficulty = random.random(1000)
        curve = {rows: arm(2 * rows**-0.3) for rows in (50, 100, 200)}
        times = worth_of(curve, arm(2 * 420**-0.3))["times_the_real_rows"]
        found.append([times["low"], times["high"]])
    assert sum(low < 2.1 < high for low, high in found) >= 9
    assert np.median(found, 0) == pytest.approx([1.6, 3], rel=0.25)
    flat = worth_of({rows: arm(0.4) for rows in (50, 100, 200)}, arm(0.3))
    assert "do not clearly raise" in describe_worth(flat, "image")
