"""Checking by speech recognition that an utterance says what it should."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from synth.data.words import holds
from synth.models.recogniser import Hearing, letters_of

CLEARLY_BETTER, AS_GOOD = 2.0, -0.5


def written_forms(
    texts: Sequence[str], takes: Sequence[Hearing], fits: Callable[[str], bool] = bool
) -> list[str]:
    """How the recogniser would write a keyword: as typed, and as it heard some trial utterances.

    The second matters for an invented word, a number or a string of phonemes. If it hears something else
    each time, it cannot judge this keyword, and the list is empty. `fits` says whether a transcript could be
    the keyword at all: Whisper makes up the same sentence for any noise.
    """
    forms = [text for text in texts if takes and takes[0].can_spell(text)]
    heard = sorted(filter(fits, {take.transcript for take in takes} - {""}))
    usual = {text: np.median([take.doubt(text) for take in takes]) for text in (*forms, *heard)}
    best = min(usual, key=usual.__getitem__, default=None)
    if best is None or usual[best] > 1:
        return []
    return forms if any(usual[form] < 0.5 for form in forms) else [*dict.fromkeys([*forms, best])]


def fault(heard: Hearing, label: str, text: str, forms: dict[str, list[str]]) -> str | None:
    """A keyword must be heard. Any other utterance must not be heard as a keyword, nor with one in it."""
    if label in forms:
        doubtful = min(map(heard.doubt, forms[label]), default=0) > 1
        return "misheard: it does not sound like its text" if doubtful else None
    keywords = [form for texts in forms.values() for form in texts]
    bar = max(AS_GOOD, heard.score(text) + CLEARLY_BETTER)
    if bar < 0 and any(heard.score(keyword) > bar for keyword in keywords):
        return "misheard: it sounds like a keyword"
    if any(_heard_within(heard, text, keyword) for keyword in keywords):
        return "misheard: a part of it sounds like a keyword"
    return None


def _heard_within(heard: Hearing, text: str, keyword: str) -> bool:
    """Whether the text fits clearly better with the keyword in place of some of its words."""

    def odds(words: str) -> float:
        return heard.score(words) * len(letters_of(words))

    if len(text.split()) <= len(keyword.split()) or not holds(heard.transcript, keyword):
        return False
    bar = odds(text) + CLEARLY_BETTER * len(letters_of(keyword))
    return any(odds(changed) > bar for changed in _with_keyword(text.split(), keyword))


def _with_keyword(words: list[str], keyword: str) -> Iterator[str]:
    for start in range(len(words)):
        for length in range(1, len(keyword.split()) + 2):
            yield " ".join([*words[:start], keyword, *words[start + length :]])
