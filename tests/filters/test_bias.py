import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from measure.made_up import READY, blobs, points, write_rows
from pictures import write, write_photos
from sklearn.feature_extraction.text import CountVectorizer

import synth
from synth import SynthError
from synth.measure.weights import capped
from synth.measure.words import Words


def without(dataset, ids, folder):
    decisions = write(folder.with_suffix(".csv"), "id,decision\n" + "".join(f"{i},reject\n" for i in ids))
    return synth.review(dataset, decisions=decisions, out=folder)


def mean_weights(dataset):
    means = dataset.table.group_by("label").aggregate([("weight", "mean")]).to_pylist()
    return {row["label"]: row["weight_mean"] for row in means}


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """Half of the cats and three quarters of the dogs are removed."""
    folder = tmp_path_factory.mktemp("pets")
    rows = points("pets", {"cat": 600, "dog": 600}, apart=12) + points("t", {"dog": 5}, split="test")
    before = write_rows(folder / "before", rows)
    ids = before.table["id"].to_pylist()
    return before, without(before, ids[:300] + ids[600:1050], folder / "after")


def test_dogs_weigh_twice_what_cats_do(pets, tmp_path):
    before, after = pets
    weighted = synth.reweight(after, out=tmp_path / "weighted", **READY)
    rows = weighted.table.to_pylist()
    assert {row["weight"] for row in rows if row["split"] == "test"} == {1}
    assert sum(row["weight"] for row in rows) == pytest.approx(len(after))
    means = mean_weights(weighted)
    assert means["dog"] / means["cat"] == pytest.approx(2, abs=0.1)
    dogs = synth.audit(before, weighted)["labels"]["dog"]
    assert [dogs[key] for key in ("before", "after", "weighted")] == pytest.approx(
        [1 / 2, 1 / 3, 1 / 2], abs=0.01
    )
    assert weighted.record.reports["reweight"]["data"]["effective_size"] == pytest.approx(400, abs=10)

    again = synth.reweight(weighted, out=tmp_path / "again", **READY)
    assert mean_weights(again) == pytest.approx(means, abs=0.03)


def test_the_cap_holds(pets, tmp_path):
    weighted = synth.reweight(pets[1], cap=1.2, by="label", out=tmp_path / "weighted")
    assert max(weighted.table["weight"].to_pylist()) == 1.2
    assert weighted.record.reports["reweight"]["data"]["capped"] == 150


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0.1, 5)), min_size=1, max_size=20), st.floats(1, 20))
def test_capping_keeps_the_total(pairs, cap):
    factors, weights = np.array(pairs).T
    found = capped(factors, weights, cap)
    assert found.max() <= cap
    assert found @ weights == pytest.approx(weights.sum())


@pytest.fixture
def captions(tmp_path):
    """Two plain files. The filter took a quarter of the women, and all that speak of guns."""
    random = np.random.default_rng(0)
    who, what = (
        random.choice(["Woman", "man", "old man", "dog"], 4000),
        random.choice(["gun", "hat", "bag"], 4000),
    )
    lines = np.array([f"A {a}, with a {b}." for a, b in zip(who, what, strict=True)])
    kept = (what != "gun") & ((who != "Woman") | (random.random(4000) > 0.25))
    return [
        write(tmp_path / name, "caption\n" + "\n".join(part))
        for name, part in (("a.tsv", lines), ("b.tsv", lines[kept]))
    ]


def test_words_are_restored_unless_they_were_wiped_out(captions, tmp_path, cli):
    weighted = synth.reweight(captions[1], before=captions[0], out=tmp_path / "weighted")
    status, out, _ = cli(
        "audit", captions[0], weighted.path, "--keywords", "woman,man", "old man", "zebra", "--json"
    )
    found = json.loads(out)
    assert status == 0
    assert found["keywords"]["woman"]["change"] < -0.15
    assert all(abs(found["keywords"][word]["weighted_change"]) < 0.01 for word in ("woman", "man", "old man"))
    assert found["keywords"]["zebra"]["change"] is None
    assert next(iter(found["words_weighted"])) == "gun"
    assert found["words"]["gun"]["weighted_change"] == -1
    assert found["effective_size"] > 0.95 * len(weighted)


