"""Archives, workbooks, shards and the manifests that cut long recordings."""

import datetime
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
import soundfile
from pictures import encoded, picture, write, write_photos
from samples import RATE, content, tone, write_audio

import synth
from synth import SynthError
from synth.formats import archives, segments
from synth.formats.readers import list_source
from synth.formats.text_rows import read_texts
from synth.ui.allowlist import PathAllowlist


def listing(dataset, *columns):
    return [tuple(row.values()) for row in dataset.table.select(columns).to_pylist()]


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_an_archive_gives_what_its_folder_gives(kind, tmp_path):
    folder = write_photos(tmp_path / "pets", each=1, classes=["train/é", "train/b", "test/b"])
    write(folder / "owners.csv", "file,person_id\ntrain/b/0.png,7\n")
    packed = synth.open(shutil.make_archive(tmp_path / "packed", kind, tmp_path, "pets"))
    assert content(packed) == content(synth.open(folder))
    assert listing(packed, "label", "split") == [("b", "test"), ("b", "train"), ("é", "train")]


def test_folders_in_a_tar_file_of_images_give_splits(tmp_path):
    write_photos(tmp_path / "pets", each=1, classes=["train/a", "test/a"])
    packed = synth.open(shutil.make_archive(tmp_path / "packed", "tar", tmp_path / "pets"))
    assert listing(packed, "label", "split") == [("a", "test"), ("a", "train")]


def test_archives_named_for_splits(tmp_path):
    for number, split in enumerate(["test", "train"]):
        zipped(tmp_path / f"{split}.zip", {"1.png": encoded(picture(number)), "1.cls": "3"})
    assert listing(synth.open(tmp_path), "label", "split") == [("3", "test"), ("3", "train")]


def test_a_held_out_archive_or_table_stays_held_out_when_its_rows_say_train(tmp_path):
    (zips := tmp_path / "zips").mkdir()
    for number, split in enumerate(["test", "train"]):
        zipped(zips / f"{split}.zip", {"train/cat/1.png": encoded(picture(number))})
        write(tmp_path / "tables" / f"{split}.csv", f"text,label,split\nrow {number},cat,train\n")
    for dataset in map(synth.open, (zips, tmp_path / "tables")):
        assert listing(dataset, "split") == [("test",), ("train",)]
        assert any("marked train are held out: 1." in line for line in dataset.record.summary)


def test_webdataset_numbers_classes_as_the_loader_does(tmp_path):
    table = write(tmp_path / "a.csv", "text,label\nten,10\ntwo,2\n")
    synth.export(table, format="webdataset", out=tmp_path / "out")
    with tarfile.open(tmp_path / "out" / "train" / "train-00000.tar") as tar:
        members = {member.name: tar.extractfile(member).read() for member in tar}
    numbers = {members[f"{name[:-4]}.txt"]: data for name, data in members.items() if name.endswith(".cls")}
    assert numbers == {b"two": b"0", b"ten": b"1"}


def test_an_archive_stays_within_its_limits_and_its_folder(tmp_path, monkeypatch):
    with pytest.raises(SynthError, match="leads out of the archive"):
        list_source(zipped(tmp_path / "out.zip", {"../a.png": b"1"}))
    with pytest.raises(SynthError, match="cannot be unpacked"):
        list_source(write(tmp_path / "cut.zip", (tmp_path / "out.zip").read_bytes()[:-30]))
    outside = write(tmp_path / "outside.png", picture())
    members = {"a.png": encoded(picture(1)), "list.csv": f"file,label\na.png,x\n{outside},y\n"}
    assert listing(synth.open(zipped(tmp_path / "lists.zip", members)), "label") == [("x",)]
    (write_photos(tmp_path / "linked", each=1) / "cat/link.png").symlink_to(outside)
    with tarfile.open(tmp_path / "linked.tgz", "w:gz") as archive:
        archive.add(tmp_path / "linked", "linked")
    linked = list_source(tmp_path / "linked.tgz")
    assert len(linked.entries) == 3
    assert "linked/cat/link.png" in linked.notes[0]
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1000)
    with pytest.raises(SynthError, match="100 times its own size"):
        list_source(zipped(tmp_path / "huge.zip", {"a.png": bytes(1 << 20)}))


