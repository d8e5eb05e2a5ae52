import json

import pytest
from pictures import write_photos
from samples import write_recordings

import synth
from synth.errors import SynthError


def decide(path, *decisions):
    lines = [json.dumps(dict(zip(("id", "decision", "label"), each, strict=False))) for each in decisions]
    path.write_text("\n".join(lines))
    return path


def ids(rows):
    return rows["id"].to_pylist()


@pytest.fixture
def clips(recordings, tmp_path):
    return synth.ingest(recordings, out=tmp_path / "clips")


def test_decisions_make_a_dataset_that_says_what_changed(clips, tmp_path, cli):
    kept, dropped, renamed, undone = ids(clips.table)[:4]
    file = tmp_path / "decisions.csv"
    file.write_text(
        f"ID,Decision,Label\n{kept},reject,\n{kept},Accept,\n{dropped},reject,\n{renamed},relabel,007\n"
        f"{undone},reject,\n{undone},undo,\n{ids(clips.table)[4]},,\nstranger,accept,\n"
    )
    status, said, _ = cli("review", clips.path, "--decisions", file, "--out", tmp_path / "out")
    out = synth.open(tmp_path / "out")
    assert (status, len(out)) == (0, len(clips) - 1)
    assert "1 accepted, 1 rejected, 1 relabelled" in said and "not in the dataset: stranger" in said
    assert out.rejected.select(["id", "rejected"]).to_pylist() == [
        {"id": dropped, "rejected": "rejected in review"}
    ]
    assert [out[key]["review"] for key in (kept, renamed, undone)] == ["accepted", "relabelled", None]
    assert (out[renamed]["label"], out[renamed]["label_before_review"]) == ("007", clips[renamed]["label"])
    assert synth.trace(out, renamed)["reviewed_label"] == "007"
    assert synth.verify(out).ok


def test_an_accepted_row_comes_back_unless_it_is_unreadable_or_leaks(tmp_path):
    write_recordings(tmp_path / "files" / "train", speakers=3)
    write_recordings(tmp_path / "files" / "test", speakers=1)
    (tmp_path / "files" / "train" / "yes" / "broken.wav").write_bytes(b"not audio")
    source = synth.ingest(tmp_path / "files", out=tmp_path / "source")
    assert {why.partition(":")[0] for why in source.rejected["rejected"].to_pylist()} == {
        "leak",
        "unreadable audio",
    }
    victim = ids(source.table)[-1]
    first = synth.review(
        source, decisions=decide(tmp_path / "a.jsonl", (victim, "reject")), out=tmp_path / "a"
    )
    assert victim not in ids(first.table)

    everything = decide(tmp_path / "b.jsonl", *((key, "accept") for key in ids(first.rejected)))
    second = synth.review(first, decisions=everything, out=tmp_path / "b")
    assert ids(second.table) == ids(source.table)
    assert f"{len(source.rejected)} accepted rows stay out" in second.record.notes[1]


def test_a_new_label_replaces_a_soft_target(tmp_path):
    mixed = synth.generate("mixup", write_photos(tmp_path / "photos"), out=tmp_path / "mixed", count=4)
    first, second = ids(mixed.table)[:2]
    out = synth.review(
        mixed, decisions=decide(tmp_path / "d.jsonl", (first, "relabel", "fox")), out=tmp_path / "out"
    )
    assert (out[first]["label"], out[first]["soft_labels"]) == ("fox", None)
    assert out[second]["soft_weights"] == mixed[second]["soft_weights"]


def test_a_recipe_follows_changes_to_the_decisions(clips, tmp_path):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("stages: [{stage: review, from: clips, decisions: d.jsonl}]")
    for count in (1, 3):
        decide(tmp_path / "d.jsonl", *((key, "reject") for key in ids(clips.table)[:count]))
        assert len(synth.run(recipe, out=tmp_path / "out")) == len(clips) - count


@pytest.mark.parametrize(
    ("decision", "words"),
    [
        (("abc", "acept"), "line 1: Unknown decision 'acept'. Did you mean 'accept'"),
        (("abc", "relabel"), "line 1: To relabel a sample, give its new label"),
        (("", "reject"), "needs the id"),
        (("1.23457E+19", "reject"), "A spreadsheet has rounded the id"),
        (("abc", "reject"), "holds no decision on a sample of"),
    ],
)
def test_bad_decisions_are_named(clips, tmp_path, decision, words):
    with pytest.raises(SynthError, match=words):
        synth.review(clips, decisions=decide(tmp_path / "d.jsonl", decision), out=tmp_path / "out")


def test_a_label_beside_an_empty_decision_changes_no_label_that_was_given(clips, tmp_path):
    first, second = ids(clips.table)[:2]
    (tmp_path / "d.csv").write_text(f"id,decision,label\n{first},,maybe\n{second},accept,\n")
    assert synth.review(clips, decisions=tmp_path / "d.csv", out=tmp_path / "out")[first]["review"] is None
