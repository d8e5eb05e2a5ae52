"""Results that are made without `out`."""

import pytest
from pictures import picture, write, write_photos

import synth


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    return write_photos(tmp_path / "photos", each=4, classes=("cat", "dog"))


def test_the_same_call_finds_its_result_and_another_call_leaves_it_alone(photos):
    first = synth.generate("flip", photos, views=2)
    again = synth.generate("flip", photos, views=2, workers=1)
    assert (again.path, again.record.created) == (first.path, first.record.created)
    others = [
        synth.generate("flip", photos, views=3),
        synth.generate("flip", photos, views=2, seed=1),
        synth.generate("flip", photos, views=2, where="label = 'cat'"),
    ]
    assert len({each.path for each in (first, *others)}) == 4
    assert synth.open(first.path).fingerprint == first.fingerprint


def test_held_out_rows_stay_held_out_as_the_folder_grows(photos):
    before = synth.split(photos, test=0.25)
    for number in range(6):
        write(photos / "cat" / f"new-{number}.png", picture(100 + number))
    after = synth.split(photos, test=0.25)
    assert (after.path, after.record.version, len(before.table)) == (before.path, 2, 8)
    assert all(after[sample["id"]]["split"] == "test" for sample in before if sample["split"] == "test")
    assert synth.update(after).fingerprint == after.fingerprint


def test_only_gc_of_outputs_deletes_a_result_and_only_one_that_nothing_holds(photos, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE_LIMIT", "1B")
    held, dropped = synth.generate("flip", photos), synth.generate("flip", photos, views=2).path
    with_sheet = synth.generate("flip", photos, views=3).path
    write(with_sheet / "to-label" / "labels.csv", "id,label")
    synth.gc(cache=True)
    assert [*synth.gc()["outputs"]] == [*synth.gc(outputs=True, dry_run=True)["outputs"]] == [str(dropped)]
    assert synth.verify(dropped).ok
    assert synth.gc(outputs=True)["freed"] > 0
    assert not dropped.exists() and with_sheet.exists() and synth.verify(held).ok


def test_a_recipe_goes_to_its_own_out_if_it_has_one(photos, tmp_path):
    stages = "stages:\n  - {stage: ingest, from: photos}\n"
    assert synth.run(write(tmp_path / "a.yaml", stages)).path.parent == tmp_path / "cache" / "outputs"
    assert synth.run(write(tmp_path / "b.yaml", f"out: own\n{stages}")).path == tmp_path / "own"
