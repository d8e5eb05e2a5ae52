"""Freeing old versions and stages, and keeping the cache within its limit."""

import shutil
import subprocess
import sys

import pytest
from lineages import add_photo, all_bytes, build, rows_of, write_album
from pictures import write

import synth
from synth.data.cache_entries import cache_entries


def test_gc_reports_and_then_frees_what_is_named(photos, tmp_path, cli):
    out = build(photos, tmp_path).path
    removed = [(photos / "cat" / f"{number}.png").read_bytes() for number in (0, 2)]
    for number in (0, 2):
        (photos / "cat" / f"{number}.png").unlink()
        latest = rows_of(synth.update(out))
    before, (status, printed, _) = all_bytes(out), cli("gc")
    assert status == 0 and f"{out}  " in printed and "old versions" in printed
    assert synth.gc(out, dry_run=True)["bytes"] > 0 and all_bytes(out) == before
    with pytest.raises(synth.SynthError, match="latest version"):
        synth.gc(f"{out}@3")
    freed = synth.gc(f"{out}@1")["freed"]
    assert len(all_bytes(out)) == len(before) - freed and synth.verify(f"{out}@2").ok
    assert [data in all_bytes(out) for data in removed] == [False, True]
    synth.gc(out)
    assert rows_of(synth.open(out)) == latest and synth.verify(out).ok and removed[1] not in all_bytes(out)
    with pytest.raises(synth.SynthError, match="freed by `synth gc`"):
        synth.open(f"{out}@2")


def test_old_stages_and_exports_go_and_the_current_ones_stay(photos, tmp_path, rendered):
    recipe = write(tmp_path / "recipe.yaml", "stages: [{stage: ingest, from: photos}, {stage: flip}]")
    for number in (98, 99):
        add_photo(photos, "cat", number)
        synth.export(synth.run(recipe, out=tmp_path / "out"), out=tmp_path / "files")
    assert synth.gc(tmp_path / "out", tmp_path / "files")["freed"] > 0 and not (tmp_path / "files@1").exists()
    assert len([*tmp_path.glob("out/stages/*-*")]) == 2 and len(synth.open(tmp_path / "files")) == 22
    rendered.clear()
    assert synth.verify(synth.run(recipe, out=tmp_path / "out"), sample=0).ok and not rendered


def cached():
    return sorted(entry.source.name for entry in cache_entries() if entry.kind == "ingested")


def test_the_cache_evicts_what_was_used_longest_ago_and_never_what_is_in_use(tmp_path, monkeypatch):
    for name in "abcd":
        write_album(tmp_path / name, 30)
    in_use = synth.open(tmp_path / "a")
    monkeypatch.setenv("SYNTH_CACHE_LIMIT", str(int(3.7 * len(all_bytes(in_use.path)))))
    for name in "bcbd":
        subprocess.run(
            [sys.executable, "-m", "synth", "info", tmp_path / name], check=True, capture_output=True
        )
    assert cached() == ["a", "b", "d"]
    assert "because they are in use: 1" in synth.gc(cache=True).notes[0] and len([*in_use]) == 30
    monkeypatch.setenv("SYNTH_CACHE_LIMIT", "plenty")
    with pytest.raises(synth.SynthError, match="must be a size"):
        synth.info(in_use)


def test_the_cache_keeps_no_copy_of_a_folder_that_is_gone_and_nothing_of_a_dead_process(
    photos, tmp_path, cache
):
    photo, mine = (photos / "cat" / "0.png").read_bytes(), write(cache / "mine" / "file", "kept")
    program = "import os, synth, sys; ds = synth.open(sys.argv[1]); os._exit(0)"
    subprocess.run([sys.executable, "-c", program, photos], check=True, capture_output=True)
    assert photo in all_bytes(cache) and any(cache.glob("processes/*/*.lease"))
    shutil.rmtree(photos)
    synth.generate("silence", count=1, out=tmp_path / "out")
    assert photo not in all_bytes(cache) and not any(cache.glob("processes/*/*.lease"))
    synth.gc(cache=True)
    assert mine.exists()