def test_nothing_stays_unpacked(tmp_path):
    archive = zipped(tmp_path / "a.zip", {"a.png": b"1"})
    code = "import sys, pathlib, synth.formats.archives as a; a.unpack(pathlib.Path(sys.argv[1]))"
    environment = os.environ | {"SYNTH_CACHE": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", code, archive], env=environment, check=True)
    assert [path.suffix for path in (tmp_path / "cache/unpacked").iterdir()] == [".lock"]


def test_the_studio_reads_archives_and_checks_tables_whatever_their_columns(tmp_path):
    inside = write(tmp_path / "inside/a.csv", "file,split\n../outside.png,later\n").parent
    write(tmp_path / "outside.png", picture())
    PathAllowlist([inside]).admit(zipped(inside / "a.zip", {"a.png": encoded(picture())}))
    with pytest.raises(SynthError, match="leads outside"):
        PathAllowlist([inside]).admit(inside / "a.csv")


def workbook(path, **sheets):
    import openpyxl

    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_as_people_see_it(tmp_path):
    write(tmp_path / "scans/12.png", picture())
    cells = [12.0, 7.0, 3, datetime.datetime(2024, 2, 1), 0.1 + 0.2, True]
    rows = [["Scans"], [], ["Image ID", "Label", "Patient", "taken", "dose", "seen"], cells]
    workbook(tmp_path / "labels.xlsx", scans=rows, notes=[["Ask Al"]])
    for source in (tmp_path, tmp_path / "labels.xlsx"):
        found = listing(synth.open(source), "label", "group", "taken", "dose", "seen")
        assert found == [("7", "3", "2024-02-01", "0.3", "TRUE")]
        assert "and not notes" in list_source(source).notes[0]


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    import openpyxl

    path = workbook(tmp_path / "a.xlsx", notes=[["patient", "text"], ["Al", "hi"], [None, "ho"]])
    book = openpyxl.load_workbook(path)
    book["notes"].merge_cells("A2:A3")
    book.save(path)
    assert listing(synth.open(path), "group") == [("Al",), ("Al",)]


def test_sheets_named_for_splits(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Train=[["text"], ["hi"]], Test=[["text"], ["ho"]])
    assert listing(synth.open(path), "text", "split") == [("hi", "train"), ("ho", "test")]
    with pytest.raises(SynthError, match="not a readable workbook"):
        synth.open(write(tmp_path / "b.xlsx", "text"))


@pytest.mark.parametrize("heading", ["label", "topic"])
def test_class_names_in_parquet_of_text(heading, tmp_path):
    import datasets

    features = {"text": datasets.Value("string"), heading: datasets.ClassLabel(names=["neg", "pos"])}
    rows = datasets.Dataset.from_dict({"text": [*"abc"], heading: [1, 0, -1]}, datasets.Features(features))
    rows.to_parquet(path := tmp_path / "a.parquet")
    for table in (synth.open(path).table, read_texts(path)):
        assert table["label"].to_pylist() == ["pos", "neg", None]


def test_shards_of_webdataset_s_own_writer(tmp_path):
    import webdataset

    with (tmp_path / "a.tar").open("wb") as file, webdataset.TarWriter(file) as writer:
        for number in range(2):
            parts = {"depth.png": picture(9), "png": picture(number), "cls": number, "npy": np.zeros(2)}
            writer.write({"__key__": f"part/{number}", "json": {"site": "x"}} | parts)
    dataset = synth.ingest(tmp_path / "a.tar", out=tmp_path / "out", group_column="site")
    assert listing(dataset, "label", "group") == [("0", "x"), ("1", "x")]
    assert (dataset[1].decode() == picture(1)).all()
    assert list_source(tmp_path / "a.tar").notes == [
        "Not used: the tar members that end in .depth.png, .npy."
    ]


@pytest.mark.parametrize("extension", ["wav", "mp3"])
def test_a_nemo_manifest_cuts_its_clips(extension, tmp_path, monkeypatch):
    wave = np.concatenate([tone(hertz, 1) for hertz in (300, 600, 900)])
    long, whole = (write_audio(tmp_path / f"wavs/{name}.{extension}", wave) for name in ("long", "whole"))
    rows = [{"offset": offset, "duration": 1, "text": "hi"} for offset in (2, 0, 1, 2.5)]
    rows = [{"audio_filepath": f"/old/home/wavs/{long.name}"} | row for row in rows]
    rows += [{"audio_filepath": f"wavs/{whole.name}", "duration": 3.0, "text": "all"}]
    rows += [{"audio_filepath": "/old/home/gone.wav", "duration": 1, "text": "lost"}]
    manifest = write(tmp_path / "manifest.json", "\n".join(map(json.dumps, rows)))
    decoded, decode = [], segments._decode
    monkeypatch.setattr(segments, "_decode", lambda path, copy: (decoded.append(path), decode(path, copy)))
    *clips, last = dataset = synth.open(manifest)
    assert [np.abs(np.fft.rfft(clip.decode(), RATE)).argmax() for clip in clips] == [900, 300, 600]
    assert {(clip["duration"], clip["group"]) for clip in clips} == {(1.0, f"wavs/{long.name}")}
    assert last.data == whole.read_bytes()
    assert dataset.rejected["rejected"].to_pylist() == [
        "the clip ends after its recording does",
        "missing file",
    ]
    assert decoded.count(long) == (extension == "mp3")
    assert content(synth.open(tmp_path)) == content(dataset)
    if extension == "wav":
        assert (clips[0].decode() == soundfile.read(long, dtype="float32")[0][2 * RATE :]).all()


def test_a_manifest_with_stale_paths_is_no_text_dataset(tmp_path):
    write(tmp_path / "a.json", {"audio_filepath": "/old/a.wav", "duration": 1, "text": "hi"})
    for source in (tmp_path, tmp_path / "a.json"):
        with pytest.raises(SynthError, match="missing file"):
            synth.open(source)
