import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from synth.search.neighbours import nearest
from synth.training.probe import Probe, out_of_fold
from synth.training.spectrograms import around_loudest
from synth.training.supervised import _draw


@given(st.integers(1, 300), st.integers(6, 50), st.integers(1, 4), st.sampled_from([0, 1000]))
def test_neighbours_are_exact_even_far_from_the_origin(queries, keys, k, offset):
    random = np.random.default_rng(queries)
    ours, theirs = (random.normal(offset, 1, (rows, 5)).astype(np.float32) for rows in (queries, keys))
    apart = np.arange(queries) % 3, np.arange(keys) % 3
    exact = np.where(apart[0][:, None] == apart[1], np.inf, cdist(ours, theirs))
    distances, positions = nearest(ours, theirs, k, apart=apart)
    assert distances == pytest.approx(np.sort(exact)[:, :k], abs=1e-3)
    assert np.take_along_axis(exact, positions, 1) == pytest.approx(distances, abs=1e-3)


@pytest.mark.parametrize("present", [[0, 1, 3], [1, 3], [2]])
def test_a_probe_learns_the_classes_that_it_is_shown_at_any_scale(present):
    classes = np.tile(present, 40)
    vectors = (np.random.default_rng(0).normal(size=(len(classes), 4)) + 8 * np.eye(4)[classes]) * 1e-3 + 5
    probabilities = Probe.fit(vectors, classes, 4).probabilities(vectors)
    assert (probabilities.argmax(1) == classes).all()
    assert probabilities[:, present].sum(1) == pytest.approx(1)


def test_a_probe_fitted_in_blocks_is_the_same_probe(monkeypatch):
    random, classes = np.random.default_rng(0), np.arange(300) % 6
    vectors, weights = random.normal(size=(6, 8))[classes] + random.normal(size=(300, 8)), random.random(300)
    whole = Probe.fit(vectors, classes, 7, weights).probabilities(vectors)
    monkeypatch.setattr("synth.training.probe.MOST_LOGITS", 100)
    monkeypatch.setattr("synth.training.probe.BLOCK_LOGITS", 200)
    assert Probe.fit(vectors, classes, 7, weights).probabilities(vectors) == pytest.approx(whole, abs=0.02)


def test_a_probe_learns_classes_that_each_have_a_tiny_share_of_the_rows():
    vectors = np.random.default_rng(0).choice(np.float32([-1, 1]), (1500, 32)).repeat(2, 0)
    classes = np.arange(1500).repeat(2)
    assert (Probe.fit(vectors, classes, 1500).logits(vectors).argmax(1) == classes).all()


def test_out_of_fold_predictions_cannot_memorise():
    random = np.random.default_rng(0)
    vectors, classes = random.normal(size=(200, 400)), random.integers(2, size=200)
    assert (Probe.fit(vectors, classes, 2).logits(vectors).argmax(1) == classes).mean() > 0.95
    assert (out_of_fold(vectors, classes, np.arange(200) % 4).argmax(1) == classes).mean() < 0.62


@given(st.integers(0, 4700))
def test_a_long_clip_is_cut_around_its_sound(start):
    wave = np.zeros(5000, np.float32)
    wave[start : start + 300] = 1
    cut = around_loudest(wave, 1000)
    assert (len(cut), cut.sum()) == (1000, 300)


def test_rows_are_drawn_in_proportion_to_their_weights():
    drawn = _draw(np.array([5, 6, 7]), np.array([1.0, 1, 4]), 3000, np.random.default_rng(0))
    assert np.bincount(drawn)[5:] == pytest.approx([500, 500, 2000], rel=0.1)
