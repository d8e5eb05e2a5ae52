"""The common words of a language, with how often to say each."""

from functools import cache
from itertools import filterfalse, islice
from pathlib import Path

import numpy as np
import regex

from synth.data.columns import Array

COMMONEST, FLATTENING = 12_000, 0.7
"""Frequencies are raised to this power, so that rare sounds come up and small words still set the rhythm."""
WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:'\p{L}+)?")
COARSE = regex.compile(
    r"\w*(fuck|shit|cunt|porn|nigg|fagg|bitch|whore|slut)\w*|(dick|cock|ass|asshole|tit|boob|fag|retard|rape)(s|d|ed)?"
    r"|pussy|penis|vagina|anal|cum|rapists?"
)
"""Word lists come from the web, and people listen to these clips. Only English words are known here."""
WORDFREQ_CODES = {"no": "nb", "sr": "sh", "hr": "sh", "bs": "sh"}
NO_LATIN = ("he", "th")
"""Languages whose Piper voices skip Latin letters."""


def everyday_words(language: str) -> list[str]:
    """Short English words and, in other languages, numbers, which every voice can say."""
    words = Path(__file__).with_name("everyday_words.txt").read_text(encoding="utf-8").split()
    words = [] if language in NO_LATIN else words
    return words + ([] if language == "en" else [str(number) for number in range(101)] * 5)


@cache
def common_words(language: str) -> tuple[list[str], Array]:
    """Words and their weights: wordfreq's or, for a language that it lacks, the everyday words."""
    import wordfreq

    code = WORDFREQ_CODES.get(language, language)
    if code not in wordfreq.available_languages("small"):
        words = everyday_words(language)
        return words, np.ones(len(words))
    frequencies = wordfreq.get_frequency_dict(code, "small")
    words = [*islice(filterfalse(COARSE.fullmatch, filter(WORD.fullmatch, frequencies)), COMMONEST)]
    return words, np.array([frequencies[word] for word in words]) ** FLATTENING
