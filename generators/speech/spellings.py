"""Other ways to say a keyword: spellings, and strings of phonemes."""

import re
import unicodedata

from synth.data.words import plain
from synth.errors import SynthError, unknown

from .words import MAX_LETTERS, check_pronounceable

PHONEMES = re.compile(r"/([^/\[\]]+)/")
TYPED = str.maketrans({"g": "ɡ", "'": "ˈ", ":": "ː", ".": None, "\u0361": None})
"""IPA as keyboards and dictionaries have it, in eSpeak's symbols."""


def ways_to_say(words: list[str], spellings: list[str], language: str) -> dict[str, list[str]]:
    """Each keyword's texts to speak, from entries `KEYWORD=SPELLING`. Phonemes are in Piper's `[[ ]]`."""
    keywords, given = {plain(word, language): word for word in words}, dict[str, list[str]]()
    for entry in spellings:
        word, equals, spelling = (" ".join(part.split()) for part in entry.rpartition("="))
        if not equals and len(words) == 1:
            word = words[0]
        if not word or not plain(spelling) or len(spelling) > MAX_LETTERS:
            raise SynthError(f"'{entry[:60]}' is not a spelling. Write KEYWORD=SPELLING or KEYWORD=/IPA/.")
        if plain(word, language) not in keywords:
            raise unknown("keyword", word, words)
        if phonemes := PHONEMES.fullmatch(spelling):
            spelling = f"[[{_checked(phonemes[1])}]]"
        given.setdefault(keywords[plain(word, language)], []).append(spelling)
    ways = {word: [*dict.fromkeys(given.get(word, [word]))] for word in words}
    check_pronounceable(ways, language)
    return ways


def _checked(typed: str) -> str:
    from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP

    phonemes = unicodedata.normalize("NFD", typed).translate(TYPED).strip()
    for symbol in phonemes:
        if symbol not in DEFAULT_PHONEME_ID_MAP or symbol.isupper() or symbol.isdigit():
            raise SynthError(f"/{typed}/ has '{symbol}', which is not IPA. An example is /həlˈoʊ/.")
    return phonemes
