"""The same command into the same folder makes the next version."""

import json
import shutil

import pytest
from lineages import add_photo, build, by_file, ids, rows_of
from pictures import write

import synth


def test_other_options_make_the_next_version_and_the_last_stays(photos, tmp_path, cli):
    command = "generate", "flip", "--from", photos, "--out", tmp_path / "out"
    cli(*command)
    first = rows_of(synth.open(tmp_path / "out"))
    status, printed, _ = cli(*command, "--views", 3)
    assert status == 0 and "Version 2: 40 rows added; flip --views unset \u2192 3" in printed
    cli(*command, "--views", 3, "--workers", 1)
    cli(*command, "--seed", 1)
    log = synth.log(tmp_path / "out")["versions"]
    assert [(each["version"], each["rows"]) for each in log] == [(1, 20), (2, 60), (3, 20)]
    assert rows_of(synth.open(tmp_path / "out@1")) == first and len(synth.open(tmp_path / "out@3")) == 20
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    assert all(synth.verify(f"{moved}@{number}").ok for number in (1, 2, 3))
    assert "moved@2" in cli("log", moved)[1]
    with pytest.raises(synth.SynthError, match=r"no version 4. It has: 1, 2, 3"):
        synth.open(f"{moved}@4")


def test_a_version_is_an_input_anywhere_and_never_an_output(photos, tmp_path):
    synth.ingest(photos, out=tmp_path / "real")
    add_photo(photos, "cat", 99)
    synth.ingest(photos, out=tmp_path / "real")
    recipe = write(tmp_path / "recipe.yaml", "stages: [{stage: flip, from: real@1}]")
    assert len(synth.run(recipe, out=tmp_path / "a")) == len(
        synth.split(tmp_path / "real@1", out=tmp_path / "b")
    )
    with pytest.raises(synth.SynthError, match="names a version"):
        synth.ingest(photos, out=tmp_path / "real@1")
    assert len(synth.open(shutil.copytree(photos / "dog", tmp_path / "real@2"))) == 10


def test_another_commands_result_is_refused(photos, tmp_path):
    synth.generate("flip", photos, out=tmp_path / "out")
    with pytest.raises(synth.SynthError, match="made by 'flip', and not by 'crop'"):
        synth.generate("crop", photos, size=8, out=tmp_path / "out")
    synth.run(write(tmp_path / "split.yaml", "stages: [{stage: split, from: photos}]"), out=tmp_path / "run")
    with pytest.raises(synth.SynthError, match="made by the recipe 'split', and not by 'split'"):
        synth.split(photos, out=tmp_path / "run")
    synth.export(photos, out=tmp_path / "files")
    with pytest.raises(synth.SynthError, match="already holds other files"):
        synth.info(photos, out=tmp_path / "files")


def test_a_loader_is_not_disturbed_by_new_versions_or_by_gc(photos, tmp_path):
    loader = synth.loader(build(photos, tmp_path).path, 4, workers=0, shuffle=False)
    before = [sample for batch in loader for sample in batch["id"]]
    shutil.rmtree(photos / "dog")
    synth.update(tmp_path / "mix")
    assert "mix@1 is kept, since it is in use" in synth.gc(tmp_path / "mix").notes[0]
    assert [sample for batch in loader for sample in batch["id"]] == before


def test_diff_tells_each_kind_of_change(photos, tmp_path, cli):
    old = synth.split(photos, test=0.2, out=tmp_path / "out")
    (photos / "cat" / "0.png").rename(photos / "dog" / "0.png")
    (photos / "cat" / "2.png").unlink()
    add_photo(photos, "cat", 99)
    new = synth.split(photos, test=0.5, out=tmp_path / "out")
    report = synth.diff(tmp_path / "out@1", new)
    assert [report[kind] for kind in ("added", "removed", "relabelled")] == [1, 1, 1] and report["moved"] >= 4
    [relabelled] = report["rows"]["relabelled"]
    assert (relabelled["before"]["id"], relabelled["label"]) == (by_file(old, "cat/0.png")["id"], "dog")
    assert report["options"] == [{"stage": "split", "option": "test", "old": 0.2, "new": 0.5}]
    assert "cat \u2192 dog" in cli("diff", tmp_path / "out@1", tmp_path / "out")[1]


@pytest.mark.parametrize("linked", [False, True])
def test_an_export_is_set_aside_whole_for_the_next(photos, tmp_path, linked):
    out = tmp_path / "out"
    if linked:
        (tmp_path / "disk").mkdir()
        out.symlink_to(tmp_path / "disk")
    synth.export(photos, out=out)
    write(out / "notes.txt", "mine")
    shutil.rmtree(photos / "dog")
    synth.export(photos, out=out)
    [earlier] = tmp_path.glob("*@1")
    assert (len([*out.rglob("*.png")]), len([*earlier.rglob("*.png")])) == (10, 20)
    assert (earlier / "notes.txt").read_text() == "mine" and not (out / "notes.txt").exists()


def test_each_version_has_its_own_sheet(tmp_path):
    rows = [{"text": f"t{i}", "label": "ab"[i % 2] if i < 8 else None, "v": [i % 2, i]} for i in range(30)]
    pool = write(tmp_path / "pool.jsonl", "\n".join(map(json.dumps, rows)))
    for count in (2, 3):
        synth.query(pool, count=count, embedder="column:v", similarity=1, out=tmp_path / "out")
    sheets = sorted(tmp_path.glob("out/to-label*/labels.csv"), key=str)
    assert sorted(len(sheet.read_text().splitlines()) for sheet in sheets) == [3, 4]


def test_a_chain_of_filters_stores_only_what_it_changes(tmp_path):
    texts = (f"{i} {i**9:x} " * (1 + i % 9) for i in range(3000))
    dataset = first = synth.ingest(write(tmp_path / "t.tsv", "text\n" + "\n".join(texts)), out=tmp_path / "0")
    for number in (1, 2, 3):
        dataset = synth.filter(dataset, min_words=2 * number + 1, out=tmp_path / str(number))

    def size(made):
        return sum(file.stat().st_size for file in made.path.glob("rows/*"))

    assert size(dataset) < size(first) / 50
    kept = ids(dataset)
    rows = dataset.table.select(first.table.column_names).to_pylist()
    assert rows == [row for row in first.table.to_pylist() if row["id"] in kept] and 0 < len(kept) < 3000
