import numpy as np
import pytest
from measure.made_up import READY, blobs, points, tally, write_rows
from prdc import compute_prdc

import synth
from synth import SynthError


@pytest.fixture
def real(tmp_path):
    """One row of class a in six lies in a mode of its own."""
    rows = points("main", {"a": 50, "b": 50}) + points("rare", {"a": 10}, shift=6, apart=0)
    return write_rows(tmp_path / "real", rows)


@pytest.fixture
def made(tmp_path):
    rows = points("good", {"a": 100, "b": 100, "new": 8}, "synthetic", kind="good")
    rows += points("junk", {"a": 40, "b": 40}, "synthetic", shift=-5, kind="junk")
    return write_rows(
        tmp_path / "made", rows + points("edge", {"a": 4}, "synthetic", shift=6.5, apart=0, kind="rare")
    )


def coverage(real, made, label):
    sides = ([row["vector"] for row in d.table.to_pylist() if row["label"] == label] for d in (real, made))
    return compute_prdc(*map(np.array, sides), nearest_k=5)["coverage"]


def test_junk_goes_and_each_class_keeps_its_share(real, made, tmp_path):
    kept = synth.realism(made, real=real, out=tmp_path / "kept", **READY)
    assert tally(kept, "label") == {"a": 72, "b": 70, "new": 8}
    assert "junk" not in tally(kept, "kind")
    assert (
        "These classes have too few real rows to compare with, so all their rows were kept: new."
        in kept.record.notes
    )
    assert kept.table["realism"].null_count == 8


def test_coverage_survives_the_hardest_cut(real, made, tmp_path):
    kept = synth.realism(made, real=real, keep=0.02, out=tmp_path / "kept", **READY)
    assert len(kept) < 60
    assert "rare" in tally(kept, "kind")
    assert [coverage(real, kept, label) for label in "ab"] == [coverage(real, made, label) for label in "ab"]
    assert any("more than asked for" in note for note in kept.record.notes)


def test_weights_favour_real_looking_rows_and_leave_real_ones_alone(real, made, tmp_path):
    mixed = synth.mix(real=real, synthetic=made, out=tmp_path / "mix")
    rows = synth.realism(
        mixed, real=mixed, reweight=True, out=tmp_path / "weighted", **READY
    ).table.to_pylist()
    weights = {
        kind: [row["weight"] for row in rows if row["kind"] == kind] for kind in ("good", "junk", None)
    }
    assert sum(row["weight"] for row in rows) == pytest.approx(len(mixed))
    assert max(weights["junk"]) < 0.7 < 1.1 < np.mean(weights["good"])
    assert set(weights[None]) == {1}


def test_held_out_rows_are_never_the_standard(made, tmp_path):
    with pytest.raises(SynthError, match="no real training rows"):
        synth.realism(
            made, real=blobs(tmp_path / "t", {"a": 9}, split="test"), out=tmp_path / "kept", **READY
        )
