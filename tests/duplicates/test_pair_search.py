import numpy as np
import pytest
import torch

from synth.models.vectors import unit
from synth.search.clusters import kmeans
from synth.search.pair_search import PairSearch


@pytest.fixture(scope="module")
def vectors():
    """Loose clusters, with pairs on both sides of a cosine of 0.9, and a row of zeros."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(20, 48))[random.integers(20, size=1500)] + random.normal(size=(1500, 48))
    copies = rows[:700] + random.normal(size=(700, 48)) * random.uniform(0.1, 0.9, (700, 1))
    return random.permutation(np.r_[rows, copies, np.zeros((1, 48))])


def true_pairs(vectors):
    return {*zip(*np.nonzero(np.tril(unit(vectors) @ unit(vectors).T, -1) >= 0.9), strict=True)}


def as_set(found):
    return {*zip(found.pairs.later, found.pairs.earlier, strict=True)}


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float16, torch.float32])
def test_exact_search_misses_nothing_in_any_precision(vectors, monkeypatch, dtype):
    monkeypatch.setattr("synth.search.pairs.coarse_dtype", lambda device: dtype)
    found = PairSearch(0.9)(vectors)
    assert (as_set(found), found.clusterings) == (true_pairs(vectors), 0)


@pytest.mark.parametrize("clusterings", [0, 4])
def test_one_set_against_another(vectors, clusterings):
    found = as_set(PairSearch(0.9, clusterings=clusterings, clusters=8)(vectors, 600, 600))
    across = {(later, earlier) for later, earlier in true_pairs(vectors) if earlier < 600 <= later}
    assert found <= across
    assert len(found) > 0.98 * len(across)


def test_more_clusterings_find_more_and_the_sample_tells(vectors):
    truth, recalls = true_pairs(vectors), []
    for clusterings in (1, 5):
        found = PairSearch(0.9, clusterings=clusterings, clusters=64)(vectors)
        assert as_set(found) <= truth
        recalls.append(len(found.pairs) / len(truth))
        assert np.divide(*found.recall()) == pytest.approx(recalls[-1], abs=0.04)
    assert recalls[0] < 0.97 < 0.99 < recalls[1]


def test_the_default_clusters_a_large_set_until_it_has_its_recall(monkeypatch):
    monkeypatch.setattr("synth.search.pair_search.EXACT_PAIRS", {"cpu": 0})
    random = np.random.default_rng(0)
    rows = random.normal(size=(10_000, 48))
    found = PairSearch(0.9, clusters=64)(np.r_[rows, rows + random.normal(size=rows.shape) / 8])
    assert found.clusterings >= 3
    assert (found.pairs.later - found.pairs.earlier == 10_000).sum() > 9900


def test_kmeans_finds_separate_clusters():
    random = np.random.default_rng(0)
    classes = random.integers(6, size=300)
    centres, clusters, distances = kmeans(100 + 9 * np.eye(6)[classes] + random.normal(size=(300, 6)), 6)
    assert len({*zip(classes, clusters, strict=True)}) == len(set(clusters)) == len(centres) == 6
    assert distances.mean() < 2.6
