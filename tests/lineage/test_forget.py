"""Erasure leaves nothing of the rows, and everything else whole."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from lineages import all_bytes, build, decide, ids, rows_of
from pictures import write
from samples import tone, write_audio

import synth
from synth.models.vector_cache import VectorCache

ANN = "group = 'speaker0'"


def everything_in(*folders):
    """Parquet is compressed, so its cells are spelled out."""
    tables = (pq.read_table(file) for folder in folders for file in folder.rglob("*.parquet"))
    return all_bytes(*folders) + "".join(str(table.to_pylist()) for table in tables).encode()


def traces_of(dataset):
    samples = [sample for sample in dataset if sample["group"] == "speaker0"]
    names = [sample[name].encode() for sample in samples for name in ("id", "file") if sample[name]]
    return [*names, *(sample.data for sample in samples), b"speaker0"]


@pytest.fixture
def mixed(recordings, tmp_path):
    """Two versions. The speaker is in training in both."""
    first = build(recordings, tmp_path, "audio", effects=[{"name": "Gain", "p": 1}])
    assert ids(first, group="speaker0", split="train")
    write_audio(recordings / "yes" / "speaker0_nohash_9.wav", tone(333))
    return synth.update(first)


def test_without_yes_it_only_shows_what_would_go(mixed, cli):
    before = all_bytes(mixed.path)
    status, printed, _ = cli("forget", mixed.path, "--where", ANN)
    assert status == 0 and "This would erase 5 real and 10 generated rows" in printed and "--yes" in printed
    assert "speaker0_nohash_0.wav" in printed and all_bytes(mixed.path) == before
    assert "No row matches" in cli("forget", mixed.path, "--where", "group = 'nobody'", "--yes")[1]
    assert "--where is required" in cli("forget", mixed.path, "--yes")[2]


def test_nothing_is_left_in_any_version_ancestor_pack_or_the_cache(mixed, recordings, tmp_path, cache):
    traces, old = traces_of(mixed), [rows_of(synth.open(f"{mixed.path}@{n}")) for n in (1, 2)]
    assert len(synth.open(recordings)) == 21 and all(trace in everything_in(mixed.path) for trace in traces)
    vectors, keys = VectorCache(cache / "embeddings" / "model"), mixed.table["sha256"]
    vectors.add(keys, np.arange(2 * len(keys), dtype=np.float32).reshape(-1, 2))
    synth.forget(mixed, where=ANN, yes=True)
    left = everything_in(mixed.path, cache)
    assert not [trace[:30] for trace in traces if trace in left]
    for number, rows in enumerate(old, 1):
        version = synth.open(f"{mixed.path}@{number}")
        assert rows_of(version) == [row for row in rows if row["group"] != "speaker0"]
        assert synth.verify(version, sample=100).ok
    stays = np.array(mixed.table["group"]) != "speaker0"
    assert (vectors.has(keys) == stays).all() and (
        vectors.get(keys.filter(stays))[:, 0] == 2 * np.flatnonzero(stays)
    ).all()
    assert len([*recordings.rglob("speaker0*")]) == 5


def test_they_do_not_come_back(mixed, recordings, tmp_path):
    traces = traces_of(mixed)
    synth.forget(mixed, where=ANN, yes=True)
    assert synth.update(mixed).record.version == 2
    (recordings / "no" / "speaker0_nohash_0.wav").rename(recordings / "yes" / "renamed.wav")
    write_audio(recordings / "yes" / "speaker7_nohash_0.wav", tone(444))
    assert ids(synth.update(mixed), group="speaker7")
    again = synth.mix(real=tmp_path / "split", synthetic=tmp_path / "views", out=mixed.path)
    later = synth.balance(again, out=tmp_path / "later")
    write_audio(recordings / "no" / "speaker8_nohash_0.wav", tone(555))
    assert synth.verify(synth.update(later)).ok and synth.verify(again).ok
    left = everything_in(mixed.path, later.path)
    assert not [trace[:30] for trace in traces if trace in left]


def test_it_names_what_else_was_made_from_them(mixed, tmp_path):
    synth.export(mixed, out=tmp_path / "all")
    synth.export(tmp_path / "real", where="group = 'speaker1'", out=tmp_path / "others")
    report = synth.forget(mixed, tmp_path / "views", where=ANN, yes=True)
    named = {Path(each["path"]).name for each in report["elsewhere"]}
    assert named >= {"all", "real", "split"} and not named & {"mix", "views"}
    synth.export(mixed.path, out=tmp_path / "all")
    assert len([*tmp_path.glob("all/*/*/*.wav")]) == len(mixed) - 15


def test_a_noise_takes_along_what_it_was_mixed_into(recordings, tmp_path):
    effects = [{"name": "BackgroundNoise", "source": recordings, "p": 1}]
    views = synth.generate("audio", recordings, views=2, effects=effects, out=tmp_path / "views")
    traces = [synth.trace(views, sample) for sample in ids(views)]
    clean = {
        t["id"] for t in traces if all(each["group"] != "speaker0" for each in t["parents"] + t["mixed_in"])
    }
    synth.forget(views, where=ANN, yes=True)
    assert ids(synth.open(views.path)) == clean and len(clean) < 32 and synth.verify(views.path, sample=40).ok


@pytest.mark.parametrize(("transforms", "left"), [(["flip"], 19), (["cutmix"], 0)])
def test_a_teacher_cache_keeps_only_views_that_are_still_true(photos, tmp_path, transforms, left):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 2))
    made = synth.generate(
        "teacher", photos, model=model, views=2, transforms=transforms, out=tmp_path / "out"
    )
    synth.forget(made, where="file = 'cat/0.png'", yes=True)
    assert len(synth.open(made.path)) == left


def test_an_array_goes_with_the_file_that_it_was_decoded_from(photos, tmp_path):
    files = synth.ingest(photos, out=tmp_path / "files")
    arrays = synth.ingest([files[0].decode(), files[1].decode()], out=tmp_path / "arrays")
    assert arrays[0]["sha256"] != files[0]["sha256"]
    kept = arrays[1]["id"]
    synth.forget([files, arrays], where=f"id = '{files[0]['id']}'", yes=True)
    assert synth.open(arrays.path).table["id"].to_pylist() == [kept]


def test_a_generator_that_cannot_be_loaded_is_named(photos, tmp_path):
    views = synth.generate("flip", photos, out=tmp_path / "views")
    assert "cannot load" not in str(synth.forget(views, where="file = 'cat/0.png'"))
    views.record.model_copy(update={"stage": "absent"}).write(views.path)
    assert "cannot load the generator absent" in str(synth.forget(views.path, where="file = 'cat/0.png'"))


def test_one_generated_row_stays_erased(photos, tmp_path):
    views = synth.generate("flip", photos, out=tmp_path / "views")
    sample = views[3]["id"]
    synth.forget(views, where=f"id = '{sample}'", yes=True)
    more = synth.generate("flip", photos, views=2, out=views.path)
    assert len(more) == 39 and sample not in ids(more)


def test_a_generator_whose_rows_were_all_erased_still_verifies(photos, tmp_path):
    views = synth.generate("flip", photos, count=2, out=tmp_path / "views")
    synth.forget(views, where="origin = 'augmented'", yes=True)
    assert len(synth.open(views.path)) == 0 and synth.verify(views.path).ok


def test_a_condition_on_a_corrected_column_is_asked_of_the_last_state(photos, tmp_path):
    split = synth.split(photos, out=tmp_path / "split")
    synth.forget(split, where="split = 'train'", yes=True)
    assert (
        set(synth.open(split.path).table["split"].to_pylist()) == {"test"}
        and len(synth.open(split.path)) == 4
    )


def test_texts_go_from_a_recipes_stages_reports_and_sheets(tmp_path, cache):
    rows = [
        {
            "text": f'{"a secret" if i % 5 == 0 else "a note"},\n"{i // 10}"',
            "speaker": f"speaker{i % 5}",
            "v": [i % 2, i],
        }
        | {"label": "ab"[i % 2] if i < 10 else None}
        for i in range(40)
    ]
    write(tmp_path / "notes.jsonl", "\n".join(map(json.dumps, rows)))
    stages = [
        {"stage": "ingest", "from": "notes.jsonl"},
        {"stage": "dedup", "method": "exact"},
        {"stage": "info"},
        {"stage": "query", "count": 30, "embedder": "column:v", "similarity": 1},
    ]
    made = synth.run(write(tmp_path / "recipe.yaml", {"stages": stages}), out=tmp_path / "out")
    [sheet] = made.path.glob("stages/query/to-label/labels.csv")
    assert b"a secret" in sheet.read_bytes()
    synth.forget(made, where="text like '%secret%'", yes=True)
    assert b"a secret" not in everything_in(made.path, cache) and b"a note" in sheet.read_bytes()
    assert synth.verify(synth.update(made)).ok and b"a secret" not in everything_in(made.path, cache)


def test_a_kill_at_any_moment_leaves_the_rest_whole(mixed, tmp_path, monkeypatch):
    traces, killed = traces_of(mixed), []
    expected = [
        [r for r in rows_of(synth.open(f"{mixed.path}@{n}")) if r["group"] != "speaker0"] for n in (1, 2)
    ]
    unlink, moments = Path.unlink, iter(range(10_000))

    def leave_a_copy(_=None):
        if next(moments) % 4 == 0:
            killed.append(shutil.copytree(mixed.path, tmp_path / f"killed-{len(killed)}"))

    with monkeypatch.context() as patch:
        patch.setattr("synth.data.garbage.TRANSFERS", 1)
        patch.setattr("synth.data.packs.TRANSFERS", 1)
        patch.setattr(os, "fsync", leave_a_copy)
        patch.setattr(
            Path, "unlink", lambda path, **how: (path.exists() and leave_a_copy(), unlink(path, **how))
        )
        synth.forget(mixed, where=ANN, yes=True)
    assert len(killed) > 8
    for folder in killed:
        for number, rows in enumerate(expected, 1):
            version = synth.open(f"{folder}@{number}")
            assert [row for row in rows_of(version) if row["group"] != "speaker0"] == rows
            assert synth.verify(version, sample=0).ok
        synth.forget(folder, where=ANN, yes=True)
        left = everything_in(folder)
        assert not any(trace in left for trace in traces)


def test_a_released_dataset_can_be_erased_from(tmp_path):
    old = synth.open(shutil.copytree(Path(__file__).parents[1] / "format-1" / "images", tmp_path / "old"))
    parent = old[pa.compute.list_flatten(old.table["parents"])[0].as_py()]
    synth.forget(old, where=f"id = '{parent['id']}'", yes=True)
    assert parent.data not in all_bytes(old.path) and synth.verify(old.path).ok
    assert ids(synth.open(old.path)) == ids(old) - ids(old, group=parent["group"])


def listed(file, photos, headings, cells):
    files = [path.relative_to(file.parent) for path in sorted(photos.rglob("*.png"))]
    return write(
        file, "\n".join([f"file,{headings}", *(f"{path},{cells(i)}" for i, path in enumerate(files))])
    )


def test_a_person_whom_dedup_joined_with_another_is_erased_alone(photos, tmp_path):
    shutil.copy(photos / "cat" / "0.png", photos / "dog" / "1.png")
    table = listed(tmp_path / "list.csv", photos, "label,speaker", lambda i: ("a,ann", "b,bob")[i >= 10])
    views = synth.generate(
        "flip", synth.dedup(table, method="exact", out=tmp_path / "d"), out=tmp_path / "views"
    )
    assert len({*views.table["group"].to_pylist()}) == 1
    for person in ("ann", "bob"):
        report = synth.forget(views, where=f"group = '{person}'")
        assert (report["real"], report["descendants"]) == (11, 11)


@pytest.mark.parametrize("first", [("label", lambda i: "a"), ("label,consent", lambda i: "a,")])
def test_a_sample_is_judged_by_its_newest_version(photos, tmp_path, first):
    real = synth.ingest(listed(tmp_path / "list.csv", photos, *first), out=tmp_path / "real")
    listed(tmp_path / "list.csv", photos, "label,consent", lambda i: "a," + "yes" * (i != 3))
    assert synth.forget(synth.update(real), where="consent is null")["rows"] == 1


def test_the_order_of_the_datasets_does_not_matter(photos, tmp_path):
    real = synth.ingest(photos, out=tmp_path / "real")
    decisions = decide(tmp_path / "d.jsonl", (real[0]["id"], "relabel", "owl"))
    both = [real, synth.review(real, decisions=decisions, out=tmp_path / "reviewed")]
    assert [synth.forget(*each, where="label = 'cat'")["rows"] for each in (both, both[::-1])] == [9, 9]


def test_a_held_out_row_that_only_the_split_remembers_is_erased(photos, tmp_path):
    split = synth.split(photos, out=tmp_path / "split")
    name = split[min(ids(split, split="test"))]["file"]
    (photos / name).rename(tmp_path / "away.png")
    split = synth.update(split).path
    synth.gc(split)
    assert synth.forget(split, where=f"file = '{name}'", yes=True)["rows"] == 1
    assert f"'{name}'".encode() not in everything_in(split)
    synth.split(photos, out=split)
    (tmp_path / "away.png").rename(photos / name)
    assert len(synth.update(split)) == 19


def test_nested_copied_and_new_stages_hold_nothing_erased(photos, tmp_path):
    write(tmp_path / "inner.yaml", "stages: [{stage: ingest, from: photos}, {stage: flip}]")
    stages, erased = (
        [{"stage": "run", "recipe": str(tmp_path / "inner.yaml")}],
        (photos / "cat/0.png").read_bytes(),
    )
    made = synth.run(write(tmp_path / "outer.yaml", {"stages": stages}), out=tmp_path / "made")
    copy = shutil.copytree(made.path, tmp_path / "copy")
    synth.forget(copy, where="file = 'cat/0.png'", yes=True)
    assert erased not in all_bytes(copy)
    stages.append({"stage": "mix", "real": "photos", "synthetic": "run"})
    assert len(synth.run(write(tmp_path / "outer.yaml", {"stages": stages}), out=copy)) == 38
    assert erased not in all_bytes(copy)


def test_an_export_that_was_set_aside_is_still_named(photos, tmp_path):
    real = synth.ingest(photos, out=tmp_path / "real")
    synth.export(real, out=tmp_path / "files")
    synth.forget(real, where="file = 'cat/0.png'", yes=True)
    synth.export(real.path, out=tmp_path / "files")
    assert [Path(each["path"]).name for each in synth.forget(real, where="false")["elsewhere"]] == ["files@1"]


def test_what_another_program_is_reading_in_the_cache_is_left_to_it(photos, tmp_path, cache):
    real, archive = (
        synth.ingest(photos, out=tmp_path / "real"),
        shutil.make_archive(tmp_path / "a", "zip", photos),
    )
    program = (
        "import sys, pathlib; from synth.formats.archives import unpack; unpack(pathlib.Path(sys.argv[1]))"
    )
    command = [sys.executable, "-uc", f"{program}; print(); input()", archive]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert "Another program" in synth.forget(real, where="label = 'cat'", yes=True).notes[-1]
        assert len([*cache.glob("unpacked/*/files/*/*.png")]) == 20
        other.communicate(b"\n")
