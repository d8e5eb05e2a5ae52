import csv

import numpy as np
import pytest
import tiny_models
from lineages import decide
from measure.made_up import READY, points, tally, write_rows
from pictures import write, write_photos

import synth
from synth import SynthError
from synth.curate.filters.concept import NEAR_MISSED, TO_CHECK
from synth.curate.filters.threshold import threshold_for
from synth.ui.queues import queue, queues


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return write_rows(
        tmp_path_factory.mktemp("concept") / "pool", points("pool", {"fine": 900, "bad": 300}, apart=2)
    )


def answers(path, rows):
    lines = [f"id-{row['id']};{'Yes' if row['label'] == 'bad' else 'no'}" for row in rows]
    return write(path, "\n".join(["Round one", "ID;Unwanted", *lines]))


def test_the_threshold_meets_the_recall_on_new_rows():
    draws = np.random.default_rng(0).random((2000, 39))
    assert np.mean([1 - threshold_for(0.9, scores) for scores in draws]) == pytest.approx(0.9, abs=0.005)


@pytest.mark.parametrize("recall", [0.7, 0.95])
def test_a_learned_concept_catches_the_share_asked_for(pool, tmp_path, recall):
    like = write_rows(tmp_path / "like", points("like", {"fine": 0, "bad": 150}, apart=2))
    unlike = write_rows(tmp_path / "unlike", points("unlike", {"fine": 150}, apart=2))
    for name, other in (("both", unlike), ("stand-ins", None)):
        kept = synth.filter(pool, like=like, unlike=other, recall=recall, out=tmp_path / name, **READY)
        left = tally(kept, "label")
        assert 1 - left["bad"] / 300 == pytest.approx(recall, abs=0.08)
        assert left["fine"] > 550
        assert kept.record.reports["filter"]["data"]["concept"]["recall"] == pytest.approx(recall, abs=0.015)


def test_questions_reach_the_app_and_answers_come_back(pool, tmp_path):
    first = answers(tmp_path / "first.csv", pool.table.to_pylist()[::10])
    one = synth.filter(pool, answers=first, ask=20, out=tmp_path / "one", **READY)
    keys = [f"rejected:{TO_CHECK}", f"highest:{NEAR_MISSED}"]
    assert {*keys} <= {*queues(one)}
    flagged, near = (one.all_rows.take(queue(one, key)).to_pylist() for key in keys)
    assert len(flagged) == len(near) == 20
    assert not {row["id"] for row in flagged + near} & {*pool.table["id"].to_pylist()[::10]}
    with (one.path / "to-label" / "labels.csv").open(encoding="utf-8-sig") as file:
        assert {row["id"].removeprefix("id-") for row in csv.DictReader(file)} == {
            row["id"] for row in flagged + near
        }

    decisions = tmp_path / "reviews" / "second.jsonl"
    decide(
        decisions, *((row["id"], "reject" if row["label"] == "bad" else "accept") for row in flagged + near)
    )
    reviewed = synth.review(one, decisions=decisions, out=tmp_path / "reviewed")
    two, same = (
        synth.filter(pool, answers=[first, second], out=tmp_path / f"two{i}", **READY)
        for i, second in enumerate((decisions, reviewed.path))
    )
    assert two.table["id"] == same.table["id"]
    kept = {*two.table["id"].to_pylist()}
    assert [row["id"] in kept for row in flagged + near] == [row["label"] == "fine" for row in flagged + near]
    facts = [dataset.record.reports["filter"]["data"]["concept"] for dataset in (one, two)]
    assert [each["unwanted_examples"] for each in facts] == [30, 30]


def test_neighbours_of_missed_examples_find_a_rare_kind(tmp_path):
    rare = [
        row | {"label": "bad", "kind": "rare"} for row in points("rare", {"a": 0, "b": 0, "c": 40}, apart=6)
    ]
    pool = write_rows(tmp_path / "pool", rare + points("pool", {"fine": 600, "bad": 100}, apart=5))
    rows = pool.table.to_pylist()
    rounds = [answers(tmp_path / "1.csv", rows[:1] + rows[40::3])]
    one = synth.filter(pool, answers=rounds, recall=0.8, out=tmp_path / "one", **READY)
    rounds.append(
        answers(tmp_path / "2.csv", one.table.filter(one.table[NEAR_MISSED].is_valid()).to_pylist())
    )
    two = synth.filter(pool, answers=rounds, recall=0.8, out=tmp_path / "two", **READY)
    assert tally(one, "kind")["rare"] > 30
    assert tally(two, "kind").get("rare", 0) < 20


def test_held_out_rows_teach_nothing(tmp_path):
    rows = points("train", {"fine": 20}) + points("test", {"fine": 0, "bad": 20}, split="test")
    pool = write_rows(tmp_path / "pool", rows)
    given = answers(tmp_path / "all.csv", pool.table.to_pylist())
    with pytest.raises(SynthError, match="there are 0 and 20"):
        synth.filter(pool, answers=given, all_splits=True, out=tmp_path / "kept", **READY)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,unwanted\nabc,maybe", "line 2: write yes or no"),
        ("id,decision\nabc,yes", "reject or accept under decision"),
        ("id,unwanted\nabc,", "no answers yet"),
        ("id,unwanted\nabc,yes", "names no row"),
    ],
)
def test_bad_answers(pool, tmp_path, content, message):
    with pytest.raises(SynthError, match=message):
        synth.filter(pool, answers=write(tmp_path / "a.csv", content), out=tmp_path / "kept", **READY)


def test_a_described_concept_takes_its_threshold_from_examples(tmp_path):
    photos = write_photos(tmp_path / "photos", each=8)
    options = {"unwanted": "an owl", "image_text_model": tiny_models.clip(tmp_path / "clip")}
    scores = synth.filter(photos, threshold=1 - 1e-12, out=tmp_path / "all", **options).all_rows
    highest = scores.sort_by([("concept_score", "descending")])["file"].to_pylist()
    given = write(tmp_path / "a.csv", "file,unwanted\n" + "".join(f"{name},1\n" for name in highest[1:10:2]))
    kept = synth.filter(photos, answers=given, out=tmp_path / "kept", **options)
    assert {*kept.rejected["file"].to_pylist()} == {*highest[:10]}
    assert "A recall of 95.0% takes at least 19 unwanted examples." in kept.notes[0]
