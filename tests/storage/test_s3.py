import json
import shutil
import signal
import subprocess
import sys

import fsspec
import numpy as np
import pytest
from lineages import add_photo, write_album
from pictures import picture, write, write_photos
from samples import content, tone, write_audio

import synth

KILLED_AFTER_A_PART = """
import os, signal, sys
from synth.cli.main import main
from synth.data.parts import PartWriter

finish = PartWriter.finish
PartWriter.finish = lambda *given: (finish(*given), os.kill(os.getpid(), signal.SIGKILL))
main(sys.argv[1:])
"""


def store():
    found = fsspec.filesystem("s3")
    found.invalidate_cache()
    return found


def files_at(address):
    return {name.split("/", 2)[2]: data for name, data in store().cat(store().find(address)).items()}


def job(source, out):
    split = synth.split(source, test=0.25, out=f"{out}/split")
    views = synth.generate("cutmix", split, views=2, out=f"{out}/views")
    return synth.mix(real=split, synthetic=views, fraction=0.5, out=f"{out}/mix")


def test_a_store_gives_the_samples_that_a_disk_gives(bucket, tmp_path):
    photos = write_photos(tmp_path / "photos")
    store().put(str(photos), f"{bucket}/photos", recursive=True)
    local, remote = job(photos, tmp_path), job(f"{bucket}/photos", bucket)
    assert (remote.fingerprint, remote.name) == (local.fingerprint, f"{bucket}/mix")
    for name in ("photos", "split", "views"):
        store().rm(f"{bucket}/{name}", recursive=True)
    shutil.rmtree(tmp_path / "cache")
    remote = synth.open(f"{bucket}/mix")
    assert remote.all_rows.equals(local.all_rows)
    assert [sample.data for sample in remote] == [sample.data for sample in local]
    assert synth.verify(remote)["identical"] == 16
    assert synth.trace(remote, remote[-1]["id"])["parents"][0]["source"] == f"{bucket}/photos"
    batches = [synth.loader(dataset, 5, size=16, workers=1) for dataset in (local, remote)]
    assert all((a["image"] == b["image"]).all() for a, b in zip(*batches, strict=True))
    assert content(synth.balance(remote, per_class=99, out=tmp_path / "back")) == content(local)
    store().rm(f"{bucket}/mix", recursive=True)
    assert synth.verify(tmp_path / "back").ok


def test_a_source_in_a_store_is_read_again_when_it_changes(bucket, tmp_path):
    def upload(name, seed):
        store().pipe(f"{bucket}/in/{name}", write(tmp_path / "a.png", picture(seed)).read_bytes())

    upload("cat/a.png", 0)
    upload("dog/b.png", 1)
    store().pipe(f"{bucket}/in/list.csv", b"file,label\ncat/a.png,tabby\ndog/b.png,pug")
    first = synth.open(f"{bucket}/in/list.csv")
    assert first.table["label"].to_pylist() == ["tabby", "pug"]
    upload("cat/a.png", 2)
    store().rm([f"{bucket}/in/dog/b.png", f"{bucket}/in/list.csv"])
    [sample] = synth.open(f"{bucket}/in")
    assert (sample.decode() == picture(2)).all()
    with pytest.raises(synth.SynthError, match=f"{bucket}/none does not exist"):
        synth.info(f"{bucket}/none")


