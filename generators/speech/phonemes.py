"""Text to IPA, by the eSpeak NG that comes inside piper-tts."""

import unicodedata
from functools import cache, lru_cache
from typing import Any

from synth.errors import SynthError

MARKS = frozenset("ˈˌːˑ\u200d")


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
    try:
        sentences = _reader(voice).phonemize(text)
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
