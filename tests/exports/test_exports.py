"""Each export is read by the library that users read it with."""

import io
import json

import datasets
import mlcroissant
import numpy as np
import pytest
import soundfile
import webdataset
import yaml
from measure.made_up import blobs, write_pictures
from pictures import write_scenes
from PIL import Image

import synth
from synth import SynthError

FORMATS = ["folder", "parquet", "webdataset"]
LABELS = ["../x", "a/b", "test", "<b>|猫"]
KEPT = ["label", "split", "origin", "depth", "group", "weight", "site"]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Real JPEG files with awkward labels and columns that only some rows have, and PNG children."""
    folder = tmp_path_factory.mktemp("exports")
    files = sorted(write_pictures(folder / "files", 6, suffix="jpg").glob("*/*.jpg"))
    rows = [
        {"file": str(file), "label": LABELS[i % 4], "weight": 1 + i / 4, "site": f"site {i}", "split": "test"}
        | ({"split": "train", "score": i / 2, "tags": ["a", "b"]} if i < 8 else {})
        for i, file in enumerate(files)
    ]
    (folder / "list.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    real = synth.ingest(folder / "list.jsonl", out=folder / "real")
    blends = synth.generate("cutmix", real, format="png", out=folder / "blends")
    return synth.mix(real=real, synthetic=blends, out=folder / "mix")


@pytest.fixture(scope="module", params=FORMATS)
def exported(request, pictures, tmp_path_factory):
    out = tmp_path_factory.mktemp("place") / request.param
    synth.export(pictures, format=request.param, out=out, shard_mb=0.02, licence="cc-by-4.0")
    return out


def load(folder, tmp_path):
    return datasets.load_dataset(str(folder), cache_dir=tmp_path / "hf")


def test_datasets_reads_every_row_with_its_provenance(pictures, exported, tmp_path):
    loaded = load(exported, tmp_path)
    assert {split: len(rows) for split, rows in loaded.items()} == {"train": 16, "test": 4}
    for split, rows in loaded.items():
        for row in rows:
            picture, row = (row["png"], row["json"]) if "json" in row else (row["image"], row)
            sample = pictures[row["id"]]
            assert [row[name] for name in KEPT] == [sample[name] for name in KEPT]
            assert row["split"] == split
            assert np.abs(np.asarray(picture, int) - sample.decode()).mean() < 1
            assert sum(row["soft_weights"]) == pytest.approx(1)
            if sample["parents"]:
                assert sample["parents"][1] in row["parents"]
                assert json.loads(row["plan"])["seed"] == sample["seed"]


def test_mlcroissant_reads_every_row(pictures, exported):
    described = mlcroissant.Dataset(exported / "croissant.json")
    records = [(split, record) for split in ("train", "test") for record in described.records(split)]
    found = {r[f"{s}/id"].decode(): (r[f"{s}/label"].decode(), r[f"{s}/weight"]) for s, r in records}
    assert found == {sample["id"]: (sample["label"], sample["weight"]) for sample in pictures}


def test_an_export_comes_back_as_it_went_and_stays_in_its_folder(pictures, exported, tmp_path):
    assert [path.name for path in exported.parent.iterdir()] == [exported.name]
    again = synth.ingest(exported, out=tmp_path / "again")
    assert not len(again.rejected)
    assert {s["source_id"]: [s[name] for name in KEPT] for s in again} == {
        s["id"]: [s[name] for name in KEPT] for s in pictures
    }
    synth.export(again, format=exported.name, out=tmp_path / "twice")
    assert len(load(tmp_path / "twice", tmp_path)["train"]) == 16


def test_the_card(pictures, exported):
    _, head, body = (exported / "README.md").read_text("utf-8").split("---\n", 2)
    assert yaml.safe_load(head)["license"] == "cc-by-4.0"
    assert "| train | augmented | cutmix | 0 | 8 |" in body
    assert r"\<b\>\|猫" in body
    assert str(pictures.path.parent) not in body
    recipe = yaml.safe_load(body.split("```yaml")[1].split("```")[0])
    assert [stage["stage"] for stage in recipe["stages"]] == ["ingest", "cutmix", "mix"]


def test_webdataset_reads_shards_of_one_format(pictures, tmp_path):
    report = synth.export(pictures, format="webdataset", out=tmp_path / "out", shard_mb=0.02)
    shards = sorted(map(str, (tmp_path / "out" / "train").glob("*.tar")))
    samples = list(
        webdataset.WebDataset(shards, shardshuffle=False).decode("rgb8").to_tuple("png", "cls", "json")
    )
    assert (len(shards) > 1, len(samples)) == (True, 16)
    assert "all are now PNG" in report.notes[0]
    for pixels, number, row in samples:
        assert (pixels == pictures[row["id"]].decode()).all()
        assert sorted(LABELS)[number] == row["label"]


@pytest.mark.parametrize("layout", FORMATS)
def test_audio_at_another_rate(recordings, tmp_path, layout):
    """The rows are streamed undecoded, because `datasets` needs torchcodec for anything else."""
    synth.export(recordings, format=layout, sample_rate=8000, out=tmp_path / "out")
    rows = datasets.load_dataset(str(tmp_path / "out"), streaming=True)["train"]
    column = "wav" if layout == "webdataset" else "audio"
    assert isinstance(rows.features[column], datasets.Audio)
    row = next(iter(rows.with_format("arrow"))).to_pylist()[0]
    file = soundfile.info(io.BytesIO(row[column]["bytes"]) if row[column]["bytes"] else row[column]["path"])
    assert (file.samplerate, file.frames, row.get("json", row)["sample_rate"]) == (8000, 4000, 8000)
    assert (
        next(iter(mlcroissant.Dataset(tmp_path / "out" / "croissant.json").records("train")))[
            "train/duration"
        ]
        == 0.5
    )


@pytest.mark.parametrize("layout", FORMATS)
def test_text(tmp_path, layout):
    texts = blobs(tmp_path / "texts", {"../x": 2, "007": 1})
    synth.export(texts, format=layout, out=tmp_path / "out")
    rows = [row.get("json", row) for row in load(tmp_path / "out", tmp_path)["train"]]
    assert {(row["text"], row["label"]) for row in rows} == {(s["text"], s["label"]) for s in texts}


@pytest.mark.parametrize(("layout", "column"), [("folder", "mask"), ("webdataset", "mask.png")])
def test_a_class_mask_travels_as_a_picture(tmp_path, layout, column):
    write_pictures(tmp_path / "files", 1, colours=["red"])
    mask = np.eye(32, dtype=np.uint8) * 3
    Image.fromarray(mask).save(tmp_path / "mask.png")
    (tmp_path / "list.csv").write_text("file,mask\nfiles/red/0.png,mask.png\n")
    synth.export(tmp_path / "list.csv", format=layout, out=tmp_path / "out")
    assert (np.asarray(load(tmp_path / "out", tmp_path)["train"][0][column]) == mask).all()


def test_a_folder_that_holds_something_else_is_left_alone(pictures, tmp_path):
    synth.export(pictures, format="parquet", out=tmp_path / "out")
    with pytest.raises(SynthError, match="already holds other files"):
        synth.export(pictures, format="webdataset", out=tmp_path / "out" / "data")
    assert {path.suffix for path in (tmp_path / "out" / "data").iterdir()} == {".parquet"}


@pytest.mark.parametrize("layout", ["coco", "folder", "parquet"])
def test_rows_without_a_label_beside_mixed_ones_have_no_soft_target(tmp_path, layout):
    scenes = write_scenes(tmp_path / "scenes")
    mixed = synth.mix(
        real=scenes, synthetic=synth.generate("cutmix", scenes, out=tmp_path / "views"), out=tmp_path / "mix"
    )
    synth.export(mixed, format=layout, out=tmp_path / "export")
    rows = synth.open(tmp_path / "export").table.to_pylist()
    assert [(row["label"], row.get("soft_labels")) for row in rows] == [(None, None)] * 8
