import csv
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from lineages import decide
from measure.made_up import READY, points, tally, write_pictures, write_rows

import synth
from synth import SynthError
from synth.curate.selection import strategies
from synth.measure.held_out import as_held_out, model_labelled
from synth.ui import queues
from synth.ui.views.review import _desk

ROOT = Path(__file__).parents[2]


def mostly_blank(rows, every=20):
    return [
        row | {"truth": row["label"], "label": None if i % every else row["label"]}
        for i, row in enumerate(rows)
    ]


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    rows = mostly_blank(points("rows", {"007": 100, "Cat": 100, "dog": 200}, apart=4))
    rows += mostly_blank(points("held", {"007": 10, "Cat": 10}, apart=4, split="test"), every=2)
    return write_rows(tmp_path_factory.mktemp("pool") / "rows", rows)


def asked(dataset):
    return dataset.table.filter(dataset.table["query_rank"].is_valid()).sort_by("query_rank").to_pylist()


def read(sheet):
    return [*csv.DictReader(sheet.read_text("utf-8-sig").splitlines())]


@pytest.mark.parametrize("strategy", ["hybrid", "uncertainty", "committee", "change", "diversity", "random"])
def test_a_batch_is_unlabelled_training_rows_with_no_near_duplicates(tmp_path, strategy):
    rows = mostly_blank(points("rows", {"a": 60, "b": 60}))
    twins = [r | {"text": f"twin {r['text']}", "vector": [x + 0.01 for x in r["vector"]]} for r in rows]
    source = write_rows(tmp_path / "rows", [*rows, *twins, *points("held", {None: 9}, split="test")])
    batch = asked(synth.query(source, count=20, method=strategy, out=tmp_path / "out", **READY))
    assert [row["query_rank"] for row in batch] == [*range(1, 21)]
    assert len({row["group"] for row in batch}) == 20
    assert {(row["label"], row["split"], row["query_pool"]) for row in batch} == {
        (None, "train", source.fingerprint)
    }
    if strategy not in ("diversity", "random"):
        assert re.fullmatch(r"probe \w{12} of 12 labels on ready embeddings", batch[0]["query_model"])
    if strategy in ("uncertainty", "committee", "change"):
        from_boundary = [
            np.mean([abs(r["vector"][0] - r["vector"][1]) for r in each]) for each in (batch, rows)
        ]
        assert from_boundary[0] < 0.9 * from_boundary[1]


def test_hybrid_takes_the_row_that_leaves_the_least_variance_each_time():
    random = np.random.default_rng(0)
    vectors, doubt = random.normal(size=(45, 6)).astype(np.float32), random.random(45)
    sample, known = np.arange(40), np.arange(40, 45)
    worth = doubt[sample] + strategies.LEAST_WEIGHT

    def variance(chosen):
        rows = vectors[[*known, *chosen]]
        lessons = np.r_[np.maximum(doubt[known], strategies.LEAST_KNOWN_WEIGHT), worth[chosen]]
        covariance = np.linalg.inv((rows.T * lessons) @ rows + strategies.RIDGE * 6 * np.eye(6))
        return worth @ np.vecdot(vectors[sample] @ covariance, vectors[sample])

    expected = []
    for _ in range(12):
        expected.append(min({*sample} - {*expected}, key=lambda row: variance([*expected, row])))
    assert strategies._a_optimal(vectors, doubt, sample, known, 12) == expected


def test_answers_come_back_from_a_spreadsheet_and_the_next_round_asks_for_others(pool, tmp_path):
    first = synth.query(pool, count=30, out=tmp_path / "first", **READY)
    sheet, batch = first.path / "to-label" / "labels.csv", asked(first)
    lines = read(sheet)
    assert [line["id"] for line in lines] == [f"id-{row['id']}" for row in batch]
    typed = {"007": "7", "Cat": "cat ", "dog": "dog"}
    answers = [
        f"{line['id']};{line['text']};{typed[row['truth']]}" for line, row in zip(lines, batch, strict=True)
    ]
    answers[-2:] = [f"{lines[-2]['id']};;dgo", f"{lines[-1]['id']};;"]
    sheet.write_text("\r\n".join(["Round one;;", "ID;Text;Label", *answers]), "utf-8-sig")
    synth.query(pool, count=30, out=tmp_path / "first", **READY)

    answered = synth.review(first, decisions=sheet, out=tmp_path / "answered")
    assert [row["label"] for row in asked(answered)] == [*(row["truth"] for row in batch[:-2]), "dgo", None]
    assert {"Read as known labels: 7 as 007, cat as Cat.", "New labels: dgo."} <= {*answered.notes}
    assert len(queues.queue(answered, "query:")) == 1
    second = synth.query(answered, count=30, out=tmp_path / "second", **READY)
    assert not {row["id"] for row in asked(second)} & {row["id"] for row in batch[:-1]}
    assert second[batch[0]["id"]]["query_pool"] == pool.fingerprint != asked(second)[0]["query_pool"]


