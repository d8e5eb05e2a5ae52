"""Every command that writes, stopped at each moment at which it puts something on the disk; and damage."""

import errno
import json
import os
import shutil
import threading

import numpy as np
import pyarrow as pa
import pytest
import yaml
from pictures import write_photos
from samples import write_recordings

import synth
from synth.data.checksums import note_checksums
from synth.data.storage import draft_in
from synth.engine.claim import locked
from synth.engine.recipe_file import parse_inline
from synth.generators.audio import BackgroundNoise, banks
from synth.models.vector_cache import VectorCache
from synth.spotting.detector import KeywordDetector

VECTORS = "--embedder column:vector"
COMMANDS = [
    "ingest clips",
    "split notes --test 0.2",
    "generate audio --from clips --effects Gain --views 2",
    "generate edits --from notes",
    "generate mosaic --from photos --size 32 --lazy",
    "mix --real notes --synthetic others.jsonl --fraction 0.3",
    "dedup notes --method minhash",
    "filter notes --min-words 5",
    f"reweight short --before notes {VECTORS}",
    f"select notes --keep 0.5 {VECTORS}",
    f"label-errors notes {VECTORS}",
    f"query pool.jsonl --count 4 {VECTORS}",
    f"pseudo-label pool.jsonl {VECTORS}",
    f"tune notes --model probe --trials 1 --steps 5 --folds 2 {VECTORS}",
    "run recipe.yaml",
    "audit notes short",
    "export clips --format webdataset",
    "export photos --format csv",
]


