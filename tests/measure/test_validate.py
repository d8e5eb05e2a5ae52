import tracemalloc

import numpy as np
import pytest
from measure.made_up import READY, blobs, points, write_pictures, write_rows
from samples import tone, write_audio, write_recordings

import synth
from synth import SynthError
from synth.measure.scores import Predictions

QUICK = READY | {"steps": 60, "seeds": 2, "worth": False}


def each(count, classes="abcd"):
    return dict.fromkeys(classes, count)


def accuracies(report):
    return {name: arm["accuracy"]["value"] for name, arm in report["arms"].items()}


@pytest.fixture(scope="module")
def test(tmp_path_factory):
    rows = points("near", each(60), apart=2, site="near") + points("far", each(15), apart=0, site="far")
    return write_rows(tmp_path_factory.mktemp("validate") / "test", rows)


def test_good_rows_help_by_class_and_by_slice(test, tmp_path, monkeypatch):
    rows = points("real", each(2), apart=2) + points("made", each(50), "synthetic", apart=2)
    data = write_rows(tmp_path / "data", rows)
    report = synth.validate(data, test=test, by="site", pretrain=True, coral=True, **QUICK)
    arms = report["arms"]
    assert {name: arm["rows"] for name, arm in arms.items()} == {
        "real": 8,
        "synthetic": 200,
        "both": 208,
        "pretrain": 208,
        "coral": 208,
    }
    assert report["verdict"] == "helps"
    assert arms["both"]["worst_slice"]["slice"] == "far"
    assert [*arms["both"]["slices"]["label"]] == [*"abcd"]
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    alone = synth.validate(data, test=test, workers=1, **QUICK)
    assert alone["arms"]["both"]["by_seed"] == arms["both"]["by_seed"]


def test_wrong_rows_hurt_against_real_and_augmented_and_fine_tuning_mends_some(test, tmp_path):
    rows = points("real", each(10)) + points("views", each(10), "augmented")
    data = write_rows(tmp_path / "data", rows + points("made", each(60, "dcba"), "synthetic"))
    report = synth.validate(data, test=test, pretrain=True, **QUICK | {"steps": 200})
    assert (report["verdict"], report["baseline"]) == ("hurts", "real_augmented")
    assert "synthetic rows hurt" in report.notes[-1]
    assert accuracies(report)["pretrain"] > accuracies(report)["both"]


def test_unlabelled_test_rows_are_not_scored(tmp_path):
    rows = points("real", each(5, "ab")) + points("held", {"a": 3, "b": 3, None: 4}, split="test")
    assert synth.validate(write_rows(tmp_path / "data", rows), **QUICK)["test_rows"] == 6


def test_models_are_trained_again_only_when_something_changes(test, tmp_path, monkeypatch):
    data = blobs(tmp_path / "data", each(5))
    first = synth.validate(data, test=test, **QUICK)
    monkeypatch.setattr("synth.measure.experiment.train", lambda *arguments: 1 / 0)
    assert accuracies(synth.validate(data, test=test, by="site", **QUICK)) == accuracies(first)
    heavier = write_rows(tmp_path / "heavier", points("data", each(5), weight=2))
    for source, options in ((data, {"seed": 1}), (data, {"steps": 61}), (heavier, {})):
        with pytest.raises(ZeroDivisionError):
            synth.validate(source, test=test, **QUICK | options)


def test_coral_undoes_a_shift(test, tmp_path):
    rows = points("real", each(5), weight=0.001) + points(
        "made", each(50), "synthetic", shift=np.eye(8)[0] * 6
    )
    found = accuracies(synth.validate(write_rows(tmp_path / "data", rows), test=test, coral=True, **QUICK))
    assert found["coral"] > found["both"] + 0.05


def test_weights_and_soft_labels_are_what_the_model_learns_from(test, tmp_path):
    light = points("good", each(20)) + points("bad", each(80, "dcba"), weight=0.001)
    soft = [
        row | {"label": "a", "soft_labels": ["a", row["label"]], "soft_weights": [0.1, 0.9]}
        for row in points("soft", each(20))
    ]
    for name, rows in (("light", light), ("soft", soft + points("plain", each(1, "ab")))):
        assert (
            accuracies(synth.validate(write_rows(tmp_path / name, rows), test=test, **QUICK))["real"] > 0.55
        )


def test_classes_that_only_one_side_has(test, tmp_path):
    report = synth.validate(blobs(tmp_path / "made", each(20, "abc_"), "synthetic"), test=test, **QUICK)
    assert ([*report["arms"]], report["verdict"]) == (["synthetic"], "no comparison")
    assert report.notes[:2] == [
        "These classes have no test rows, so they were excluded from the predictions: _.",
        "These classes have no training rows, so they cannot be predicted correctly: d.",
    ]


