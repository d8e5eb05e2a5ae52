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

    return PiperVoice(None, PiperConfig(0, 1, 0, voice, {}, PhonemeType.ESPEAK))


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


def usual_seconds(text: str, language: str) -> float:
    """About how long the text takes to say on its own."""
    return 0.28 + 0.065 * len(sounds(text, espeak_name(language)))
