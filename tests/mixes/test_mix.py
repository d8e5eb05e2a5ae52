import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from measure.made_up import blobs, points, tally, write_pictures, write_rows

import synth
from synth import SynthError
from synth.mixes.shares import queue


@pytest.fixture
def real(tmp_path):
    return blobs(tmp_path / "real", {"cat": 30, "dog": 10})


@pytest.fixture
def made(tmp_path):
    return blobs(tmp_path / "made", {"cat": 100, "dog": 100}, "synthetic")


def ids(dataset):
    return set(dataset.table["id"].to_pylist())


def notes(dataset):
    return " ".join(dataset.notes)


def test_the_share_is_exact_and_a_larger_one_only_adds_rows(real, made, tmp_path):
    small, large = (
        synth.mix(real=real, synthetic=made, fraction=f, out=tmp_path / str(f)) for f in (0.2, 0.75)
    )
    assert tally(small, "origin") == {"real": 40, "synthetic": 10}
    assert tally(large, "origin") == {"real": 40, "synthetic": 120}
    assert ids(real) < ids(small) < ids(large)
    assert "25.0% at depth 0, 75.0% at depth 1" in notes(large)
    assert len(small.rejected) == 190


def test_the_seed_chooses_the_rows(real, made, tmp_path):
    a, b, c = (
        ids(synth.mix(real=real, synthetic=made, fraction=0.5, seed=seed, out=tmp_path / name))
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert a == b != c


def test_a_share_in_each_class(real, made, tmp_path):
    mixed = synth.mix(real=real, synthetic=made, fraction=0.75, by_class=True, out=tmp_path / "mix")
    counts = tally(mixed, "label", "origin")
    assert (counts["cat", "synthetic"], counts["dog", "synthetic"]) == (90, 30)


def test_a_floor_fills_only_rare_classes(real, made, tmp_path):
    assert tally(synth.mix(real=real, synthetic=made, floor=25, out=tmp_path / "a"), "label") == {
        "cat": 30,
        "dog": 25,
    }
    assert "floor of 120: dog (110)" in notes(
        synth.mix(real=real, synthetic=made, floor=120, out=tmp_path / "b")
    )
    both = synth.mix(real=real, synthetic=made, floor=35, fraction=0.5, out=tmp_path / "c")
    assert tally(both, "origin")["synthetic"] == 40
    assert min(tally(both, "label").values()) >= 35


@pytest.mark.parametrize("fraction", [0.9, 1])
def test_a_share_that_cannot_be_met_keeps_every_row_once_and_says_so(real, made, tmp_path, fraction):
    mixed = synth.mix(real=real, synthetic=made, fraction=fraction, out=tmp_path / "mix")
    assert len(mixed) == len(ids(mixed)) == 240
    assert "cannot be met: the mix has 83.3%" in notes(mixed)


def test_a_share_of_nothing_generated(real, made, tmp_path):
    assert "the mix has 0.0%" in notes(synth.mix(real=real, fraction=0.5, out=tmp_path / "a"))
    assert ids(synth.mix(real=real, synthetic=made, fraction=0, out=tmp_path / "b")) == ids(real)


def test_other_ways_with_too_few_generated_rows(real, made, tmp_path):
    def mix(way):
        return synth.mix(real=real, synthetic=made, fraction=200 / 220, when_short=way, out=tmp_path / way)

    assert tally(mix("drop-real"), "label", "origin") == {
        ("cat", "real"): 15,
        ("dog", "real"): 5,
        ("cat", "synthetic"): 100,
        ("dog", "synthetic"): 100,
    }
    assert sorted(mix("reweight").table["weight"].to_pylist()) == pytest.approx([1] * 40 + [2] * 200)
    with pytest.raises(SynthError, match="cannot be met"):
        mix("fail")


def test_several_sources_in_a_ratio(real, made, tmp_path):
    views = blobs(tmp_path / "views", {"cat": 30, "dog": 30}, "augmented")
    mixed = synth.mix(real=real, synthetic=[made, views], fraction=0.5, ratio=[1, 3], out=tmp_path / "mix")
    assert tally(mixed, "origin") == {"real": 40, "synthetic": 10, "augmented": 30}
    assert "each synthetic input: 10, 30" in notes(mixed)


def test_a_row_given_twice_is_kept_once(real, made, tmp_path):
    first = synth.mix(real=real, synthetic=made, out=tmp_path / "first")
    again = synth.mix(real=real, synthetic=[first, made], out=tmp_path / "again")
    assert len(first) == len(again) == 240


def test_files_from_another_tool_count_as_synthetic_and_the_mix_stands_alone(tmp_path):
    photos, renders = write_pictures(tmp_path / "photos", 2), write_pictures(tmp_path / "renders", 4, seed=1)
    inputs = synth.ingest(photos, out=tmp_path / "a"), synth.ingest(renders, out=tmp_path / "b")
    mixed = synth.mix(real=inputs[0], synthetic=inputs[1], fraction=0.5, out=tmp_path / "mix")
    assert tally(mixed, "origin", "depth") == {("real", 0): 4, ("synthetic", 1): 4}
    for folder in (photos, renders, tmp_path / "a", tmp_path / "b"):
        shutil.rmtree(folder)
    assert synth.verify(tmp_path / "mix").ok


def test_rows_from_models_of_models_are_refused(real, made, tmp_path):
    deep = blobs(tmp_path / "deep", {"cat": 10}, "synthetic", depth=2)
    mixed = synth.mix(real=real, synthetic=[made, deep], out=tmp_path / "a")
    assert tally(mixed, "depth") == {0: 40, 1: 200}
    assert "Refused 10 rows with a depth over 1" in notes(mixed)
    with pytest.raises(SynthError, match="Every generated row has a depth over 1"):
        synth.mix(real=real, synthetic=deep, out=tmp_path / "b")
    assert "20.0% at depth 2" in notes(synth.mix(real=real, synthetic=deep, max_depth=2, out=tmp_path / "c"))


def test_test_rows_come_along_and_do_not_count_toward_the_share(real, made, tmp_path):
    whole = blobs(tmp_path / "whole", {"cat": 7})
    partly = write_rows(tmp_path / "partly", points("p", {"cat": 9}) + points("q", {"cat": 4}, split="test"))
    mixed = synth.mix(real=real, synthetic=made, test=[whole, partly], fraction=0.5, out=tmp_path / "mix")
    assert tally(mixed, "split", "origin") == {
        ("train", "real"): 40,
        ("train", "synthetic"): 40,
        ("test", "real"): 11,
    }


@pytest.mark.parametrize(
    ("column", "words"), [("group", "shares its group with"), ("text", "has the content of")]
)
def test_a_leak_is_refused_by_name_or_dropped(real, tmp_path, column, words):
    test = write_rows(tmp_path / "test", points("other", {"cat": 1}, **{column: real[3][column]}))
    with pytest.raises(SynthError, match=f"train row {real[3]['id']} .* {words} test row {test[0]['id']}"):
        synth.mix(real=real, test=test, out=tmp_path / "a")
    kept = synth.mix(real=real, test=test, drop_leaks=True, out=tmp_path / "b")
    assert kept.rejected["id"].to_pylist() == [real[3]["id"]]


def test_a_leak_through_a_second_parent_is_refused(tmp_path):
    photos = synth.ingest(write_pictures(tmp_path / "photos", 3), out=tmp_path / "real")
    blends = synth.generate("mixup", photos, out=tmp_path / "blends")
    blend = next(row for row in blends.table.to_pylist() if len({*row["parents"]}) == 2)
    (tmp_path / "test").mkdir()
    (tmp_path / "test" / "renamed.png").write_bytes(photos[blend["parents"][1]].data)
    with pytest.raises(SynthError, match=f"{blend['id']} descends from a held-out row"):
        synth.mix(synthetic=blends, test=tmp_path / "test", out=tmp_path / "mix")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"real": None, "synthetic": None}, "nothing to mix"),
        ({"fraction": 50}, "fraction"),
        ({"by_class": True}, "needs a `fraction`"),
        ({"real": None, "fraction": 0.5}, "needs real training rows"),
        ({"fraction": 0.5, "ratio": [1, 2]}, "one number for each"),
    ],
)
def test_bad_requests(real, made, tmp_path, options, words):
    with pytest.raises(SynthError, match=words):
        synth.mix(**{"real": real, "synthetic": made, "out": tmp_path / "mix"} | options)


def test_unlike_media_and_unlike_columns(real, recordings, tmp_path):
    with pytest.raises(SynthError, match="one kind of media"):
        synth.mix(real=[real, recordings], out=tmp_path / "a")
    named, numbered = (
        blobs(tmp_path / "n", {"cat": 1}, site="Oslo"),
        blobs(tmp_path / "m", {"cat": 1}, site=7),
    )
    assert synth.mix(real=[named, numbered], out=tmp_path / "b").table["site"].to_pylist() == ["Oslo", "7"]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), st.integers(0, 1000), st.floats(0, 1))
def test_every_start_of_a_queue_holds_the_strata_in_proportion(sizes, seed, share):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    order = queue(strata, np.random.default_rng(seed).random(len(strata)))
    taken = order[: round(share * len(order))]
    assert sorted(order) == list(range(len(strata)))
    ideal = np.array(sizes) * len(taken) / len(order)
    assert np.abs(np.bincount(strata[taken], minlength=len(sizes)) - ideal).max() <= len(sizes)
