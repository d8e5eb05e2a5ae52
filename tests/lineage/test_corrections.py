"""Children follow a relabelled parent, and go with a rejected one."""

import json

import pytest
from lineages import add_photo, build, by_file, decide, ids, write_cutouts
from pictures import write, write_scenes

import synth
from synth.curate.review import Decision
from synth.data.digest import digest
from synth.ui import decisions
from synth.ui.workspace import Workspace


def labels(dataset, *columns):
    rows = dataset.table.to_pylist()
    return {
        row["id"]: [row.get(name) for name in columns or ("label", "soft_labels", "soft_weights")]
        for row in rows
    }


def children(dataset, parent):
    return {row["id"] for row in dataset.table.to_pylist() if parent in row["parents"]}


@pytest.mark.parametrize("generator", ["flip", "cutmix", "mixup"])
@pytest.mark.parametrize("route", ["review the mix", "mix the review", "review the views"])
def test_descendants_are_what_they_would_be_if_made_after_the_correction(photos, tmp_path, generator, route):
    def generations(source, name):
        views = synth.generate(generator, source, views=3, out=tmp_path / name)
        return [views, synth.generate("flip", views, out=tmp_path / f"{name}-again")]

    real = synth.ingest(photos, out=tmp_path / "real")
    wrong = [by_file(real, name)["id"] for name in ("cat/0.png", "dog/1.png")]
    decisions = decide(tmp_path / "d.jsonl", (wrong[0], "relabel", "dog"), (wrong[1], "relabel", "owl"))
    reviewed, old = (
        synth.review(real, decisions=decisions, out=tmp_path / "reviewed"),
        generations(real, "old"),
    )
    expected = synth.mix(real=reviewed, synthetic=generations(reviewed, "new"), out=tmp_path / "expected")
    if route == "mix the review":
        got = synth.mix(real=reviewed, synthetic=old, out=tmp_path / "got")
    else:
        mixed = synth.mix(real=real if route == "review the mix" else [], synthetic=old, out=tmp_path / "mix")
        got = synth.review(mixed, decisions=decisions, out=tmp_path / "review")
        got = got if route == "review the mix" else synth.mix(real=real, synthetic=got, out=tmp_path / "got")
    assert labels(got) == labels(expected) and synth.verify(got).ok


def test_a_rejected_speaker_takes_every_clip_along_and_brings_them_back(recordings, tmp_path):
    real = synth.ingest(recordings, out=tmp_path / "real")
    effects = [{"name": "BackgroundNoise", "source": real, "p": 1}]
    views = synth.generate("audio", real, views=2, effects=effects, out=tmp_path / "views")
    mixed, speaker = synth.mix(real=real, synthetic=views, out=tmp_path / "mix"), ids(real, group="speaker0")
    traces = (synth.trace(views, sample) for sample in ids(views))
    made = {t["id"] for t in traces if speaker & {each["id"] for each in t["parents"] + t["mixed_in"]}}
    rejecting = decide(tmp_path / "no.jsonl", *((sample, "reject") for sample in speaker))
    reviewed = synth.review(mixed, decisions=rejecting, out=tmp_path / "a")
    first = synth.review(real, decisions=rejecting, out=tmp_path / "b")
    assert len(made) > 8 and ids(reviewed) == ids(mixed) - speaker - made
    assert ids(synth.mix(real=first, synthetic=views, out=tmp_path / "c")) == ids(reviewed)
    accepting = decide(tmp_path / "yes.jsonl", *((sample, "accept") for sample in speaker))
    assert ids(synth.review(reviewed, decisions=accepting, out=tmp_path / "d")) == ids(mixed)


def test_a_child_that_a_person_labelled_keeps_its_label(photos, tmp_path):
    mixed = build(photos, tmp_path)
    parent = min(ids(mixed, origin="real", split="train", label="cat"))
    own, other = sorted(children(mixed, parent))
    first = synth.review(
        mixed, decisions=decide(tmp_path / "a.jsonl", (own, "relabel", "owl")), out=tmp_path / "a"
    )
    for label in ("dog", "cat"):
        decisions = decide(tmp_path / "b.jsonl", (parent, "relabel", label))
        first = synth.review(first, decisions=decisions, out=tmp_path / label)
        assert [first[sample]["label"] for sample in (parent, own, other)] == [label, "owl", label]


def test_a_decision_that_was_taken_back_no_longer_counts(photos, tmp_path):
    real = synth.ingest(photos, out=tmp_path / "real")
    parent, other = (by_file(real, name)["id"] for name in ("cat/0.png", "cat/2.png"))
    review = lambda *d: synth.review(real, decisions=decide(tmp_path / "d.jsonl", *d), out=tmp_path / "r")  # noqa: E731
    views = synth.generate("flip", review((parent, "relabel", "owl")), out=tmp_path / "views")
    mixed = synth.mix(real=review((other, "accept")), synthetic=views, out=tmp_path / "mix")
    assert synth.info(mixed)["labels"] == {"cat": 20, "dog": 20}