def test_the_labeller_gets_the_files_and_no_formulas(tmp_path):
    write_pictures(tmp_path / "photos", 3, side=8, colours=["red"])
    (tmp_path / "list.csv").write_text(
        "file,text\n" + "".join(f"photos/red/{i}.png,=1+{i}\n" for i in range(3))
    )
    out = synth.query(tmp_path / "list.csv", embeddings=[np.eye(3)], out=tmp_path / "out")
    lines = read(out.path / "to-label" / "labels.csv")
    assert sorted(line["text"] for line in lines) == ["'=1+0", "'=1+1", "'=1+2"]
    assert all((out.path / "to-label" / x["file"]).read_bytes() == out[x["id"][3:]].data for x in lines)
    assert "'hybrid' needs labelled rows" in " ".join(out.notes)


@pytest.mark.parametrize("method", ["probe", "propagation"])
def test_pseudo_labels_are_balanced_marked_and_never_held_out(pool, tmp_path, method):
    out = synth.pseudo_label(pool, method=method, out=tmp_path / "out", **READY)
    guessed = out.table.filter(out.table["pseudo_labelled_by"].is_valid()).to_pylist()
    counts = np.unique([row["label"] for row in guessed], return_counts=True)[1]
    assert counts.min() > 60 and counts.max() <= 95 and {row["split"] for row in guessed} == {"train"}
    assert np.mean([row["label"] == row["truth"] for row in guessed]) > 0.97
    assert min(row["label_confidence"] for row in guessed) >= 0.8
    assert synth.trace(out, guessed[0]["id"])["pseudo_labelled_by"].startswith(method)

    split = synth.split(out, test=0.5, out=tmp_path / "split")
    assert not any(by for name, by in tally(split, "split", "pseudo_labelled_by") if name == "test")
    assert not model_labelled(split.rows).any()
    assert split.table["label"].null_count == pool.table["label"].null_count
    assert f"Removed {len(guessed)} pseudo-labels" in split.record.summary[-1]


def test_a_split_drops_what_was_generated_from_earlier_pseudo_labels(tmp_path):
    rows = write_rows(tmp_path / "rows", mostly_blank(points("rows", {"a": 20, "b": 20}, apart=5), every=4))
    out = synth.pseudo_label(rows, drop_unlabelled=True, out=tmp_path / "out", **READY)
    views = synth.generate("edits", out, out=tmp_path / "views")
    assert model_labelled(views.rows).any()
    split = synth.split(synth.mix(real=out, synthetic=views, out=tmp_path / "mix"), out=tmp_path / "split")
    assert not model_labelled(split.rows).any()
    assert split.rows.subset(split.rows.is_null("label")).unique("origin") == ["real"]
    assert split.rows.equals("origin", "real").sum() == len(out)


def test_a_models_label_is_no_test_label_until_a_person_accepts_it(tmp_path):
    rows = write_rows(tmp_path / "rows", mostly_blank(points("rows", {"a": 40, "b": 40}, apart=5), every=10))
    out = synth.pseudo_label(rows, per_class=5, drop_unlabelled=True, out=tmp_path / "out", **READY)
    assert (len(out), len(as_held_out(out)), len(queues.queue(out, "guesses:"))) == (18, 8, 10)
    again = synth.pseudo_label(out, per_class=1, out=tmp_path / "again", **READY)
    assert again.table["label"].null_count == 8 and "of 8 labels" in again.record.notes[0]
    least_sure = out.all_rows["id"][queues.queue(out, "guesses:")[0]].as_py()
    decide(tmp_path / "d.jsonl", (least_sure, "accept"))
    assert len(as_held_out(synth.review(out, decisions=tmp_path / "d.jsonl", out=tmp_path / "seen"))) == 9