def test_audio_of_any_rate_and_length_is_learned_from_scratch(tmp_path):
    for label, hertz in (("yes", 410), ("no", 820)):
        late = np.r_[np.zeros(44_100 * 2), tone(hertz, rate=44_100)]
        write_audio(tmp_path / "test" / label / "late.wav", late, 44_100)
        write_audio(tmp_path / "test" / label / "slow.wav", tone(hertz, rate=8000), 8000)
    made = write_recordings(tmp_path / "made")
    mixed = synth.mix(synthetic=made, test=tmp_path / "test", out=tmp_path / "mix")
    report = synth.validate(mixed, steps=40, seeds=1)
    assert report["model"] == {"name": "a TC-ResNet8", "seconds": 0.5}
    assert accuracies(report) == {"synthetic": 1}


def test_small_images_are_learned_from_scratch_with_coral(tmp_path):
    real, made, test = (write_pictures(tmp_path / str(seed), 4, seed=seed) for seed in range(3))
    mixed = synth.mix(real=real, synthetic=made, out=tmp_path / "mix")
    report = synth.validate(mixed, test=test, steps=25, seeds=1, image_size=16, coral=True, worth=False)
    assert report["model"]["name"] == "a small CNN"
    assert accuracies(report) == {"real": 1, "synthetic": 1, "both": 1, "coral": 1}


def test_memory_does_not_follow_rows_times_classes(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(3000, 8)).tolist()
    rows = [
        {"text": f"{split} {i}", "label": f"c{i}", "split": split, "vector": vector}
        for split in ("train", "test")
        for i, vector in enumerate(vectors)
    ]
    source = write_rows(tmp_path / "many", rows)
    synth.validate(source, **READY, steps=1, seeds=1)  # imports are not counted
    tracemalloc.start()
    try:
        synth.validate(source, **READY, steps=2, seeds=1)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(vectors) ** 2
    finally:
        tracemalloc.stop()


def test_bad_requests(test, tmp_path):
    data = blobs(tmp_path / "data", each(3))
    for source, options, words in [
        (data, {}, "has no test rows"),
        (data, {"test": data}, "leak between splits"),
        (data, {"test": blobs(tmp_path / "made", each(3), "synthetic")}, "test rows must be real"),
        (data, {"test": test, "by": "sites"}, "Did you mean 'site'"),
        (data, {"test": test, "coral": True}, "need both real and generated"),
        (data, {"test": test, "model": "scratch"}, "no embedder"),
        (blobs(tmp_path / "one", each(3, "a")), {"test": test}, "two classes or more"),
        (blobs(tmp_path / "others", each(3, "xy")), {"test": test}, "no class in common"),
        (blobs(tmp_path / "bare", {None: 3}), {"test": test}, "3 rows have no label"),
    ]:
        with pytest.raises(SynthError, match=words):
            synth.validate(source, **options, **QUICK)


def predictions(hits, groups, confidence=0.8):
    return Predictions(hits, np.full(hits.shape, confidence), hits, np.ones(hits.shape[1]), groups)


def test_intervals_hold_the_truth_when_speakers_err_together():
    random, groups, held = np.random.default_rng(0), np.repeat(np.arange(30), 20), 0
    for _ in range(300):
        score = predictions(random.random((1, 600)) < random.beta(4, 1, 30)[groups], groups).accuracy()
        held += score["low"] < 0.8 < score["high"]
    assert 0.92 < held / 300 < 0.99


def test_a_perfect_score_on_few_rows_is_still_uncertain_and_calibration_is_the_excess_confidence():
    perfect = predictions(np.ones((3, 10), bool), np.arange(10))
    assert perfect.accuracy() == pytest.approx({"value": 1, "low": 0.7225, "high": 1}, abs=1e-3)
    assert predictions(np.arange(100)[None] < 60, np.arange(100), 0.95).calibration()[
        "error"
    ] == pytest.approx(0.35)


@pytest.mark.parametrize(("made", "outcome"), [(["_silence_"], "no comparison"), ("ab", "unclear")])
def test_the_verdict_names_the_classes_that_have_no_generated_row(tmp_path, made, outcome):
    generated = points("made", each(20, "ab"[: len(made)]), "synthetic", apart=9)
    generated = [row | {"label": made["ab".index(row["label"])]} for row in generated]
    data = write_rows(tmp_path / "data", points("real", each(20), apart=9) + generated)
    report = synth.validate(
        data, test=write_rows(tmp_path / "test", points("test", each(9), apart=9)), **QUICK
    )
    assert report["verdict"] == outcome and "No synthetic row is labelled" in report.notes[-1]
