"""Accents of English, as changes to the phonemes that eSpeak gives for American or British speech."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .phonemes import ipa, letters

DIPHTHONGS = ("aɪ", "aʊ", "eɪ", "oʊ", "əʊ", "ɔɪ", "tʃ", "dʒ")
"""These change as a whole or not at all."""
MOST_CHANGES = 12


@dataclass(frozen=True)
class Accent:
    base: str
    share: float
    changes: str = ""
    """Pairs `from>to`."""

    def phonemes(self, text: str, kept: Sequence[bool] = (True,) * MOST_CHANGES, hard_t: bool = False) -> str:
        """The text with those changes that a speaker has kept. `hard_t` undoes the flap of "water"."""
        pairs = (
            change.partition(">") for change, has in zip(self.changes.split(), kept, strict=False) if has
        )
        changes = {sound: sound for sound in DIPHTHONGS} | {old: new for old, _, new in pairs}
        pattern = "|".join(sorted(changes, key=len, reverse=True))
        usual = ipa(text, self.base)
        return re.sub(pattern, lambda found: changes[found[0]], usual.replace("ɾ", "t") if hard_t else usual)


ACCENTS = {
    "en-us": Accent("en-us", 8),
    "en": Accent("en", 2),
    "south-asian": Accent("en-us", 3, "oʊ>oː eɪ>eː aʊ>aːʊ t>ʈ d>ɖ ɹ>ɾ θ>t ð>d w>ʋ ɑː>ɔ ʌ>ə"),
    "romance": Accent("en-us", 1, "oʊ>o ɪ>i æ>a ʌ>a ɑː>o ɔ>o ɹ>ɾ ɛ>e z>s ð>d aʊ>au aɪ>ai"),
    "southern-us": Accent("en-us", 1, "aɪ>aː aʊ>æʊ oʊ>ʌʊ ɛ>eə ɑːn>ɔn"),
    "western-us": Accent("en-us", 1, "ɔ>ɑ oʊ>əʊ aʊ>æʊ ʌ>ɜ"),
    "canadian": Accent("en-us", 1, "oʊ>oː aɪt>ʌɪt ɔ>ɒ ɑː>ɒ aʊ>ɑʊ"),
    "northern-english": Accent("en", 0.5, "ʌ>ʊ əʊ>oː eɪ>eː aɪ>ɑɪ"),
    "australian": Accent("en", 0.5, "əʊ>ɐʊ aɪ>ɑɪ aʊ>æɔ ʌ>a ɛ>e ɒ>ɔ eɪ>æɪ"),
}


def sounds_in_accents(text: str) -> dict[str, str]:
    return {name: letters(accent.phonemes(text)) for name, accent in ACCENTS.items()}


def safe_accents(ways: dict[str, list[str]]) -> list[str]:
    """The accents that turn no keyword into another, as one that merges "ship" and "sheep" would."""
    said = [(word, sounds_in_accents(text)) for word, texts in ways.items() for text in texts]

    def is_safe(name: str) -> bool:
        meanings: dict[str, str] = {}
        pairs = ((word, sounds[accent]) for word, sounds in said for accent in ("en-us", name))
        return all(meanings.setdefault(sound, word) == word for word, sound in pairs)

    return [name for name in ACCENTS if name == "en-us" or is_safe(name)]
