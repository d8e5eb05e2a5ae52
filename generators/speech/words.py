"""Keywords as users type them."""

import unicodedata
from typing import Annotated

import regex
from pydantic import AfterValidator, Field

from synth.data.labels import SILENCE, UNKNOWN
from synth.data.words import plain
from synth.engine.options import ONE_OR_MANY
from synth.errors import SynthError

from .phonemes import extra_reader, has_phonemes, how_to_install, pronunciation

MAX_LETTERS, MAX_WORDS = 200, 1000
MISREAD = {"ja": regex.compile(r"\p{Han}"), "th": regex.compile(r"\p{Thai}")}
"""Writing that eSpeak turns into other words."""


def tidy_text(typed: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", typed).split())
    if not plain(text):
        raise SynthError(f"'{text}' has nothing in it to say.")
    if len(text) > MAX_LETTERS:
        raise SynthError(f"'{text[:30]}...' is over the limit of {MAX_LETTERS} letters.")
    return text


def _tidy(words: list[str]) -> list[str]:
    tidy = [*map(tidy_text, words)]
    seen: set[str] = set()
    for word in tidy:
        if word in (UNKNOWN, SILENCE):
            raise SynthError(f"{word} is a class that is added for you, not a keyword.")
        if "," in word:
            raise SynthError(f"'{word}' has a comma. Give keywords one by one, and a phrase without commas.")
        if plain(word) in seen:
            raise SynthError(f"'{word}' is given twice.")
        seen.add(plain(word))
    return tidy


Words = Annotated[list[str], Field(min_length=1, max_length=MAX_WORDS), ONE_OR_MANY, AfterValidator(_tidy)]


def check_pronounceable(ways: dict[str, list[str]], language: str) -> None:
    """`ways` has the texts that are spoken for each keyword."""
    spoken: dict[str, str] = {}
    for word, text in ((word, text) for word, texts in ways.items() for text in texts):
        foreign = [c for c in text if c.isalpha() and "LATIN" not in unicodedata.name(c, "")]
        if language == "en" and foreign and not has_phonemes(text):
            raise SynthError(f"'{text}' is not written in Latin letters. Name its language with --language.")
        if language in MISREAD and MISREAD[language].search(text) and not extra_reader(language):
            raise SynthError(f"Reading '{text}' needs more libraries: {how_to_install(language)}.")
        sound = pronunciation(text, language)
        if not sound:
            raise SynthError(f"'{text}' cannot be pronounced in the language '{language}'.")
        if spoken.setdefault(sound, word) != word:
            raise SynthError(
                f"'{spoken[sound]}' and '{word}' sound the same, so no model can tell them apart."
            )
