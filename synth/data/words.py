"""What a word is, and when two spellings are the same word, in any script."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.compute as pc
import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts that put no spaces between words. ICU's dictionaries divide them."""
ATTACHED = r"\p{M}\u200c\u200d\u00ad\u2060"
"""Accents, vowel signs and joiners belong to the letter before them."""
PICTURE = r"(?=\p{Emoji_Presentation}|\p{Extended_Pictographic}\ufe0f)\X"
HAS_UNSPACED, GRAPHEME = regex.compile(f"[{UNSPACED}]"), regex.compile(r"\X")
UNSPACED_RUN = regex.compile(rf"(?:[{UNSPACED}ー][{ATTACHED}]*)+")
VARIANTS = regex.compile(r"[\ufb00-\ufdff\ufe70-\ufefc\uff00-\uffef\U0001d400-\U0001d7ff]+")
"""Ligatures, and wide, narrow and styled letters."""
RESPELLED = str.maketrans(
    dict.fromkeys("’‘ʼ´", "'")
    | dict.fromkeys("\u00ad\u2060\ufeff\u200e\u200f\u0640", "")
    | {"\u200b": " ", "ς": "σ"}
)
DOTLESS_I = ("tr", "az")
"""Languages in which I is the capital of ı."""

Pattern = regex.Pattern[str]
_for_ascii: dict[Pattern, re.Pattern[str]] = {}
"""Python's own engine is several times faster, and keeps the interpreter's lock."""


def word_pattern(links: str = "", also_letters: str = "") -> Pattern:
    """Letters and digits with their marks. One of `links` between two such runs makes them one word."""

    def written(letter: str, attached: str) -> str:
        run = f"[{letter}{also_letters}][{letter}{also_letters}{attached}]*"
        return f"{run}(?:[{re.escape(links)}]{run})*" if links else run

    pattern = regex.compile(written(r"\p{L}\p{N}", ATTACHED))
    _for_ascii[pattern] = re.compile(written("A-Za-z0-9", ""))
    return pattern


def _for(text: str, pattern: Pattern) -> Pattern | re.Pattern[str]:
    return _for_ascii.get(pattern, pattern) if text.isascii() else pattern


WORD = word_pattern("'")
PIECE = word_pattern()
"""A word, or its part on one side of an apostrophe, so that `dog` is found in `dog's`."""
PIECE_OR_EMOJI = regex.compile(f"{PIECE.pattern}|{PICTURE}")


def fold(text: str, language: str | None = None) -> str:
    """One spelling for all that differ only in case, Unicode form or the shape of an apostrophe.

    Unlike `str.casefold`, it keeps ß apart from ss.
    """
    if text.isascii() and language not in DOTLESS_I:
        return text.lower()
    text = unicodedata.normalize("NFC", VARIANTS.sub(_compatible, text))
    if language in DOTLESS_I:
        text = text.replace("I", "ı")
    return unicodedata.normalize("NFC", text.replace("İ", "i").lower().translate(RESPELLED))


def _compatible(found: regex.Match[str]) -> str:
    return unicodedata.normalize("NFKC", found[0])


def plain(text: str, language: str | None = None) -> str:
    """The form in which `Hey_Computer!` and `hey computer` are one phrase."""
    text = fold(text, language)
    return " ".join(_for(text, WORD).findall(text))


def spans(text: str, pattern: Pattern = WORD) -> list[tuple[int, int]]:
    """Where each word starts and stops."""
    if text.isascii() or not HAS_UNSPACED.search(text):
        return [found.span() for found in _for(text, pattern).finditer(text)]
    places: list[tuple[int, int]] = []
    for found in pattern.finditer(text):
        places += pairwise(accumulate(map(len, _segmented(found[0])), initial=found.start()))
    return places


def split(text: str, pattern: Pattern = WORD) -> list[str]:
    """The words as they are written."""
    if text.isascii():
        return _for(text, pattern).findall(text)
    return [text[start:stop] for start, stop in spans(text, pattern)]


def words_and_gaps(text: str, pattern: Pattern = WORD) -> tuple[list[str], list[str]]:
    """The words as they are written, and what lies before, between and after them."""
    if text.isascii():
        return _for(text, pattern).findall(text), _for(text, pattern).split(text)
    edges = [0, *(edge for span in spans(text, pattern) for edge in span), len(text)]
    pieces = [text[start:stop] for start, stop in pairwise(edges)]
    return pieces[1::2], pieces[::2]


def _segmented(letters: str) -> Iterator[str]:
    from icu4py.breakers import WordBreaker

    done = 0
    for run in UNSPACED_RUN.finditer(letters):
        if done < run.start():
            yield letters[done : run.start()]
        yield from WordBreaker(run[0], "und")
        done = run.end()
    if done < len(letters):
        yield letters[done:]


def holds(text: str, phrase: str) -> bool:
    """Whether the phrase comes up as whole words. In a script without spaces, it may start anywhere."""
    return _set_apart(phrase) in _set_apart(text)


def _set_apart(text: str) -> str:
    spaced = UNSPACED_RUN.sub(lambda run: f" {' '.join(GRAPHEME.findall(run[0]))} ", plain(text))
    return f" {' '.join(spaced.split())} "


def folded(texts: pa.Array, respell: Callable[[str], str] = fold) -> pa.Array:
    """ASCII texts in lower case, which is quick, and the others respelled one by one."""
    others = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    respelled = pa.array(map(respell, texts.filter(others).to_pylist()), texts.type)
    return pc.replace_with_mask(pc.ascii_lower(texts), others, respelled)
