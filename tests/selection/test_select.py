import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from measure.made_up import READY, points, tally, write_rows

import synth
from synth import SynthError
from synth.curate.selection import coresets, ranking
from synth.curate.selection.select import Select
from synth.engine import processes

METHODS = ["herding", "k-center", "prototypes", "el2n", "grand", "forgetting", "random"]


def ids(rows):
    return set(rows["id"].to_pylist())


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """One label in ten is wrong, a class and a site are rare, and some rows are held out."""
    rows = points("rows", {"a": 200, "b": 200, "rare": 12}, apart=5)
    for number, row in enumerate(rows):
        row |= {"wrong": number < 400 and number % 10 == 0, "site": "far" if 100 < number < 110 else "near"}
        row["label"] = {"a": "b", "b": "a"}[row["label"]] if row["wrong"] else row["label"]
    rows += points("held", {"a": 20, "b": 20}, apart=5, split="test", wrong=False, site="near")
    return write_rows(tmp_path_factory.mktemp("noisy") / "rows", rows)


@pytest.mark.parametrize("method", METHODS)
def test_floors_come_first_and_wrong_labels_last(noisy, tmp_path, method):
    out = synth.select(noisy, method=method, keep=0.15, floor=8, by="site", out=tmp_path / "out", **READY)
    counts = tally(out, "split", "label")
    assert tally(out, "split") == {"train": 62, "test": 40} and len(out.rejected) == 350
    assert counts["train", "rare"] == 8 and tally(out, "site")["far"] >= 8
    assert method == "random" or tally(out, "wrong").get(True, 0) <= 2
    slices = synth.info(out)["reports"]["select"]["slices"]
    assert {"column": "label", "value": "rare", "rows": 12, "kept": 8} in slices


def test_without_the_screen_hard_scores_fall_for_wrong_labels(noisy, tmp_path):
    out = synth.select(noisy, method="el2n", keep=0.15, screen=False, out=tmp_path / "out", **READY)
    assert tally(out, "wrong")[True] >= 35


def test_a_larger_share_adds_rows_and_scores_nothing_again(noisy, tmp_path, monkeypatch, cli):
    small = synth.select(noisy, keep=0.1, out=tmp_path / "small", **READY)
    monkeypatch.setattr(ranking, "_sort_keys", None)
    monkeypatch.setattr("synth.curate.selection.confident_learning._scored", None)
    status, said, _ = cli(
        "select", noisy.path, "--embedder", "column:vector", "--out", tmp_path / "half", "--json"
    )
    half, found = synth.open(tmp_path / "half"), json.loads(said)["reports"]["select"]
    assert status == 0 and ids(small.table) < ids(half.table) and synth.verify(half).ok
    assert found["kept"] == 206 and found["suspects_kept"] == 0 and 30 <= found["suspects"] <= 42
    assert set(half.rejected["rejected"].to_pylist()) == {"suspect label", "not selected"}


def test_k_center_spreads_and_herding_keeps_each_mode_in_proportion():
    line = np.float32([[0], [1], [2], [3], [4], [20]])
    assert coresets.k_center(line)[:3].tolist() == [4, 5, 0]
    modes = np.repeat(np.float32([[0, 0], [9, 0], [0, 9]]), [60, 30, 10], axis=0)
    chosen = coresets.herding(modes + np.random.default_rng(0).normal(0, 0.1, modes.shape).astype("f"))[:10]
    assert np.histogram(chosen, [0, 60, 90, 100])[0].tolist() == [6, 3, 1]
    cells = coresets.cells(modes, np.arange(100), most=30)
    assert sorted(np.concatenate(cells)) == [*range(100)] and max(map(len, cells)) == 25


def test_unlabelled_rows_are_selected_by_their_geometry(tmp_path):
    rows = write_rows(tmp_path / "rows", [row | {"label": None} for row in points("r", {"a": 30, "b": 30})])
    for method in ("herding", "prototypes"):
        assert len(synth.select(rows, method=method, out=tmp_path / method, **READY)) == 30
    with pytest.raises(SynthError, match="'el2n' needs a label on every row"):
        synth.select(rows, method="el2n", out=tmp_path / "el2n", **READY)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"floor": 50, "keep": 0.1}, "A floor of 50 takes 112 rows"), ({"by": "sites"}, "Did you mean 'site'")],
)
def test_what_cannot_be_done_is_named(noisy, tmp_path, options, words):
    with pytest.raises(SynthError, match=words):
        synth.select(noisy, out=tmp_path / "out", **READY, **options)


@pytest.mark.parametrize("method", ["herding", "forgetting"])
def test_three_processes_choose_as_one_does(noisy, tmp_path, monkeypatch, method):
    """Threads stand in for processes, and meet where processes would."""
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    stage = Select.build({"from": noisy, "method": method, "keep": 0.2, "workers": 1} | READY)
    alone, own, meeting, board = (
        stage.select().rows.load(),
        threading.local(),
        threading.Barrier(3, timeout=60),
        {},
    )
    shutil.rmtree(tmp_path / "cache")

    class Three(processes.Processes):
        count, rank = 3, property(lambda _: own.rank)

        def on_each(self, work):
            board[own.rank] = work()
            meeting.wait()
            results = [board[rank] for rank in range(3)]
            meeting.wait()
            return results

    def launch(rank):
        own.rank = rank
        return stage.select().rows.load()

    for module in (
        "curate.selection.select",
        "curate.selection.pool",
        "engine.executor",
    ):
        monkeypatch.setattr(f"synth.{module}.current", Three)
    with ThreadPoolExecutor(3) as pool:
        assert all(rows.equals(alone) for rows in pool.map(launch, range(3)))


def test_label_errors_flags_suggests_and_drops_nothing(noisy, tmp_path):
    out = synth.label_errors(noisy, out=tmp_path / "out", **READY)
    rows = sorted(out.table.to_pylist(), key=lambda row: -row["label_error_score"])
    assert out.table.select(["id", "label"]).equals(noisy.table.select(["id", "label"]))
    assert all(row["wrong"] and row["suggested_label"] == row["text"].split()[1] for row in rows[:38])
    flagged = [row["wrong"] for row in rows if row["label_suspect"]]
    assert all(flagged) and len(flagged) >= 30
    assert not any(row["label_suspect"] for row in rows if row["label"] == "rare")
    assert "Most suspect" in (out.path / "report.html").read_text()


def test_copies_do_not_vouch_for_each_other_and_held_out_labels_have_no_say(tmp_path):
    rows = points("rows", {"a": 40, "b": 40, "tiny": 2}, apart=5)
    copies = [rows[0] | {"text": f"copy {i}", "label": "b", "group": "copies"} for i in range(4)]
    stray = rows[1] | {"text": "stray", "group": "stray", "label": None, "vector": [0, 0, 0, -9, 0, 0, 0, 9]}
    found = []
    for held in ("a", "b"):
        test = [row | {"label": held} for row in points("held", {"a": 9}, apart=5, split="test")]
        (tmp_path / held).mkdir()
        source = write_rows(tmp_path / held / "rows", [*rows, *copies, stray, *test])
        found.append(synth.label_errors(source, out=tmp_path / f"{held}-out", **READY))
    right, wrong = (out.table["label_error_score"].to_numpy() for out in found)
    assert np.allclose(right[:87], wrong[:87], equal_nan=True) and right[87:].max() < 0.5 < wrong[87:].min()
    assert right[82:86].min() > 0.8 and np.isnan(right[[80, 81, 86]]).all()
    assert found[0].table["outlier_score"].to_numpy().argmax() == 86
    assert "Too few training rows to judge the labels of: tiny." in found[0].notes
