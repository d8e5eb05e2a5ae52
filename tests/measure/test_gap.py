import json
import subprocess
import sys

import numpy as np
import pytest
from measure.made_up import READY, blobs, points, write_pictures, write_rows
from samples import write_recordings

import synth
from synth import SynthError

CLASSES = dict.fromkeys("abcd", 60)


def gaussian(seed, rows=300, width=16):
    return np.random.default_rng(seed).normal(size=(rows, width))


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return blobs(tmp_path_factory.mktemp("gap") / "real", CLASSES, apart=8)


def test_one_distribution_sits_at_the_floor_and_the_gap_grows_with_a_shift():
    same, near, far = (synth.gap(gaussian(0), gaussian(1) + shift) for shift in (0, 0.25, 1))
    assert (same["verdict"], far["verdict"]) == ("none found", "large")
    assert near["verdict"] in ("small", "moderate")
    for name in ("kid", "mmd", "frechet", "auc"):
        assert same[name]["floor_low"] < same[name]["value"] < same[name]["floor_high"]
        assert same[name]["value"] < near[name]["value"] < far[name]["low"]
    assert same["n"] == 150


def test_recall_falls_when_classes_are_missing_but_precision_does_not(real, tmp_path):
    half = blobs(tmp_path / "half", {"a": 120, "b": 120}, "synthetic", apart=8)
    report = synth.gap(real, half, **READY)
    assert report["recall"]["value"] < 0.6 < 0.85 < report["precision"]["value"]
    assert report["features"]["label"]["psi"]["value"] > 1
    assert {row["label"] for row in report["uncovered"]} <= {"c", "d"}
    assert "Only the real set has c, d" in report.notes[0]
    assert "misses part of the real variety" in report.notes[-1]
    assert synth.gap(real, half, shared_classes=True, **READY)["verdict"] == "none found"


def test_the_bad_class_and_the_worst_sample_are_named(real, tmp_path):
    rows = points("made", CLASSES, "synthetic", apart=8)
    rows = [row | {"vector": [v + 1.5 * (row["label"] == "c") for v in row["vector"]]} for row in rows]
    rows[7]["vector"][7] = 40.0
    made = write_rows(tmp_path / "made", rows)
    report = synth.gap(real, made, **READY)
    assert [label for label, scores in report["classes"].items() if scores["verdict"] == "large"] == ["c"]
    assert report["least_realistic"][0]["id"] == made[7]["id"]


@pytest.mark.parametrize(
    "vectors", [gaussian(0, 20, 384), gaussian(0, 4), np.ones((20, 8)), np.zeros((9, 1))]
)
def test_few_or_identical_rows_give_sound_figures_and_a_warning(vectors):
    report = synth.gap(vectors, vectors)
    json.dumps(report.data, allow_nan=False)
    assert report["frechet"]["low"] >= 0
    assert (report["verdict"], report["copies"]) == ("none found", len(vectors))
    assert "too small for reliable figures" in report.notes[-2]


def test_subsampling_is_seeded_and_said():
    a, b, c = (
        synth.gap(gaussian(0), gaussian(1), samples=40, seed=s, workers=w)
        for s, w in ((1, 1), (1, 2), (2, 1))
    )
    assert a["kid"] == b["kid"] != c["kid"]
    assert (a["n"], a["n_pairwise"]) == (150, 40)
    assert any("subsamples of 40" in note for note in a.notes)


def test_arrays_for_datasets_and_npy_files_on_the_command_line(cli, recordings, tmp_path):
    for seed in (0, 1):
        np.save(tmp_path / f"{seed}.npy", gaussian(seed, 20))
    files = tmp_path / "0.npy", tmp_path / "1.npy"
    bare = json.loads(cli("gap", *files, "--json")[1])
    other = write_recordings(tmp_path / "other", words=("no", "up"))
    status, _, _ = cli("gap", recordings, other, "--embeddings", *files, "--out", tmp_path / "gap")
    saved = json.loads((tmp_path / "gap" / "report.json").read_text())["data"]
    assert (status, bare["n"], saved["n"]) == (0, 10, 10)
    assert saved["features"]["duration, s"]["real_median"] == 0.5
    assert "data:audio/wav" in (tmp_path / "gap" / "report.html").read_text()


def test_dark_pictures_end_to_end(tmp_path):
    real = write_pictures(tmp_path / "real", 12, colours=["white"])
    dark = write_pictures(tmp_path / "dark", 12, colours=["black"], suffix="jpg")
    report = synth.gap(real, dark, image_size=28)
    assert report["frechet"]["value"] > report["frechet"]["floor_high"]
    assert len(report["embedder"]["revision"]) == 40
    assert (
        report["features"]["brightness"]["other_median"]
        < 0.3
        < report["features"]["brightness"]["real_median"]
    )
    assert any("lossy" in note for note in report.notes)
    assert any("Inception" in note for note in report.notes)
    assert report.galleries[0].exhibits[0].media.startswith("data:image/jpeg")


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (gaussian(1, 3), "at least 4 rows"),
        (gaussian(1, 30, 5), "widths are 5, 16"),
        (np.full((30, 16), np.nan), "NaN"),
        (np.ones(30), "one row of numbers"),
        ("missing.npy", "not a readable"),
    ],
)
def test_bad_arrays(other, words):
    with pytest.raises(SynthError, match=words):
        synth.gap(gaussian(0), other)


def test_unlike_media_and_pickles_are_refused(real, recordings, tmp_path):
    with pytest.raises(SynthError, match="audio, text"):
        synth.gap(real, recordings)
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    with pytest.raises(SynthError, match="not a readable"):
        synth.gap(tmp_path / "objects.npy", tmp_path / "objects.npy")


def test_help_loads_no_heavy_library():
    stages = ["gap", "validate", "sweep", "realism", "mix", "export"]
    code = f"import sys, synth.engine.registry as r; [*map(r.stage_class, {stages})]; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"torch", "transformers", "sklearn", "matplotlib", "cv2"} & {*loaded}
