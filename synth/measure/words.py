"""The words of many texts at once, in lower case and without punctuation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, to_numpy
from synth.data.words import PIECE_OR_EMOJI, fold, folded, split
from synth.engine.draws import row_keys

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ASCII_BREAKS = r"[\x00-/:-@\[-`{-\x7f]+"
Texts: TypeAlias = pa.Array | pa.ChunkedArray
ORIGINAL_TEXT = "original_text"
"""The column that holds a text as it was before a filter rewrote it."""


def _spaced(text: str) -> str:
    return " ".join(split(fold(text), PIECE_OR_EMOJI)).replace("\ufe0f", "")


@dataclass(frozen=True)
class Words:
    vocabulary: pa.Array
    numbers: Array
    """Every word of every text, in order, as its place in the vocabulary."""
    starts: Array
    """Where each text begins in `numbers`, and lastly where the final one ends."""

    @classmethod
    def of(cls, texts: Texts) -> "Words":
        """Texts are cut at spaces; only the distinct pieces meet the slower rules for case and signs."""
        whole = pa.chunked_array(texts if isinstance(texts, pa.ChunkedArray) else [texts])
        lists = pc.ascii_split_whitespace(whole.cast(pa.large_string()).fill_null("").combine_chunks())
        pieces = lists.values.dictionary_encode()
        plain = pc.replace_substring_regex(folded(pieces.dictionary, _spaced), ASCII_BREAKS, " ")
        parts = pc.ascii_split_whitespace(plain)
        real = to_numpy(pc.binary_length(parts.values)) > 0
        words = parts.values.filter(real).dictionary_encode()
        offsets = np.r_[0, np.cumsum(real)][to_numpy(parts.offsets)]
        spelled = pa.LargeListArray.from_arrays(offsets, words.indices).take(pieces.indices)
        starts = to_numpy(spelled.offsets)[to_numpy(lists.offsets)]
        return cls(words.dictionary.cast(pa.string()), to_numpy(spelled.values), starts)

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    def presence(self) -> "csr_array":
        """`[texts, vocabulary]`: 1 where a text has a word."""
        from scipy.sparse import csr_array

        ones, shape = np.ones(len(self.numbers), np.float32), (len(self.lengths), len(self.vocabulary))
        matrix = csr_array((ones, self.numbers, self.starts), shape, copy=True)
        matrix.sum_duplicates()
        matrix.data[:] = 1
        return matrix

    def containing(self, phrases: list[str]) -> Array:
        """Which texts hold any of the phrases as whole words."""
        asked = Words.of(pa.array(phrases, pa.string()))
        ours = to_numpy(pc.index_in(asked.vocabulary, self.vocabulary).fill_null(-1))[asked.numbers]
        found = np.zeros(len(self.lengths), bool)
        for size in {*asked.lengths.tolist()} - {0}:
            wanted = ours[asked.starts[:-1][asked.lengths == size, None] + np.arange(size)]
            places = np.flatnonzero(np.isin(np.arange(len(self.vocabulary)), wanted[:, 0])[self.numbers])
            rows = np.searchsorted(self.starts, places, side="right") - 1
            fits = places + size <= self.starts[rows + 1]
            runs = self.numbers[places[fits, None] + np.arange(size)]
            found[rows[fits][np.isin(row_keys(runs), row_keys(wanted))]] = True
        return found