@pytest.mark.parametrize(
    ("stage", "options"),
    [
        ("label_errors", {}),
        ("pseudo_label", {"method": "probe"}),
        ("pseudo_label", {"method": "propagation"}),
        ("query", {"method": "committee"}),
    ],
)
def test_small_blocks_of_rows_and_classes_give_the_same_result(pool, tmp_path, monkeypatch, stage, options):
    whole = getattr(synth, stage)(pool, out=tmp_path / "whole", **READY, **options).table.to_pydict()
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    for name in ("pool.BLOCK_CELLS", "graph.BLOCK_CELLS", "graph.FEWEST_CLASSES_AT_ONCE"):
        monkeypatch.setattr(f"synth.curate.selection.{name}", 2)
    blocks = getattr(synth, stage)(pool, out=tmp_path / "blocks", **READY, **options).table.to_pydict()
    for name in whole.keys() - {"vector", "parents"}:
        assert blocks[name] == pytest.approx(whole[name], abs=1e-5)


def test_a_set_with_nothing_to_ask_or_to_learn_from_is_refused(tmp_path):
    labelled, blank = (write_rows(tmp_path / str(name), points("r", {name: 9})) for name in ("a", None))
    with pytest.raises(SynthError, match="no unlabelled training rows to ask about"):
        synth.query(labelled, out=tmp_path / "out", **READY)
    with pytest.raises(SynthError, match="two classes or more, and has none"):
        synth.pseudo_label(blank, out=tmp_path / "out", **READY)
    other = write_rows(tmp_path / "other", points("s", {None: 9}))
    both = synth.mix(real=[labelled, other], out=tmp_path / "both")
    assert len(asked(synth.query(both, count=3, out=tmp_path / "out", **READY))) == 3


def test_the_review_view_has_the_query_and_the_suggestions(pool, tmp_path):
    out = synth.query(pool, count=5, out=tmp_path / "query", **READY)
    assert next(iter(queues.queues(out).items())) == ("query:", "To label (5)")
    page = _desk(out, "query:", {}, [])
    assert f'data-id="{asked(out)[0]["id"]}"' in page and 'data-act="accept"' not in page

    rows = points("rows", {"<a>": 30, "b": 30}, apart=6)
    rows[3]["label"] = "b"
    out = synth.label_errors(write_rows(tmp_path / "rows", rows), out=tmp_path / "errors", **READY)
    assert next(iter(queues.queues(out))) == "suspects:" and queues.queue(out, "suspects:").tolist() == [3]
    assert 'data-label="&lt;a&gt;" data-key="s"' in _desk(out, "suspects:", {}, [])


def test_the_active_recipe_runs_round_by_round(pool, tmp_path):
    written = (ROOT / "configs" / "active.yaml").read_text()
    written = re.sub(
        r"(?m)^(  (?:# )?)([ -]) (stage: (query|pseudo-label))",
        r"\g<0>\n\1  embedder: column:vector",
        written,
    )
    recipe, source = tmp_path / "active.yaml", {"from": pool.path.with_suffix(".jsonl")}
    recipe.write_text(written)
    first = synth.run(recipe, out=tmp_path / "out", **source)
    assert len(read(next(first.path.glob("stages/round-1-*/to-label/labels.csv")))) == 100
    (tmp_path / "labels-1.csv").write_text(
        "id,label\n" + "".join(f"{r['id']},{r['truth']}\n" for r in asked(first))
    )
    recipe.write_text(written.replace("\n  # ", "\n  "))
    assert "of 120 labels" in synth.run(recipe, out=tmp_path / "out", **source).record.notes[0]


def test_the_fixmatch_example_trains(tmp_path, capsys):
    for seed, split in enumerate(("train", "test")):
        write_pictures(tmp_path / split, 8, side=16, seed=seed)
    example = runpy.run_path(str(ROOT / "examples" / "fixmatch.py"))
    flags = ["--labels", "6", "--size", "16", "--steps", "12", "--workers", "0"]
    example["main"](example["parser"].parse_args([str(tmp_path), *flags]))
    assert "step 12: test accuracy 100.0%" in capsys.readouterr().out


def test_a_settled_suspect_leaves_the_queue_and_a_users_own_difficulty_stays(tmp_path):
    rows = points("rows", {"a": 30, "b": 30}, apart=6, difficulty=7)
    rows[3]["label"] = "b"
    out = synth.label_errors(write_rows(tmp_path / "rows", rows), out=tmp_path / "errors", **READY)
    decide(tmp_path / "d.jsonl", (out[3]["id"], "relabel", out[3]["suggested_label"]))
    settled = synth.review(out, decisions=tmp_path / "d.jsonl", out=tmp_path / "settled")
    assert "suspects:" not in queues.queues(settled)
    assert tally(settled, "label", "difficulty") == {("a", 7): 30, ("b", 7): 30}
