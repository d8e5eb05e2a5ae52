"""Patterns for boilerplate, hashtags and profanity in English, and a measure of repetition."""

import numpy as np
import pyarrow.compute as pc

from synth.data.columns import Array, to_numpy
from synth.engine.draws import row_keys
from synth.measure.words import Texts, Words

NEARBY, RUN = 8, 3
HASHTAG = r"(^|[^\pL\pN&/])#[\pN_]*\pL"
BOILERPLATE = "|".join(
    [
        r"\bclick (here|to|for|on the)\b",
        r"\bstock (photo|image|picture|vector|illustration|footage)s?\b",
        r"^profile (photo|picture|pic)\b|\bprofile (photo|picture|pic)\W*$",
        r"(^|[(.,|:-] *)(photo|image|picture) by\b",
        r"\broyalty.free\b|\ball rights reserved\b|©|\bcopyright \d",
        r"\b(photo|image|picture) (credit|courtesy|may contain|result for|not (available|found))\b",
        r"\bno (photo|image|description|caption) (description )?available\b",
        r"\b(embedded image|permalink|free download|(buy|shop|order) now|add to cart|read more)\b",
        r"\bhttps?://|\bwww\.|\.(jpe?g|png|gif|webp)\b|\b(img|dsc|dscn)[_-]?\d{3,}",
        r"</?[a-z]+( [a-z]+=[^>]*)?/?>|&(amp|quot|nbsp|#\d+);",
    ]
)
PROFANITY = (
    r"(^|[^\pL\pN])(\pL*f+u+c+k\pL*|(bull|horse|dip)?shit(s|ty|ting|head|hole)?|(ass|arse)holes?|bitch(es|y|ing)?"
    r"|bastards?|cunts?|dickheads?|cocksuckers?|wankers?|twats?|whores?|sluts?|goddamn(ed)?|blowjobs?"
    r"|porn(o|ographic|ography|star)?|nigg(er|a)s?|faggots?)($|[^\pL\pN])"
)
"""Only words with no common innocent sense. Broader lists drop captions about birds, cats and gay people."""


def matching(texts: Texts, pattern: str) -> Array:
    return to_numpy(pc.match_substring_regex(texts, pattern, ignore_case=True).fill_null(False))


def repetition(words: Words) -> Array:
    """The share of each text's words that repeat one of the last eight, or end a run of three seen before.

    Unlike the share of distinct words, it does not grow with the length of ordinary prose.
    """
    numbers, lengths = words.numbers, words.lengths
    rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    repeated = np.zeros(len(numbers), bool)
    for back in range(1, NEARBY + 1):
        repeated[back:] |= (numbers[back:] == numbers[:-back]) & (rows[back:] == rows[:-back])
    ends = RUN - 1 + np.flatnonzero(rows[RUN - 1 :] == rows[: 1 - RUN])
    ends = ends[lengths[rows[ends]] > NEARBY + RUN]
    runs = np.column_stack([rows[ends], numbers[ends[:, None] - np.arange(RUN)]])
    repeated[np.delete(ends, np.unique(row_keys(runs), return_index=True)[1])] = True
    return np.asarray(np.bincount(rows[repeated], minlength=len(lengths)) / np.maximum(lengths, 1))
