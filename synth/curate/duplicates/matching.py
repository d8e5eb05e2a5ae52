"""Finding the contents of a pool that match: proposed by a search, confirmed by comparison, and cached."""

from dataclasses import astuple, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from synth.curate.duplicates.candidates import Candidates, Tier
from synth.curate.duplicates.comparing import CopyFinder
from synth.curate.duplicates.fingerprints import MediaComparer
from synth.data.cache import disk_cache, key_of
from synth.data.columns import Array
from synth.data.digest import digest
from synth.data.parts import PLACE
from synth.engine.processes import current
from synth.search.minhash import NEIGHBOURS, Shingles
from synth.search.pair_search import PairSearch, SearchResult
from synth.search.pairs import Pairs

PROPOSING_COSINES = {"phash": 1 - 12 / 32, "layout": 0.8, "spectrum": 0.6, "embedding": 0.75}
PROPOSALS = 4
"""For each content, by each means."""
CROWD = min(PROPOSALS, NEIGHBOURS)
"""A content with this many matches may have more."""
VERSION = 3
"""Raise it when the same options would give other pairs."""


class Matcher:
    """`means` are keys of `PROPOSING_COSINES`, or minhash. Unless `semantic`, they only propose pairs."""

    def __init__(
        self,
        stage: CopyFinder,
        pool: Candidates,
        means: list[str],
        semantic: bool,
        search: PairSearch,
        within: bool,
    ) -> None:
        self.stage, self.pool, self.means, self.semantic = stage, pool, means, semantic
        self.search, self.within = search, within

    def cached(self, contents: Array, key: str) -> SearchResult:
        """As `find`, but from the cache if a run with this key has left it there."""
        name = digest(VERSION, key, self.search.threshold, key_of(contents))

        def compute() -> list[ArrayLike]:
            found = self.find(contents)
            return [*astuple(found.pairs), found.clusterings, *astuple(found.sample)]

        arrays = disk_cache("pairs", name, compute, current())
        return SearchResult(Pairs(*arrays[:3]), int(arrays[3]), Pairs(*arrays[4:]))

    def find(self, contents: Array) -> SearchResult:
        """The pairs among these contents, and the true pairs of a sample of them."""
        against = int((self.pool.tier[self.pool.firsts[contents]] == Tier.AGAINST).sum())
        span, search = (against, len(contents) if self.within else against), self.search
        if not self.means or against == len(contents):
            return SearchResult(Pairs.joined([]), 0, Pairs.joined([]))
        if self.means == ["minhash"]:
            return self._shingles.search(contents, *span, search.threshold, search.seed, search.workers)
        found = [self._search(means)(self._features(means, contents), *span) for means in self.means]
        pairs, sample = Pairs.joined(f.pairs for f in found), Pairs.joined(f.sample for f in found)
        pairs, sample = (Pairs(contents[p.later], contents[p.earlier], p.similarity) for p in (pairs, sample))
        if not self.semantic:
            pairs, sample = self._confirmed(pairs, sample)
        return SearchResult(pairs, max(each.clusterings for each in found), sample)

    def _search(self, means: str) -> PairSearch:
        if self.semantic:
            return self.search
        return replace(self.search, threshold=PROPOSING_COSINES[means], most=PROPOSALS)

    def _features(self, means: str, contents: Array) -> Array:
        every = self._embeddings if means == "embedding" else self._hashes[means]
        return every if len(contents) == len(every) else np.asarray(every[contents])

    @cached_property
    def _shingles(self) -> Shingles:
        return Shingles(self.pool.rows.subset(self.pool.firsts))

    @cached_property
    def _embeddings(self) -> Array:
        """The contents of --against come first, as their tier does."""
        pool, stage = self.pool, self.stage
        sides = np.split(pool.firsts, [np.count_nonzero(pool.member[pool.firsts] < 0)])
        parts = [(pool.dataset_of(s[0]), stage.rows_to_embed(pool.rows.subset(s))) for s in sides if len(s)]
        return stage.vectors(parts, proposing=not self.semantic)

    @cached_property
    def _media(self) -> MediaComparer:
        """Media is read in any order, so where each content's lies is kept in memory."""
        pool, places = self.pool, self.pool.rows.subset(self.pool.firsts).load(PLACE)

        def read(content: int) -> bytes:
            return pool.dataset_of(pool.firsts[content]).read(places.slice(content, 1))[0]

        return MediaComparer(pool.kind, places["sha256"], read, self.stage.workers)

    @cached_property
    def _hashes(self) -> dict[str, Array]:
        return self._media.fingerprints()

    def _confirmed(self, proposed: Pairs, sample: Pairs) -> tuple[Pairs, Pairs]:
        """Both with the likeness of their media. Views of one sample are not compared."""
        pairs = Pairs.joined([proposed, sample])
        pairs = pairs[~self.pool.are_views(self.pool.firsts[pairs.later], self.pool.firsts[pairs.earlier])]
        pairs = replace(pairs, similarity=self._media.likeness(pairs.later, pairs.earlier))
        pairs = pairs[pairs.similarity > 0]
        return pairs[np.isin(pairs.keys, proposed.keys)], pairs[np.isin(pairs.keys, sample.keys)]
