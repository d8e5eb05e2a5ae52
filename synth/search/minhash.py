"""Near copies of texts: proposed by MinHash with LSH, and confirmed by the Jaccard index of word triples."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from synth.data.columns import Array, to_numpy
from synth.data.words import UNSPACED, folded
from synth.engine.draws import scramble
from synth.engine.executor import distributed_map, distributed_ranges
from synth.search.pair_search import RECALL, SearchResult
from synth.search.pairs import Pairs

HASHES = 72
NEIGHBOURS = 3
"""A text is compared with the first of its bucket, and with this many before it."""
SAMPLE_ROWS, SAMPLE_STEP, PAIRS_AT_ONCE = 1024, 32, 65_536
SEPARATORS = r"""[.,;:!?"“”«»…。、]|-+(\PN|$)"""
"""Signs, brackets, operators and emoji carry meaning, so they stay. So does the minus before a number."""
ALONE = rf"([^\pL\pM\pN\s\x{{200c}}\x{{200d}}]|[{UNSPACED}])"
"""Symbols, and the letters of scripts that have no spaces, are words of their own."""


def words(texts: pa.Array) -> pa.Array:
    """Without case or sentence punctuation. A text that has nothing else is one word."""
    plain = folded(texts)
    for pattern, spaced in (
        (r"(\pN)[.,:](\pN)", r"\1·\2"),
        (r"\pZ", " "),
        (r"([\pL\pM])'(\pL)", r"\1ʼ\2"),
        ("'", ""),
        (SEPARATORS, r" \1"),
        (ALONE, r" \1 "),
    ):
        plain = pc.replace_substring_regex(plain, pattern, spaced)
    plain = pc.utf8_trim_whitespace(plain)
    return pc.utf8_split_whitespace(pc.if_else(pc.equal(plain, ""), texts, plain))


class Shingles:
    """Each text as the set of its words, each with the word before and the word after."""

    def __init__(self, texts: pa.Array | pa.ChunkedArray) -> None:
        split = words(pa.chunked_array(texts).cast(pa.large_string()).combine_chunks())
        starts = to_numpy(split.offsets).astype(np.int64)
        own = to_numpy(split.values.dictionary_encode().indices).astype(np.uint64) + np.uint64(1)
        before, after = np.roll(own, 1), np.roll(own, -1)
        before[starts[:-1]], after[starts[1:] - 1] = 0, 0
        numbered = pa.array(scramble(scramble(scramble(before) + own) + after)).dictionary_encode()
        self._hashes = to_numpy(numbered.dictionary).astype(np.uint32)
        self.sets = sparse.csr_array((np.ones(len(own), np.int32), to_numpy(numbered.indices).copy(), starts))
        self.sets.sum_duplicates()
        self.sets.data[:] = 1
        self._sizes = np.diff(self.sets.indptr)

    def jaccard(self, first: Array, second: Array) -> Array:
        return self._index(first, second, self.sets[first].multiply(self.sets[second]).sum(1))

    def _index(self, first: Array, second: Array, common: Array) -> Array:
        return np.asarray(common / (self._sizes[first] + self._sizes[second] - common), np.float32)

    def exact_search(self, keys: Array, earlier_only: bool = False) -> Callable[[Array], Pairs]:
        """A function from positions to their closest keys."""
        index = self.sets[keys].T.tocsr()

        def closest(queries: Array) -> Pairs:
            common = (self.sets[queries] @ index).tocoo()
            ours, theirs = queries[common.row], keys[common.col]
            pairs = Pairs(ours, theirs, self._index(ours, theirs, common.data))
            return (pairs[theirs < ours] if earlier_only else pairs).closest(NEIGHBOURS)

        return closest

    def search(
        self, among: Array, first_query: int, key_count: int, threshold: float, seed: int, workers: int | None
    ) -> SearchResult:
        """As `PairSearch`, among the texts at these positions, which the pairs name."""
        random, sets = np.random.default_rng(seed % 2**64), self.sets[among]
        hashes = self._hashes[sets.indices]
        rows = max(r for r in range(1, 9) if r == 1 or (1 - threshold**r) ** (HASHES // r) < 1 - RECALL)
        bands = [*random.integers(2**32, size=(HASHES // rows, rows), dtype=np.uint32) | 1, None]

        def propose(band: Array | None) -> Pairs:
            """The last band is of the whole set, so equal sets always meet."""
            if band is None:
                return _neighbours(np.add.reduceat(scramble(hashes.astype(np.uint64)), sets.indptr[:-1]))
            buckets = np.zeros(len(among), np.uint64)
            for factor in band:
                buckets = scramble(buckets + np.minimum.reduceat(hashes * factor, sets.indptr[:-1]))
            return _neighbours(buckets)

        proposed = Pairs.joined(distributed_map(propose, bands, workers))
        proposed = proposed[(proposed.later >= first_query) & (proposed.earlier < key_count)]

        def confirm(run: range) -> Pairs:
            later, earlier = among[proposed.later[run]], among[proposed.earlier[run]]
            return Pairs(later, earlier, self.jaccard(later, earlier)).at_least(threshold)

        sample = random.permutation(among[first_query:])[:SAMPLE_ROWS]
        exact = self.exact_search(among[:key_count], earlier_only=True)
        true = distributed_ranges(
            lambda run: exact(sample[run]).at_least(threshold), len(sample), SAMPLE_STEP, workers
        )
        return SearchResult(
            Pairs.joined(distributed_ranges(confirm, len(proposed), PAIRS_AT_ONCE, workers)),
            0,
            Pairs.joined(true),
        )


def _neighbours(buckets: Array) -> Pairs:
    order = np.argsort(buckets, kind="stable")
    places, ordered = np.arange(len(order)), buckets[order]
    firsts = np.maximum.accumulate(np.where(np.r_[True, ordered[1:] != ordered[:-1]], places, 0))
    later = places[firsts < places]
    earlier = [firsts[later], *(np.maximum(later - step - 1, firsts[later]) for step in range(NEIGHBOURS))]
    return Pairs.joined(
        Pairs(order[later], order[each], np.zeros(len(later), np.float32)) for each in earlier
    )
