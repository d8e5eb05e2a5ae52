"""The datasets in tests/format-1 were written by release 0.1.0. They are never made again."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

import synth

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
