"""All pairs of close vectors: by comparing every pair, or only within the clusters of several k-means."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array
from synth.devices import for_device
from synth.engine.executor import distributed_map
from synth.engine.processes import current
from synth.models.vectors import unit
from synth.search.clusters import refined
from synth.search.neighbours import row_argmax
from synth.search.pairs import STEP, Comparer, Pairs

RECALL, LAST_GAIN = 0.99, 0.005
"""Clusterings are added until the sample shows this recall, and the last adds no more than this share."""
FEWEST_CLUSTERINGS, USUAL_CLUSTERINGS = 3, 5
ROWS_PER_CENTRE, ROUNDS = 24, 3
SAMPLE_SHARE, SAMPLE_ROWS = 0.02, (1024, 4096)
EXACT_PAIRS = {"cpu": 3e8, "cuda": 2e12}
"""Up to about here, comparing every pair is quicker than clustering."""
JOB_ROWS = {"cpu": 4096, "cuda": 65_536}


@dataclass(frozen=True)
class SearchResult:
    pairs: Pairs
    clusterings: int
    """None were used if every pair was compared."""
    sample: Pairs
    """The true pairs of some rows, by exact search."""

    def recall(self, threshold: float = 0) -> tuple[int, int]:
        """Of the sample's pairs at this threshold, how many the search found, and how many there are."""
        true, found = (p.at_least(threshold).later for p in (self.sample, self.pairs))
        rows, counts = np.unique(true, return_counts=True)
        # In a crowd each search keeps its own choice of the closest, so rows' pairs are counted, not matched.
        matched = np.bincount(found, minlength=rows.max(initial=0) + 1)[rows]
        return int(np.minimum(matched, counts).sum()), len(true)


@dataclass(frozen=True)
class PairSearch:
    """Every process of a run must search alike: they share the work."""

    threshold: float
    """The least cosine, above zero."""
    most: int = 32
    """The closest earlier rows that are kept for each row."""
    clusterings: int | None = None
    """0 compares every pair. By default, whichever is the quickest way to a recall of 99%."""
    clusters: int | None = None
    seed: int = 0
    device: str = "cpu"
    workers: int | None = None

    def __call__(self, vectors: Array, first_query: int = 0, key_count: int | None = None) -> SearchResult:
        """Pairs each row from `first_query` on with the earlier ones among the first `key_count`."""
        everything = np.arange(len(vectors))
        queries, keys, none = everything[first_query:], everything[:key_count], Pairs.joined([])
        if not len(queries) or not len(keys):
            return SearchResult(none, 0, none)
        comparer = Comparer(unit(vectors), self.threshold, self.most, self.device)
        count = min(self.clusters or 2 ** round(np.log2(len(vectors)) / 2), len(vectors))
        exact_cost = _cost(queries, keys)
        overhead = count * (len(vectors) + 4 * ROUNDS * ROWS_PER_CENTRE * count)
        quick = max(for_device(EXACT_PAIRS, self.device), USUAL_CLUSTERINGS * overhead)
        if self.clusterings == 0 or (self.clusterings is None and exact_cost < quick):
            return SearchResult(self._exact(comparer, queries, keys), 0, none)

        random = np.random.default_rng(self.seed % 2**64)
        size = min(int(np.clip(len(queries) * SAMPLE_SHARE, *SAMPLE_ROWS)), len(queries))
        sample = self._exact(comparer, np.sort(random.choice(queries, size, replace=False)), keys)
        found, spent = SearchResult(none, 0, sample), 0
        while True:
            groups = [
                (members[members >= first_query], members[members < len(keys)])
                for members in self._clustering(comparer, count, random)
            ]
            spent += overhead + sum(_cost(*group) for group in groups)
            if self.clusterings is None and spent > exact_cost / 2:
                return SearchResult(self._exact(comparer, queries, keys), 0, none)
            before = len(found.pairs)
            pairs = Pairs.joined([found.pairs, self._compared(comparer, groups)]).closest(self.most)
            found = SearchResult(pairs, found.clusterings + 1, sample)
            if self._suffices(found, len(pairs) - before):
                return found

    @property
    def _job_rows(self) -> int:
        return for_device(JOB_ROWS, self.device)

    @property
    def _threads(self) -> int | None:
        return self.workers if self.device == "cpu" else 1

    def _suffices(self, found: SearchResult, gained: int) -> bool:
        if self.clusterings:
            return found.clusterings == self.clusterings
        hits, total = found.recall()
        settled = found.clusterings >= FEWEST_CLUSTERINGS and gained <= LAST_GAIN * len(found.pairs)
        return settled and hits >= RECALL * total

    def _exact(self, comparer: Comparer, queries: Array, keys: Array) -> Pairs:
        shares = 2 * current().count * (self._threads or torch.get_num_threads())
        size = int(np.clip(-(-len(queries) // shares), comparer.tile[0], self._job_rows))
        runs = np.split(queries, range(size, len(queries), size))
        return self._compared(comparer, [(run, keys[: run[-1]]) for run in runs])

    def _compared(self, comparer: Comparer, groups: list[tuple[Array, Array]]) -> Pairs:
        """A large group is cut into several jobs."""
        size = self._job_rows
        jobs = [(ours[i : i + size], keys) for ours, keys in groups for i in range(0, len(ours), size)]
        return Pairs.joined(distributed_map(lambda job: comparer.pairs(*job), jobs, self._threads))

    def _clustering(self, comparer: Comparer, count: int, random: np.random.Generator) -> list[Array]:
        """The members of each cluster of a k-means that is fitted on a fresh subset."""
        total, height = len(comparer.vectors), comparer.tile[0]
        subset = comparer.vectors[random.choice(total, min(count * ROWS_PER_CENTRE, total), replace=False)]
        fitted = current().on_main(lambda: refined(subset, subset[:count], ROUNDS).cpu())
        centres = torch.nn.functional.pad(fitted.to(self.device), (0, 0, 0, -count % STEP))
        coarse, offsets = comparer.rounded(centres), centres[:count].square().sum(1) * comparer.scale**2 / 2

        def closest(rows: Tensor) -> Tensor:
            padded = torch.nn.functional.pad(rows, (0, 0, 0, -len(rows) % STEP)) if len(rows) % STEP else rows
            scores = comparer.products(padded, coarse)[: len(rows), :count]
            return row_argmax(scores.sub_(offsets.to(scores.dtype)))

        def assign(rows: Tensor) -> Array:
            return np.asarray(torch.cat([*map(closest, rows.split(height))]).cpu().numpy())

        clusters = np.concatenate(
            distributed_map(assign, comparer.coarse.split(self._job_rows), self._threads)
        )
        order = np.argsort(clusters.astype(np.min_scalar_type(count)), kind="stable")
        return np.split(order, np.cumsum(np.bincount(clusters))[:-1])


def _cost(queries: Array, keys: Array) -> int:
    """The pairs to compare."""
    return int(np.searchsorted(keys, queries).sum())
