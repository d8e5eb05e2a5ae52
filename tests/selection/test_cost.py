import json
from pathlib import Path

import numpy as np
import pytest
from measure.made_up import points, write_pictures, write_rows

import synth
from synth import SynthError
from synth.curate.cost.constraint import binding_constraint
from synth.curate.cost.curves import area, rows_to_reach


def test_the_return_on_active_learning(cli):
    plans = ["--baseline", "{labels: 5000}", "--plan", "{labels: 2000, rounds: 10}"]
    arguments = ["cost", *plans, "--label-price", 10, "--round-price", 50]
    money = json.loads(cli(*arguments, "--json")[1])["money"]
    assert (money["baseline"]["total"], money["plan"]["total"]) == (50_000, 20_500)
    assert "saves 29,500.00, a return of 143.9%" in cli(*arguments)[1]


@pytest.mark.parametrize(("echo", "busy", "binds"), [(1, 0.375, True), (2, 0.75, True), (3, 1, False)])
def test_how_busy_a_loader_keeps_a_step(echo, busy, binds):
    report = synth.cost(loader_rate=300, step_rate=800, echo=echo)
    assert report["pipeline"]["busy"] == busy
    assert binds == ("bottleneck is input pipeline" in report.notes[-1] and "echo=3" in report.notes[-1])


@pytest.mark.parametrize(("hours", "runs"), [(7, 9), (5, 5), (10, None), (12, None)])
def test_the_runs_that_repay_a_one_off_cost(hours, runs):
    plan = {"hours": hours, "one_off": 30, "one_off_hours": 10}
    assert synth.cost(baseline={"hours": 10}, plan=plan, compute_price=2)["money"]["break_even_runs"] == runs


def test_a_total_has_every_item():
    usage = {"samples": 100, "labels": 10, "gigabytes": 5, "hours": 2}
    prices = {"collect_price": 0.5, "label_price": 3, "storage_price": 0.1, "compute_price": 4}
    bill = synth.cost(baseline=usage, plan={}, months=6, runs=3, **prices)["money"]["baseline"]
    assert [*bill.values()] == pytest.approx([50, 30, 3, 0, 24, 107])


def test_figures_of_a_curve():
    rows, accuracies = [10, 100, 1000], [0.5, 0.7, 0.9]
    assert area(rows, accuracies) == pytest.approx((0.6 * 90 + 0.8 * 900) / 990)
    assert [rows_to_reach(t, rows, accuracies) for t in (0.4, 0.8, 0.95)] == [
        10,
        pytest.approx(10**2.5),
        None,
    ]


@pytest.mark.parametrize(
    ("gain", "unlabelled", "name"), [(0.05, 900, "labels"), (0.05, 0, "scarce data"), (0.002, 900, "compute")]
)
def test_what_binds(gain, unlabelled, name):
    assert binding_constraint(None, {"value": gain, "low": gain, "high": gain}, unlabelled)["name"] == name


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Give a dataset"),
        ({"step_rate": 1}, "go together"),
        ({"plan": {"labels": 1}, "baseline": {}}, "need a price"),
        ({"plan": {"lables": 1}}, "Did you mean 'labels'"),
    ],
)
def test_a_question_that_cannot_be_answered(options, words):
    with pytest.raises(SynthError, match=words):
        synth.cost(**options)


def test_the_coreset_recipe_measures_its_selection(tmp_path):
    source = write_rows(tmp_path / "rows", points("rows", {"a": 100, "b": 100}, apart=4))
    written = (Path(__file__).parents[2] / "configs" / "coreset.yaml").read_text()
    ready = "\n    embedder: column:vector"
    priced = "\n    steps: 400\n    seeds: 1\n    fractions: 0.1"
    priced += "\n    baseline: {hours: 100}\n    compute_price: 1\n    label_price: 2"
    written = written.replace("keep: 0.5", "keep: 0.25" + ready).replace(
        "from: select", f"from: select{ready}{priced}"
    )
    (tmp_path / "coreset.yaml").write_text(written)
    out = synth.run(
        tmp_path / "coreset.yaml", out=tmp_path / "out", **{"from": source.path.with_suffix(".jsonl")}
    )
    found = synth.info(out)["reports"]["cost"]
    curve, times, money = found["curves"]["selected"]["points"], found["inequality"], found["money"]
    assert [point["rows"] for point in curve] == [16, 40, 160] and found["kept"]["rows"] == 40
    assert curve[-1]["flops"] == 2 * curve[1]["flops"] == 400 * 2 * (2 * 64 * 8 * 2)
    assert curve[1]["gain_per_sample"] == pytest.approx((curve[1]["accuracy"]["value"] - 0.5) / 40)
    assert curve[1]["accuracy"]["value"] > 0.9 and found["constraint"]["name"] == "compute"
    assert times["holds"] == (times["selection_seconds"] + times["subset_seconds"] < times["all_seconds"])
    assert money["plan"]["labelling"] == money["baseline"]["labelling"] == 320
    assert money["plan"]["training"] == pytest.approx(100 * times["subset_seconds"] / times["all_seconds"])


def test_a_network_from_scratch_is_timed_against_the_loader(tmp_path):
    train, test = (write_pictures(tmp_path / name, 6, side=8, seed=len(name)) for name in ("train", "test"))
    vectors = [np.random.default_rng(0).normal(size=(12, 4))] * 2
    options = {"model": "scratch", "steps": 2, "seeds": 1, "fractions": [0.5], "out": tmp_path / "report"}
    report = synth.cost(train, test=test, embeddings=vectors, **options)
    assert report["model"]["name"] == "a small CNN" and 0 < report["pipeline"]["busy"] <= 1
    assert "Learning curves" in (tmp_path / "report" / "report.html").read_text()
