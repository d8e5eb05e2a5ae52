"""Results follow what the user's files hold now, and a reader keeps what it opened."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import picture, write, write_photos
from samples import content, tone, write_audio, write_recordings

import synth
from synth.data import file_hashes
from synth.data.record import read_record
from synth.engine import registry
from synth.formats import source_file


@pytest.fixture(params=["fresh", "settled"])
def twins(request, tmp_path, monkeypatch):
    """Two files of one size and time. The hashes of settled files are remembered."""
    if request.param == "settled":
        monkeypatch.setattr(file_hashes, "CLOCK_TICK_NS", 0)
    files = [
        write_audio(tmp_path / "in" / name / "a.wav", tone(hz)) for name, hz in (("low", 200), ("high", 900))
    ]
    for file in files:
        os.utime(file, ns=(0, 10**18))
    return files


@pytest.mark.parametrize("by", ["renaming", "overwriting"])
def test_swapped_files_of_one_size_and_time_are_read_anew(twins, tmp_path, by):
    low, high = twins
    before = synth.open(tmp_path / "in").table["sha256"].to_pylist()
    synth.ingest(tmp_path / "in", out=tmp_path / "out")
    if by == "renaming":
        spare = low.rename(tmp_path / "spare")
        high.rename(low)
        spare.rename(high)
    else:
        for file, data in ((low, high.read_bytes()), (high, low.read_bytes())):
            file.write_bytes(data)
            os.utime(file, ns=(0, 10**18))
    assert synth.open(tmp_path / "in").table["sha256"].to_pylist() == before[::-1]
    assert synth.ingest(tmp_path / "in", out=tmp_path / "out").table["sha256"].to_pylist() == before[::-1]


def test_a_touch_or_a_move_changes_nothing(twins, tmp_path):
    first = synth.ingest(tmp_path / "in", out=tmp_path / "out")
    twins[0].touch()
    assert synth.ingest(tmp_path / "in", out=tmp_path / "out").record == first.record
    moved = shutil.copytree(tmp_path / "in", tmp_path / "elsewhere" / "in", copy_function=shutil.copy)
    assert content(synth.ingest(moved, out=tmp_path / "out")) == content(first)


def test_an_ingest_under_another_job_is_kept_if_its_rows_are_the_same(twins, tmp_path):
    first = synth.ingest(tmp_path / "in", out=tmp_path / "out")
    read_record(first.path).model_copy(update={"job": "from sizes and times"}).write(first.path)
    assert synth.ingest(tmp_path / "in", out=tmp_path / "out").fingerprint == first.fingerprint


def test_a_second_ingest_reads_and_stores_only_what_is_new(tmp_path, monkeypatch):
    photos = write_photos(tmp_path / "photos", each=3, classes=("cat", "dog"))
    earlier = synth.ingest(photos, out=tmp_path / "out")
    assert len(earlier.table) == 6
    new = write(photos / "cat" / "new.png", picture(99))
    (photos / "dog" / "0.png").rename(photos / "cat" / "moved.png")
    (photos / "dog" / "1.png").unlink()
    fresh, read = synth.ingest(photos, out=tmp_path / "fresh"), []
    monkeypatch.setattr(source_file, "read_file", lambda path: read.append(path) or path.read_bytes())
    second = synth.ingest(photos, out=tmp_path / "out")
    assert read == [new] and second.fingerprint == fresh.fingerprint
    places = ["pack", "pack_offset"]
    assert second.table.drop_columns(places) == fresh.table.drop_columns(places)
    assert [sample.data for sample in second] == [sample.data for sample in fresh]
    packs = [second.path / "media" / f"{pack}.pack" for pack in second.packs]
    assert new.read_bytes() in [pack.read_bytes() for pack in packs]
    assert sum(pack.stat().st_size for pack in packs) == sum(len(sample.data) for sample in second)


def test_a_loader_outlives_a_change_to_its_folder(tmp_path):
    photos = write_photos(tmp_path / "photos", each=3, classes=("cat", "dog"))
    loader = synth.loader(photos, 2, size=16, workers=1)
    assert sum(len(batch["id"]) for batch in loader) == 6
    shutil.copy(photos / "cat" / "0.png", photos / "cat" / "new.png")
    info = subprocess.run([sys.executable, "-m", "synth", "info", photos], capture_output=True, text=True)
    assert "7 samples" in info.stdout
    assert sum(len(batch["id"]) for batch in loader) == 6
    del loader
    gc.collect()
    assert len(latest := synth.open(photos)) == 7 and len(synth.log(latest.path)["versions"]) == 1


def test_a_loader_outlives_a_larger_run_into_its_dataset(tmp_path):
    recordings, options = write_recordings(tmp_path / "in"), {"effects": ["Gain"], "out": tmp_path / "views"}
    loader = synth.loader(synth.generate("audio", recordings, **options), 4, workers=0)
    assert len(synth.generate("audio", recordings, views=2, **options)) == 40
    assert sum(len(batch["id"]) for batch in loader) == 20


def test_a_local_model_that_was_trained_again_makes_another_job(recordings, tmp_path):
    def job():
        return registry.build("teacher", {"from": recordings, "model": tmp_path / "model"}).job()

    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "model.safetensors").write_bytes(b"first")
    first = job()
    (tmp_path / "model" / "train.log").write_text("done")
    assert job() == first
    (tmp_path / "model" / "model.safetensors").write_bytes(b"again")
    assert job() != first


@pytest.mark.parametrize("address", ["az://container/x", "https://x.test/y"])
def test_an_address_is_not_taken_for_a_local_folder(cli, recordings, tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    Path("my.yaml").write_text(f"out: {address}\nstages: [{{stage: ingest, from: recordings}}]")
    commands = [[name, recordings, "--out", address] for name in ("export", "ingest", "split", "info")]
    for arguments in (*commands, ["run", "my.yaml"], ["info", address], ["ingest", address, "--out", "a"]):
        status, _, said = cli(*arguments)
        assert status == 2 and f"{address} is not a supported URL" in said
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my.yaml", "recordings"]


def test_how_a_source_was_read_is_said_once_by_every_command(cli, recordings, tmp_path):
    for arguments in (
        ["info"],
        ["info"],
        ["ingest", "--out", tmp_path / "a"],
        ["split", "--out", tmp_path / "b"],
    ):
        assert "".join(cli(*arguments, recordings)[1:]).count("Read recordings as ") == 1
    assert "Read recordings as " in cli("info", tmp_path / "a")[1]
