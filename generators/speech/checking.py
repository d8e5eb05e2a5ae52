"""Checking by speech recognition that an utterance says what it should."""

import math
from collections.abc import Sequence

import numpy as np

from synth.models.recogniser import Heard, letters_of

LOWEST_SCORE = -12.0
"""The lowest score for a text of one letter. It rises with the root of the length, as a long phrase would
otherwise hide a wrong word. About 2% of real people's words fall below it."""
CLEARLY_BETTER, AS_GOOD = 2.0, -0.5


def margin(heard: Heard, texts: Sequence[str]) -> float:
    """How well the best of these texts fits, as a share of the way from perfect (0) to doubtful (1)."""
    return min(heard.score(text) * math.sqrt(len(letters_of(text))) / LOWEST_SCORE for text in texts)


def written_forms(texts: Sequence[str], takes: Sequence[Heard]) -> list[str]:
    """How the recogniser would write a keyword: as typed, and as it heard some trial utterances.

    The second matters for an invented word, a number or a string of phonemes. If it hears something else
    each time, it cannot judge this keyword, and the list is empty.
    """
    forms = [text for text in texts if takes and takes[0].can_spell(text)]
    heard = sorted({take.transcript for take in takes} - {""})
    usual = {text: np.median([margin(take, [text]) for take in takes]) for text in (*forms, *heard)}
    best = min(usual, key=usual.__getitem__, default=None)
    if best is None or usual[best] > 1:
        return []
    return forms if any(usual[form] < 0.5 for form in forms) else [*dict.fromkeys([*forms, best])]


def fault(heard: Heard, label: str, text: str, forms: dict[str, list[str]]) -> str | None:
    """A keyword must be heard. Any other utterance must not be heard as a keyword."""
    if label in forms:
        return "misheard: it does not sound like its text" if _doubtful(heard, forms[label]) else None
    closest = max((heard.score(form) for texts in forms.values() for form in texts), default=-math.inf)
    confused = closest > max(AS_GOOD, heard.score(text) + CLEARLY_BETTER)
    return "misheard: it sounds like a keyword" if confused else None


def _doubtful(heard: Heard, forms: Sequence[str]) -> bool:
    return bool(forms) and margin(heard, forms) > 1
