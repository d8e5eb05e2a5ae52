"""Near copies of texts: proposed by MinHash with LSH, and confirmed by the Jaccard index of word triples."""

import tempfile
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from synth.data.columns import Array, to_numpy
from synth.data.keys import KeySet
from synth.data.leases import scratch_folder
from synth.data.rows import Rows
from synth.data.words import UNSPACED, folded
from synth.engine.draws import scramble
from synth.engine.executor import distributed_map, distributed_ranges, ranges
from synth.engine.processes import current
from synth.search.pair_search import RECALL, SearchResult
from synth.search.pairs import Pairs

HASHES = 72
NEIGHBOURS = 3
"""A text is compared with the first of its bucket, and with this many before it."""
SAMPLE_ROWS, ROWS_AT_ONCE, PAIRS_AT_ONCE = 1024, 4096, 65_536
BANDS_AT_ONCE = 2
"""In a process. Each takes 25 bytes a text while it is sorted."""
SHINGLE_VALUES = 1 << 62
BATCHES_AT_ONCE = 4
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
    """Each text as the set of its words, each with the word before and the word after.

    The sets are the rows of a sparse matrix whose columns are the shingles' hashes. These lie in a temporary
    file, which is mapped into memory.

    Args:
        rows: A table with the column `text`.
    """

    def __init__(self, rows: Rows) -> None:
        sizes = []
        with tempfile.TemporaryFile(dir=scratch_folder()) as file:
            for numbers, starts in _numbered(rows.batches(["text"], BATCHES_AT_ONCE * rows.batch_rows)):
                sets = _shingle_sets(numbers, starts)
                file.write(sets.indices.data)
                sizes.append(np.diff(sets.indptr).astype(np.int32))
            file.flush()
            hashes = np.memmap(file, np.int64, "c")
        self._sizes = np.concatenate(sizes)
        self.sets = _matrix(hashes, np.r_[0, np.cumsum(self._sizes, dtype=np.int64)])

    def jaccard(self, first: Array, second: Array) -> Array:
        return self._index(first, second, np.diff(self.sets[first].multiply(self.sets[second]).indptr))

    def _index(self, first: Array, second: Array, common: Array) -> Array:
        return np.asarray(common / (self._sizes[first] + self._sizes[second] - common), np.float32)

    def overlaps(self, keys: Array) -> Callable[[Array], Pairs]:
        """Index the texts at these positions, for a function from others to all that share a shingle."""
        vocabulary = KeySet([self.sets[keys].indices.view(np.uint64)])

        def counted(positions: Array) -> sparse.csr_array:
            sets = self.sets[positions]
            known = vocabulary.contains(hashes := sets.indices.view(np.uint64))
            columns, starts = (
                np.searchsorted(vocabulary.keys, hashes[known]),
                np.r_[0, known.cumsum()][sets.indptr],
            )
            shape = len(positions), len(vocabulary)
            return sparse.csr_array((np.ones(len(columns), np.int32), columns, starts), shape)

        index = counted(keys).T.tocsr()

        def overlapping(queries: Array) -> Pairs:
            common = (counted(queries) @ index).tocoo()
            ours, theirs = queries[common.row], keys[common.col]
            return Pairs(ours, theirs, self._index(ours, theirs, common.data))

        return overlapping

    def search(
        self, among: Array, first_query: int, key_count: int, threshold: float, seed: int, workers: int | None
    ) -> SearchResult:
        """As `PairSearch`, among the texts at these positions, which the pairs name."""
        random = np.random.default_rng(seed % 2**64)
        rows = max(r for r in range(1, 9) if r == 1 or (1 - threshold**r) ** (HASHES // r) < 1 - RECALL)
        bands = [*random.integers(2**32, size=(HASHES // rows, rows), dtype=np.uint32) | 1, None]

        def propose(band: Array | None) -> Pairs:
            runs = ranges(len(among), ROWS_AT_ONCE)
            return _neighbours(np.concatenate([self._buckets(among[r.start : r.stop], band) for r in runs]))

        proposed = Pairs.joined([])
        for some in ranges(len(bands), BANDS_AT_ONCE * current().count):
            proposed = Pairs.joined(
                [proposed, *distributed_map(propose, bands[some.start : some.stop], workers)]
            )
        proposed = proposed[(proposed.later >= first_query) & (proposed.earlier < key_count)]

        def confirm(run: range) -> Pairs:
            later, earlier = (
                among[side[run.start : run.stop]] for side in (proposed.later, proposed.earlier)
            )
            return Pairs(later, earlier, self.jaccard(later, earlier)).at_least(threshold)

        overlapping = self.overlaps(random.permutation(among[first_query:])[:SAMPLE_ROWS])

        def exact(run: range) -> Pairs:
            found = overlapping(among[run.start : run.stop]).at_least(threshold)
            return Pairs(found.earlier, found.later, found.similarity)[found.later < found.earlier].closest(
                NEIGHBOURS
            )

        pairs = Pairs.joined(distributed_ranges(confirm, len(proposed), PAIRS_AT_ONCE, workers))
        sample = Pairs.joined(distributed_ranges(exact, key_count, ROWS_AT_ONCE, workers))
        return SearchResult(pairs, 0, sample.closest(NEIGHBOURS))

    def _buckets(self, positions: Array, band: Array | None) -> Array:
        """A hash of each text's least values under the band's factors. Without a band, of its whole set."""
        if positions[-1] - positions[0] == len(positions) - 1:  # a run of texts needs no copy
            starts = self.sets.indptr[positions[0] : positions[-1] + 2]
            hashes, starts = self.sets.indices[starts[0] : starts[-1]], starts - starts[0]
        else:
            hashes, starts = (sets := self.sets[positions]).indices, sets.indptr
        hashes, buckets = np.asarray(hashes).astype(np.uint32), np.zeros(len(positions), np.uint64)
        if band is None:
            return np.add.reduceat(scramble(hashes.astype(np.uint64)), starts[:-1])
        for factor in band:
            buckets = scramble(buckets + np.minimum.reduceat(hashes * factor, starts[:-1]))
        return buckets


def _numbered(batches: Iterable[pa.Table]) -> Iterator[tuple[Array, Array]]:
    """Each batch's words as numbers from one up, in order of first appearance, and where each text starts."""
    vocabulary = pa.chunked_array([], pa.large_string())
    for batch in batches:
        split = words(batch["text"].cast(pa.large_string()).combine_chunks())
        own = split.values.dictionary_encode()
        places = to_numpy(pc.index_in(vocabulary, own.dictionary).fill_null(-1))
        numbers = np.zeros(len(own.dictionary), np.uint64)
        numbers[places[places >= 0]] = 1 + np.flatnonzero(places >= 0)
        new = np.flatnonzero(numbers == 0)
        numbers[new] = 1 + len(vocabulary) + np.arange(len(new))
        vocabulary = pa.chunked_array([*vocabulary.chunks, own.dictionary.take(new)])
        yield numbers[to_numpy(own.indices)], to_numpy(split.offsets).astype(np.int64)


def _shingle_sets(numbers: Array, starts: Array) -> sparse.csr_array:
    before, after = np.roll(numbers, 1), np.roll(numbers, -1)
    before[starts[:-1]], after[starts[1:] - 1] = 0, 0
    hashes = scramble(scramble(scramble(before) + numbers) + after) & (SHINGLE_VALUES - 1)
    sets = _matrix(hashes.view(np.int64), starts)
    sets.sum_duplicates()
    return sets


def _matrix(hashes: Array, starts: Array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(hashes), bool), hashes, starts), (len(starts) - 1, SHINGLE_VALUES))


def _neighbours(buckets: Array) -> Pairs:
    order = np.argsort(buckets)
    ordered = buckets[order]
    repeats = ordered[1:] == ordered[:-1]
    order = np.sort(order[np.r_[repeats, False] | np.r_[False, repeats]])  # most buckets hold one text
    order = order[np.argsort(buckets[order], kind="stable")]
    places, ordered = np.arange(len(order)), buckets[order]
    firsts = np.maximum.accumulate(np.where(np.r_[True, ordered[1:] != ordered[:-1]], places, 0))
    later = places[firsts < places]
    earlier = [firsts[later], *(np.maximum(later - step - 1, firsts[later]) for step in range(NEIGHBOURS))]
    return Pairs.joined(
        Pairs(order[later], order[each], np.zeros(len(later), np.float32)) for each in earlier
    )
