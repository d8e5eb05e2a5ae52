"""Text to IPA by piper-tts: with the eSpeak NG inside it or, for Japanese and Thai, its extras."""

import unicodedata
from functools import cache, lru_cache
from typing import Any

import regex

from synth.errors import SynthError

MARKS = frozenset("ˈˌːˑ\u200d")
EXTRAS = {"ja": "japanese", "th": "thai"}
"""eSpeak reads no kanji, and loses the vowels and tones of Thai. Each extra brings a type of phonemes."""
THAI_WORD = regex.compile(r"[\p{Thai}\d]+")
"""Thai is slow to read, so each word is read once. Other letters would be dropped, each with a warning."""


@cache
def extra_reader(language: str) -> Any:
    """A Piper voice with no model, or None if the language's libraries are not installed."""
    from piper import PhonemeType, PiperConfig, PiperVoice

    try:
        reader = PiperVoice(None, PiperConfig(0, 1, 0, language, {}, PhonemeType(EXTRAS[language])))
        reader.phonemize("1")
    except (ImportError, ValueError):  # an older piper-tts lacks the type
        return None
    return reader


def how_to_install(language: str) -> str:
    return f"pip install -U 'piper-tts[{language}]'"


@cache
def _reader(voice: str) -> Any:
    """A Piper voice with no model. Piper starts eSpeak once and locks it; starting it again corrupts it."""
    from piper import PhonemeType, PiperConfig, PiperVoice

    name = {"fr-fr": "fr"}.get(voice, voice)  # Piper finds a voice by the name of its file
    return PiperVoice(None, PiperConfig(0, 1, 0, name, {}, PhonemeType.ESPEAK))


def has_phonemes(spelling: str) -> bool:
    return spelling.startswith("[[") and spelling.endswith("]]")


def espeak_name(language: str) -> str:
    return {"en": "en-us", "zh": "cmn", "no": "nb", "fr": "fr-fr"}.get(language, language)


@lru_cache(1 << 14)
def ipa(text: str, voice: str) -> str:
    extra = voice in EXTRAS and not has_phonemes(text) and extra_reader(voice)
    if extra and voice == "th" and (words := THAI_WORD.findall(text)) != [text]:
        return " ".join(ipa(word, voice) for word in words)
    try:
        sentences = (extra or _reader(voice)).phonemize(text)
    except RuntimeError as error:
        raise SynthError(f"Unknown language '{voice}'. Give a code such as en, de or es.") from error
    return " ".join("".join(sentence) for sentence in sentences)


def sounds(text: str, voice: str) -> str:
    return letters(ipa(text, voice))


def letters(phonemes: str) -> str:
    """Without stress, length, spaces or punctuation."""
    return "".join(c for c in phonemes if c not in MARKS and unicodedata.category(c).startswith("L"))


def pronunciation(text: str, language: str) -> str:
    """Equal for homophones. Outside English, stress, length, nasality and tone tell words apart too."""
    phonemes = ipa(text, espeak_name(language))
    if language == "en" or not letters(phonemes):
        return letters(phonemes)
    return "".join(c for c in phonemes if c != "ˌ" and unicodedata.category(c)[0] in "LMN")


def usual_seconds(text: str, language: str) -> float:
    """About how long the text takes to say on its own."""
    return 0.28 + 0.065 * len(sounds(text, espeak_name(language)))