def test_older_views_follow_a_photo_that_was_moved_to_another_class(photos, tmp_path):
    views = synth.generate("flip", photos, views=2, out=tmp_path / "views")
    (photos / "cat" / "0.png").rename(photos / "dog" / "0.png")
    mixed = synth.mix(real=photos, synthetic=views, out=tmp_path / "mix")
    assert synth.info(mixed)["labels"] == {"cat": 27, "dog": 33}
    assert "Rows that inherited a corrected label: 2." in mixed.notes


def test_boxes_follow_a_relabelled_cut_out(tmp_path):
    real = synth.ingest(write_cutouts(tmp_path / "things", 4), out=tmp_path / "real")
    decisions = decide(tmp_path / "d.jsonl", (real[0]["id"], "relabel", "mug"))
    reviewed = synth.review(real, decisions=decisions, out=tmp_path / "reviewed")
    old, new = (
        synth.generate("scenes", each, views=3, size=64, out=tmp_path / f"scenes-{each.path.name}")
        for each in (real, reviewed)
    )
    got = synth.review(old, decisions=decisions, out=tmp_path / "got")
    assert labels(got, "box_labels") == labels(new, "box_labels") != labels(old, "box_labels")


def test_corrections_cross_an_export(photos, tmp_path):
    synth.export(build(photos, tmp_path), out=tmp_path / "files")
    again = synth.open(tmp_path / "files")
    parent = min(ids(again, origin="real", split="train"))
    got = synth.review(
        again, decisions=decide(tmp_path / "d.jsonl", (parent, "relabel", "owl")), out=tmp_path / "r"
    )
    assert ids(got, label="owl") == {parent, *children(again, parent)} and len(ids(got, label="owl")) == 3


def test_the_studios_decisions_outlast_a_new_photo(photos, tmp_path):
    workspace = Workspace(tmp_path)
    row = workspace.open("photos")[0]
    decision = Decision(row["id"], "reject", sha256=row["sha256"])
    decisions.decide(workspace, workspace.open("photos"), [decision])
    add_photo(photos, "cat", 99)
    assert decisions.decided(workspace, workspace.open("photos")) == {decision.id: decision}
    assert len(synth.review(photos, decisions=tmp_path / "reviews", out=tmp_path / "out")) == 20


def test_decisions_on_a_table_from_the_last_release_find_their_rows(tmp_path):
    table = write(tmp_path / "notes.csv", "text,label\none,a\ntwo,a\nthree,b")
    row = synth.open(table)[1]
    decide(tmp_path / "reviews" / f"{'0' * 20}.jsonl", (digest(row["file"], row["sha256"]), "relabel", "b"))
    assert [*decisions.decided(Workspace(tmp_path), synth.open(table))] == [row["id"]]
    assert synth.review(table, decisions=tmp_path / "reviews", out=tmp_path / "out")[1]["label"] == "b"


def test_a_decision_follows_a_file_that_is_renamed(photos, tmp_path):
    decisions = decide(tmp_path / "d.jsonl", (synth.open(photos)[0]["id"], "reject"))
    reviewed = synth.review(photos, decisions=decisions, out=tmp_path / "out")
    for old, new in (("cat", "cats"), ("cats", "kittens")):
        (photos / old).rename(photos / new)
        assert synth.info(synth.update(reviewed))["labels"] == {new: 9, "dog": 10}


def test_older_views_follow_a_corrected_box_and_go_with_a_moved_one(tmp_path):
    coco = write_scenes(tmp_path / "coco")
    views, stated = (
        synth.generate("flip", coco, out=tmp_path / "views"),
        json.loads((coco / "instances.json").read_text()),
    )
    stated["annotations"][0]["category_id"] = 1
    stated["annotations"][2]["bbox"][2] -= 5
    write(coco / "instances.json", stated)
    mixed = synth.mix(real=coco, synthetic=views, out=tmp_path / "mix")
    assert (
        sorted(labels(mixed, "box_labels").values()) == [[["green", "green"]]] * 2 + [[["red", "green"]]] * 5
    )


def test_where_sees_corrected_rows_and_no_decision_undoes_it(photos, tmp_path):
    views, cats = synth.generate("flip", photos, out=tmp_path / "views"), "label = 'cat'"
    (photos / "cat" / "0.png").rename(photos / "dog" / "0.png")
    mixed = synth.mix(real=photos, synthetic=views, where=cats, out=tmp_path / "mix")
    assert synth.info(mixed)["labels"] == {"cat": 18}
    decisions = decide(tmp_path / "d.jsonl", *((sample, "accept") for sample in ids(synth.open(photos))))
    assert len(synth.review(photos, decisions=decisions, where=cats, out=tmp_path / "reviewed")) == 9
    add_photo(photos, "dog", 99)
    assert synth.info(synth.update(mixed))["labels"] == {"cat": 18}
