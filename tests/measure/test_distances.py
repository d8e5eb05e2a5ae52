"""The metrics against independent implementations, on the same features."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from prdc import compute_prdc
from scipy.stats import entropy
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from torchmetrics.image.fid import _compute_fid
from torchmetrics.image.kid import poly_mmd

from synth.measure.distances import Embeddings, Space, auc, frechet, pairwise, vendi
from synth.measure.halves import draw_halves
from synth.measure.media_statistics import binned, kl_and_psi
from synth.search import neighbours


@pytest.fixture(params=[(400, 32, 0), (60, 128, 0), (300, 16, 3)], ids=["tall", "singular", "off-centre"])
def sides(request, monkeypatch):
    monkeypatch.setitem(neighbours.CELLS, "cpu", 1)
    rows, width, offset = request.param
    random = np.random.default_rng(rows)
    real, other = random.normal(offset, 1, (rows, width)), random.normal(offset + 0.1, 1.05, (rows, width))
    return [Embeddings(side.astype(np.float32), Space.of(real)) for side in (real, other)]


def test_kid_and_frechet_agree_with_torchmetrics(sides):
    real, other = (torch.tensor(side.vectors).double() for side in sides)
    assert pairwise(*sides)["kid"] == pytest.approx(float(poly_mmd(real, other)), rel=1e-4, abs=1e-6)
    expected = _compute_fid(real.mean(0), real.T.cov(), other.mean(0), other.T.cov())
    assert frechet(*sides) == pytest.approx(float(expected), abs=1e-4)


def test_neighbourhood_metrics_agree_with_prdc(sides):
    ours, expected = pairwise(*sides), compute_prdc(*(side.vectors for side in sides), nearest_k=5)
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_mmd_and_vendi_agree_with_their_definitions(sides):
    x, y = (side.vectors.astype(float) for side in sides)
    xx, yy, xy = (rbf_kernel(a, b, 1 / sides[0].space.bandwidth) for a, b in ((x, x), (y, y), (x, y)))
    distinct = ~np.eye(len(x), dtype=bool)
    assert pairwise(*sides)["mmd"] == pytest.approx(
        xx[distinct].mean() + yy[distinct].mean() - 2 * xy.mean(), abs=1e-6
    )
    shares = np.linalg.eigvalsh(cosine_similarity(y) / len(y)).clip(0)
    assert vendi(sides[1]) == pytest.approx(np.exp(entropy(shares)), rel=1e-4)


def test_auc_is_chance_for_one_distribution_and_theory_for_a_shift():
    real, same, moved = np.random.default_rng(0).normal(size=(3, 2000, 4))
    assert auc(real, same) == pytest.approx(0.5, abs=0.03)
    assert auc(real, moved + 0.5) == pytest.approx(0.760, abs=0.03)  # Φ(1 / √2)


def test_kl_and_psi():
    ours, theirs = np.array([30.5, 10.5]) / 41, np.array([10.5, 30.5]) / 41
    kl, psi = kl_and_psi(np.repeat([0, 5], [30, 10]), np.repeat([0, 5], [10, 30]))
    assert (kl, psi) == pytest.approx((entropy(ours, theirs), entropy(ours, theirs) + entropy(theirs, ours)))
    for longer_or_shorter in (0.5, 2):
        assert kl_and_psi(*binned(np.ones(50), np.full(50, longer_or_shorter)))[0] > 3


@given(st.integers(2, 20), st.integers(1, 4), st.integers(1, 3), st.integers(0, 99))
def test_no_group_meets_itself_or_its_children(pairs, size, views, seed):
    real = np.tile(np.arange(2 * pairs), size)
    other = np.tile(real, views)
    halves = draw_halves(real, other, np.random.default_rng(seed))
    assert len(halves.reference) == len(halves.floor) == len(halves.other) == pairs * size
    assert not {*real[halves.reference]} & {*real[halves.floor], *other[halves.other]}