def write_notes(path, count, labelled):
    random = np.random.default_rng(count)
    rows = [
        {
            "text": f"{path.stem} number {i} {'says more ' * (i % 3)}",
            "label": ("no", "007")[i % 2] if i < labelled else None,
            "vector": (random.normal(0, 1, 4) + 4 * (i % 2)).tolist(),
        }
        for i in range(count)
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_recordings(folder / "clips", speakers=2, takes=1)
    write_photos(folder / "photos", each=2, classes=("cat", "dog"))
    notes = synth.ingest(write_notes(folder / "notes.jsonl", 90, 90), out=folder / "notes")
    synth.filter(notes, min_words=5, out=folder / "short")
    write_notes(folder / "others.jsonl", 50, 50)
    write_notes(folder / "pool.jsonl", 60, 30)
    (folder / "recipe.yaml").write_text("stages: [{stage: split, from: notes, test: 0.2}, {stage: edits}]")
    return folder


def fill_the_disk(_):
    raise OSError(errno.ENOSPC, "No space left on device")


def flip(file, place=-9):
    data = bytearray(file.read_bytes())
    data[place] ^= 1
    file.write_bytes(data)


def result(out):
    if (out / "dataset.json").exists():
        assert synth.verify(out, sample=0).ok
        return synth.open(out).all_rows.to_pylist(), sorted(p.name for p in out.glob("[!.]*"))
    return {
        path.name: path.read_bytes() for path in out.rglob("*") if path.suffix in (".json", ".tar", ".csv")
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_or_a_full_disk_at_any_write_loses_nothing(command, inputs, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(inputs)
    run = lambda home: cli(*command.split(), "--workers", 1, "--out", home / "out")  # noqa: E731
    assert run(tmp_path / "clean")[0] == 0
    expected, killed = result(tmp_path / "clean" / "out"), []

    def leave_a_copy(_):
        killed.append(shutil.copytree(tmp_path / "watched", tmp_path / f"killed-{len(killed)}"))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", leave_a_copy)
        (tmp_path / "watched").mkdir()
        run(tmp_path / "watched")
        patch.setattr(os, "fsync", fill_the_disk)
        status, _, said = run(tmp_path / "full")
    assert (status, "The disk is full" in said, bool(killed)) == (1, True, True)
    for home in (*killed, tmp_path / "full"):
        if (home / "out" / "dataset.json").exists():
            try:
                assert synth.open(home / "out").all_rows.to_pylist() == expected[0]
            except synth.SynthError as error:
                assert "unfinished" in str(error)
        assert run(home)[0] == 0
        assert result(home / "out") == expected


@pytest.mark.parametrize("command", ["update", "gc"])
def test_a_kill_or_a_full_disk_keeps_the_latest_version_whole(command, tmp_path, cli, monkeypatch):
    home, notes, killed = tmp_path / "watched", tmp_path / "notes.jsonl", []
    for count in (20, 25):
        before = result(synth.generate("edits", write_notes(notes, count, count), out=home).path)[0]
    write_notes(notes, 30, 30)
    full, one_thread = shutil.copytree(home, tmp_path / "full"), threading.Lock()

    def with_a_copy_first(write):
        def watched(*arguments, **keywords):
            with one_thread:
                killed.append(shutil.copytree(home, tmp_path / f"killed-{len(killed)}"))
                return write(*arguments, **keywords)

        return watched

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_the_disk)
        assert cli(command, full, "--workers", 1)[0] == (command == "update")
    with monkeypatch.context() as patch:
        for name in ("fsync", "unlink"):
            patch.setattr(os, name, with_a_copy_first(getattr(os, name)))
        status, _, said = cli(command, home, "--workers", 1)
        assert status == 0, said
    after = result(home)[0]
    assert killed and len(after) >= len(before)
    for each in (*killed, full):
        assert result(each)[0] in (before, after)
        assert cli(command, each)[0] == 0 and result(each)[0] == after


@pytest.mark.parametrize("command", [command for command in COMMANDS if not command.startswith("export")])
def test_a_second_run_on_one_output_is_refused(command, inputs, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(inputs)
    with locked(tmp_path):
        status, _, said = cli(*command.split(), "--out", tmp_path)
    assert (status, "Another run is writing" in said) == (2, True)


def test_a_record_that_has_lost_a_part_is_not_read_as_whole(tmp_path):
    made = synth.generate("silence", count=300, duration=0.01, out=tmp_path / "out")
    record = json.loads((made.path / "dataset.json").read_text())
    record["parts"].popitem()
    del record["checksum"]  # as the first releases wrote it
    (made.path / "dataset.json").write_text(json.dumps(record))
    with pytest.raises(synth.SynthError, match=r"dataset\.json is damaged"):
        list(synth.open(made.path))


@pytest.mark.parametrize("damage", [(b'"seed": 0', b'"seed": 1'), (b"synth_format", b"synth_formay"), None])
def test_a_changed_or_missing_record_is_refused(damage, inputs, tmp_path):
    record = shutil.copytree(inputs / "short", tmp_path / "copy") / "dataset.json"
    if damage:
        record.write_bytes(record.read_bytes().replace(*damage))
    else:
        record.unlink()
    with pytest.raises(synth.SynthError, match=r"dataset\.json is damaged.*Restore it"):
        synth.open(record.parent)


def test_a_damaged_input_does_not_replace_a_good_copy(inputs, tmp_path):
    source = synth.ingest(inputs / "clips", out=tmp_path / "source").path
    copy = shutil.copytree(synth.mix(real=source, out=tmp_path / "mix").path, tmp_path / "copy")
    flip(next(source.glob("media/*.pack")))
    with pytest.raises(synth.SynthError, match=r"source/media/.*damaged"):
        synth.mix(real=source, out=copy)
    assert synth.verify(copy).ok


def test_drafts_that_a_killed_run_left_are_cleared(tmp_path):
    drafts = [draft_in(tmp_path / place) for place in ("", "rows", "ancestors/a", "ancestors/a/rows")]
    for draft in drafts:
        draft.touch()
    with locked(tmp_path):
        assert not any(draft.exists() for draft in drafts)


def test_damaged_embeddings_are_never_read(tmp_path):
    keys, vectors = pa.array(["a", "b"]), np.arange(6, dtype=np.float32).reshape(2, 3)
    cache = VectorCache(tmp_path)
    cache.add(keys, vectors)
    [file] = tmp_path.iterdir()
    whole = file.read_bytes()
    assert cache.has(keys).all()
    for place in range(0, len(whole), 7):
        file.write_bytes(whole)
        flip(file, place)
        assert not cache.has(keys).any()
    cache.add(keys, vectors)
    assert (cache.get(keys[::-1]) == vectors[::-1]).all()


def test_an_export_that_has_changed_says_so(inputs, tmp_path):
    again = lambda: synth.export(inputs / "short", out=tmp_path / "out").notes  # noqa: E731
    assert again() == again() == []
    flip(tmp_path / "out" / "train" / "data.jsonl")
    assert "since the export: train/data.jsonl" in again()[0]


@pytest.mark.parametrize("text", ["[" * 40 + "]" * 40, "[" + "a," * 300_000 + "]"], ids=["deep", "long"])
def test_yaml_beyond_the_limits_is_refused_before_it_is_built(text, monkeypatch):
    monkeypatch.delattr(yaml, "compose")
    with pytest.raises(synth.SynthError, match="32 levels deep or 100,000 values"):
        parse_inline(text)


def test_a_damaged_report_is_made_again(inputs, tmp_path):
    first = synth.audit(inputs / "notes", inputs / "short", out=tmp_path)
    for damaged in ('{"title": ', first.model_copy(update={"title": "Wrong"}).model_dump_json()):
        (tmp_path / "report.json").write_text(damaged)
        assert synth.audit(inputs / "notes", inputs / "short", out=tmp_path) == first


def test_damaged_decoded_noises_are_decoded_again(inputs, tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path))
    monkeypatch.setattr(banks, "_banks", {})
    first = BackgroundNoise(inputs / "clips").bank(8000).samples.copy()
    flip(next(tmp_path.glob("banks/*.arrays")), 3)
    banks._banks.clear()
    assert (BackgroundNoise(inputs / "clips").bank(8000).samples == first).all()


def test_a_changed_model_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_bytes(bytes(16))
    note_checksums(tmp_path)
    flip(tmp_path / "model.onnx")
    with pytest.raises(synth.SynthError, match="changed since `synth spotter` wrote it"):
        KeywordDetector.open(tmp_path / "model.onnx")


def test_a_damaged_copy_in_the_cache_says_what_to_delete(inputs, tmp_path):
    copy = synth.open(shutil.copytree(inputs / "clips", tmp_path / "clips"))
    flip(next(copy.path.glob("media/*.pack")))
    with pytest.raises(synth.SynthError, match=f"only a cache: delete {copy.path.parent},"):
        list(copy)


def test_a_full_disk_while_default_rooms_are_made(inputs, tmp_path, cli, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    clips = synth.ingest(inputs / "clips", out=tmp_path / "clips").path
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    said = cli("generate", "audio", "--from", clips, "--effects", "Reverb", "--out", tmp_path / "out")[2]
    assert "The disk is full" in said


def test_onnx_runtime_is_told_to_send_nothing():
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