def test_exports_reports_and_recipes_go_to_a_store(bucket, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = write_photos(tmp_path / "photos", each=2)
    for out in (tmp_path / "export", f"{bucket}/export"):
        assert cli("export", photos, "--out", out)[0] == cli("export", photos, "--out", out)[0] == 0
    local = (path for path in (tmp_path / "export").rglob("*") if path.is_file())
    assert files_at(f"{bucket}/export") == {
        p.relative_to(tmp_path / "export").as_posix(): p.read_bytes() for p in local
    }
    assert synth.info(f"{bucket}/export")["labels"] == {"cat": 2, "dog": 2, "owl": 2}
    assert "already holds other files" in cli("split", photos, "--out", f"{bucket}/export")[2]
    stages = [
        {"stage": "split", "from": f"{bucket}/export", "test": 0.5},
        {"stage": "flip"},
        {"stage": "info"},
    ]
    recipe = write(tmp_path / "my.yaml", {"out": f"{bucket}/run", "stages": stages})
    assert json.loads(cli("run", recipe, "--json")[1])["rows"] == 3
    assert {"report.html", "recipe.yaml"} <= {*files_at(f"{bucket}/run")}
    assert not any(tmp_path.glob("s3*"))


def test_a_killed_run_resumes_in_a_store(bucket, tmp_path, cli):
    command = ["generate", "silence", "--count", "600", "--duration", "0.01", "--workers", "1", "--out"]
    script = write(tmp_path / "killed.py", KILLED_AFTER_A_PART)
    killed = subprocess.run([sys.executable, script, *command, f"{bucket}/out"], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    [written] = store().ls(f"{bucket}/out/rows", detail=True)
    with pytest.raises(synth.SynthError, match="unfinished"):
        synth.open(f"{bucket}/out")
    assert cli(*command, f"{bucket}/out")[0] == cli(*command, tmp_path / "out")[0] == 0
    assert content(synth.open(f"{bucket}/out")) == content(synth.open(tmp_path / "out"))
    assert written in store().ls(f"{bucket}/out/rows", detail=True)


@pytest.mark.parametrize(
    "command", ["ingest", "split --test 0.5", "generate audio --effects Gain --from", "export"]
)
def test_a_store_that_drops_out_at_any_upload_loses_nothing(command, bucket, relay, tmp_path, cli):
    for i in range(2):
        write_audio(tmp_path / "in" / "beep" / f"{i}.wav", tone(300 + 100 * i, 0.05))

    def run(name):
        return cli(*command.split(), tmp_path / "in", "--workers", 1, "--out", f"{bucket}/{name}/out")

    def result(name):
        return content(synth.open(f"{bucket}/{name}/out")), sorted(files_at(f"{bucket}/{name}"))

    relay.uploads_left = 1000
    assert run("clean")[0] == 0
    for uploads in range(1000 - relay.uploads_left):
        relay.uploads_left = uploads
        status, _, said = run(uploads)
        assert (status, f"Could not reach {bucket}" in said, "Traceback" in said) == (1, True, False)
        relay.uploads_left = float("inf")
        with pytest.raises(synth.SynthError, match=r"unfinished|does not exist"):
            synth.open(f"{bucket}/{uploads}/out")
        assert run(uploads)[0] == 0
        assert result(uploads) == result("clean")


def test_an_outage_is_not_taken_for_a_missing_dataset(bucket, relay, recordings, cli):
    dataset = synth.ingest(recordings, out=f"{bucket}/data")
    assert len(dataset.table) == 20
    relay.uploads_left = -1
    assert "Could not reach" in cli("info", f"{bucket}/data")[2]
    with pytest.raises(OSError, match="Could not reach"):
        dataset[0]


def test_damage_in_a_store_is_noticed(bucket, recordings):
    synth.ingest(recordings, out=f"{bucket}/data")
    [pack] = store().ls(f"{bucket}/data/media")
    store().pipe(pack, bytes(np.frombuffer(store().cat(pack), np.uint8)[::-1]))
    assert synth.verify(f"{bucket}/data")["problems"][0].startswith(f"s3://{pack} is damaged")


def test_of_two_jobs_that_race_for_a_folder_in_a_store_one_is_told(bucket, monkeypatch):
    from synth.generators.audio.silence import Silence

    def taken_over(self, batch):
        monkeypatch.setattr(Silence, "render", render)
        synth.generate("silence", count=2, duration=0.02, out=f"{bucket}/out")
        return render(self, batch)

    render = Silence.render
    monkeypatch.setattr(Silence, "render", taken_over)
    with pytest.raises(synth.SynthError, match="Another run has taken over"):
        synth.generate("silence", count=3, duration=0.01, out=f"{bucket}/out")
    assert (len(synth.open(f"{bucket}/out")), synth.verify(f"{bucket}/out").ok) == (2, True)


def test_versions_updates_erasure_and_gc_in_a_store(bucket, tmp_path):
    photos, out = write_album(tmp_path / "photos", 6), f"{bucket}/views"
    synth.export(
        synth.generate("flip", synth.split(photos, out=f"{bucket}/split"), out=out), out=f"{bucket}/files"
    )
    erased = add_photo(photos, "cat", 98).read_bytes()
    add_photo(photos, "dog", 99)
    assert len(synth.update(out)) > len(synth.open(f"{out}@1")) == 4
    synth.export(out, out=f"{bucket}/files")
    assert len(synth.open(f"{bucket}/files@1")) == 4 < len(synth.open(f"{bucket}/files"))
    synth.forget(out, where="file = 'cat/98.png'", yes=True)
    assert synth.verify(f"{out}@1").ok and synth.gc(out)["freed"] > 0 and synth.verify(out).ok
    stored = fsspec.filesystem("s3", skip_instance_cache=True).cat(out, recursive=True, on_error="omit")
    assert len(stored) > 5 and not any(erased in data for data in stored.values())