def test_a_table_is_audited_as_its_dataset_would_be(tmp_path):
    lines = [
        "Title",
        "Caption;Class;Weight;Split",
        'a "man";007;0,5;Train',
        "",
        " ;x;;",
        "Cafe\u0301 man;NA;;",
        "man;x;;test",
        '"a;b"',
    ]
    table = write(tmp_path / "a.csv", "\ufeff" + "\r\n".join(lines))
    other = tmp_path / "b.parquet"
    pq.write_table(pa.table({"text": ["café", "man"], "label": [7, None], "weight": [2, 1]}), other)
    quick, slow = (synth.audit(read(table), read(other), keywords="café,man") for read in (str, synth.open))
    assert quick.data == slow.data
    assert [*quick["labels"]] == ["007", "NA", "7"]
    assert quick["keywords"]["café"]["count_before"] == 1


@given(st.lists(st.text("abÉé1 ,'\t\n", max_size=12), max_size=6))
def test_words_agree_with_scikit_learn(texts):
    words, analyse = (
        Words.of(pa.array(texts, pa.string())),
        CountVectorizer(token_pattern=r"\w+").build_analyzer(),
    )
    assert words.vocabulary.take(words.numbers).to_pylist() == [
        word for text in texts for word in analyse(text)
    ]
    assert words.presence().sum(1).tolist() == [len({*analyse(text)}) for text in texts]


def test_an_audit_is_the_same_in_batches(tmp_path, monkeypatch):
    texts = ["a red car", "a man", "!", "the old man's red hat", "ice-cream for a woman", "red car, red car"]
    rows = [
        {"text": f"{text} {i}" * (i % 7 > 0) or "?", "weight": 1 + i % 3} for i, text in enumerate(texts * 9)
    ]
    sides = write_rows(tmp_path / "before", rows), write_rows(tmp_path / "after", rows[::2])
    whole = synth.audit(*sides, keywords=["red car", "man", "ice-cream"]).data
    monkeypatch.setattr("synth.data.rows.BATCH_ROWS", 1)
    assert synth.audit(*sides, keywords=["red car", "man", "ice-cream"]).data == whole
    assert whole["keywords"]["red car"]["count_before"] > 0


def test_mistakes_are_named(tmp_path):
    with pytest.raises(SynthError, match="`before`"):
        synth.reweight(blobs(tmp_path / "rows", {"a": 3}), out=tmp_path / "out")
    photos = write_photos(tmp_path / "photos", each=1)
    with pytest.raises(SynthError, match="has no text to audit"):
        synth.audit(photos, photos, keywords="cat")


def test_weights_reach_children_mixes_exports_and_the_loader(tmp_path):
    before = synth.open(write_photos(tmp_path / "photos", classes=("cat", "dog")))
    after = without(before, before.table["id"].to_pylist()[5:], tmp_path / "after")
    options = {"stage": "reweight", "by": "label", "penalty": 1e-6, "from": str(after.path)}
    weighted = synth.run(write(tmp_path / "r.yaml", {"stages": [options]}), out=tmp_path / "weighted")
    expected = pytest.approx({"cat": 0.625, "dog": 2.5}, abs=0.01)
    children = synth.generate("flip", weighted, views=1, out=tmp_path / "children")
    mixed = synth.mix(real=weighted, synthetic=children, fraction=0.5, out=tmp_path / "mix")
    assert [mean_weights(children), mean_weights(mixed)] == [expected] * 2
    assert "By weight, the share is 50.0%, and the rows count as 6." in mixed.notes
    for layout in ("folder", "parquet", "webdataset"):
        synth.export(mixed, format=layout, out=tmp_path / layout)
        assert mean_weights(synth.open(tmp_path / layout)) == expected
    (batch,) = synth.loader(mixed, 10, num_workers=0)
    labels = [("cat", "dog")[i] for i in batch["label"]]
    assert dict(zip(labels, batch["weight"].tolist(), strict=True)) == expected


def test_the_ready_recipes_follow_each_other(captions, tmp_path):
    write(captions[0], captions[0].read_text() + "\nhat hat hat hat hat")
    kept = synth.run("filter", source=captions[0], out=tmp_path / "kept")
    weighted = synth.run("reweight", source=kept.path, out=tmp_path / "weighted")
    assert [weighted.record.reports["reweight"]["data"][key] for key in ("rows_before", "rows")] == [
        4001,
        4000,
    ]
