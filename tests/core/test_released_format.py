"""Releases wrote what is in tests/format-1: 0.1.0 the folders, and 0.2.0 the archive. Never remake it."""

import shutil
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import transformers
from samples import RATE, write_audio

import synth
from synth.engine import registry
from synth.engine.planning import Planner
from synth.engine.replay import generator_of
from synth.ui.decisions import decisions_file
from synth.ui.workspace import Workspace

STORED = Path(__file__).parents[1] / "format-1"


@pytest.mark.parametrize(
    ("name", "origins", "labels"),
    [
        ("images", {"real": 4, "augmented": 2}, {"no", "007"}),
        ("audio", {"real": 2, "augmented": 2, "synthetic": 1}, {"no", "007", "go"}),
    ],
)
def test_a_format_1_dataset_opens_whole_and_replays(tmp_path, name, origins, labels):
    dataset = synth.open(shutil.copytree(STORED / name, tmp_path / name))
    assert Counter(sample["origin"] for sample in dataset) == origins
    assert set(dataset.table["label"].to_pylist()) == labels
    report = synth.verify(dataset)
    assert (report.ok, report["rendered"]) == (True, len(dataset) - origins["real"])
    synth.export(dataset, out=tmp_path / "files")
    assert len([*tmp_path.glob("files/*/*/*")]) == len(dataset)


ROWS = {"images": 33, "objects": 5, "audio": 15, "text": 15, "teacher-images": 4, "teacher-text": 3}
OTHER_PARTNERS = ("cutmix", "mixup", "scenes")
"""Their stored rows replay, but a new plan picks partners by another rule."""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(STORED / "release-0.2.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def generated_in(dataset):
    return [member for member in dataset.lineage if member.record.kind == "generator"]


def test_every_generator_with_a_small_model_has_released_rows(released):
    stages = {maker.record.stage for name in ROWS for maker in generated_in(synth.open(released / name))}
    newer = {"llm", "mosaic", "background", "sentences", "music"}
    assert stages >= {*registry.registered(registry.GENERATORS)} - {"caption", "gan", *newer}


@pytest.mark.parametrize("name", ROWS)
def test_released_rows_verify_and_are_planned_as_they_were(released, name):
    dataset = synth.open(released / name)
    assert len([*dataset]) == ROWS[name]
    report = synth.verify(dataset)
    assert (report["problems"], report["rendered"]) == ([], sum(map(len, generated_in(dataset))))
    for maker in (maker for maker in generated_in(dataset) if maker.record.stage not in OTHER_PARTNERS):
        planner = Planner(generator_of(maker))
        planned = planner.rows(np.arange(len(planner.slots.base)))["id"].to_pylist()
        assert {*planned} <= {*maker.all_rows["id"].to_pylist()}, maker.record.stage


@pytest.mark.parametrize(("name", "key"), [("teacher-images", "image"), ("teacher-text", "input_ids")])
def test_a_released_teacher_cache_loads(released, name, key):
    options = {}
    if name == "teacher-text":
        options["tokenizer"] = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    [batch] = synth.loader(released / name, 8, workers=0, device="cpu", **options)
    assert len(batch[key]) == len(batch["id"]) == ROWS[name] and "teacher" in batch


@pytest.mark.parametrize("model", ["model.onnx", "model-int8.onnx"])
def test_a_released_keyword_model_still_hears_its_keyword(released, tmp_path, model):
    """The keyword is a whistle that rises."""
    quiet = np.random.default_rng(0).normal(0, 0.002, RATE // 2)
    for name, pitches in (("up", (560, 2800)), ("down", (2800, 560))):
        phase = 2 * np.pi * np.cumsum(np.geomspace(*pitches, 4800)) / RATE
        whistle = 0.3 * np.sin(phase) * np.hanning(len(phase)) ** 0.3
        write_audio(tmp_path / name / name / "a.wav", np.r_[quiet, whistle + quiet[:4800], quiet])
    report = synth.stream(
        released / "spotter" / model, positives=tmp_path / "up", negatives=tmp_path / "down"
    )
    assert (report["false_rejects"]["value"], report["false_alarms"]) == (0, 0)


def test_released_review_decisions_are_found_and_applied(released, tmp_path):
    workspace = Workspace(released / "workspace")
    photos = workspace.open("photos")
    reviewed = synth.review(photos, decisions=decisions_file(workspace).parent, out=tmp_path / "out")
    assert synth.info(reviewed)["labels"] == {"cat": 1, "dog": 4}
