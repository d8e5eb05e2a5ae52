"""Giving real recordings the labels of a keyword set."""

import unicodedata
from typing import Annotated

import numpy as np
from pydantic import Field

from synth.data.columns import codes, equals, reject, with_columns
from synth.data.labels import SILENCE, UNKNOWN
from synth.data.words import HAS_UNSPACED, holds, plain
from synth.engine.options import Input, Role
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some
from synth.models.speech_options import Language

from .phonemes import pronunciation
from .words import Words

NOISE = "background noise"
"""Speech Commands keeps its noise recordings among the words, in `_background_noise_`."""
KEYWORD_IN_TEXT = "its transcript contains a keyword"


class Keywords(Selector):
    """Relabel recordings as keywords or `_unknown_`, ignoring case, punctuation and spelling variants."""

    name = "keywords"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """Labelled recordings. With one keyword, they need no labels."""
    words: Words
    """The keywords."""
    language: Language = "en"
    """The language of the keywords. It is used to match labels that sound like a keyword."""
    all_unknown: Annotated[bool, Role.ADDED] = False
    """Label every recording `_unknown_`, so none needs a label. Those labelled as a keyword, or with one in
    their transcript, are dropped."""

    def select(self) -> Selection:
        rows = self.source.table
        audio = equals(rows["media"], "audio")
        which, labels = codes(rows["label"].fill_null(rows["text"]))
        classes = [self._class_of(label, len(labels)) for label in labels]
        which_text, texts = codes(rows["text"])
        has_keyword = [bool(text) and any(holds(text, word) for word in self.words) for text in texts]
        says_keyword = np.array(has_keyword, bool)[which_text]
        if self.all_unknown:
            meant = np.array(
                [kind in self.words and bool(label) for label, kind in zip(labels, classes, strict=True)]
            )
            rows = reject(reject(rows, ~audio, "not audio"), meant[which], "a keyword, not a negative")
            rows = reject(rows, says_keyword, KEYWORD_IN_TEXT)
            return Selection(with_columns(rows, {"label": [UNKNOWN] * len(rows)}))
        if not any(classes[i] in self.words for i in np.unique(which[audio])):
            raise SynthError(
                f"None of the recordings is labelled {some(self.words)}; their labels are "
                f"{some(label for label in labels if label)}. Put each word's clips in a folder of its name."
            )
        new = np.array(classes, object)[which]
        rows = with_columns(rows, {"text": rows["text"].fill_null(rows["label"]), "label": new})
        rows = reject(rows, ~audio, "not audio")
        rows = reject(
            rows, np.array([label is None for label in labels])[which] & ~new.astype(bool), "no label"
        )
        rows = reject(rows, ~new.astype(bool), "noise, not speech: give it as --noise")
        rows = reject(rows, says_keyword & (new == UNKNOWN), KEYWORD_IN_TEXT)
        others = [label for label, kind in zip(labels, classes, strict=True) if kind == UNKNOWN != label]
        return Selection(rows, [f"Recordings of {some(others)} count as {UNKNOWN}."] if others else [])

    def _class_of(self, label: str | None, distinct_labels: int) -> str | None:
        if label is None:
            return self.words[0] if len(self.words) == distinct_labels == 1 else None
        spelled = plain(label, self.language)
        keywords = {plain(word, self.language): word for word in self.words}
        if spelled in keywords:
            return keywords[spelled]
        for keyword, word in keywords.items():
            if _are_homophones(keyword, spelled, self.language):
                return word
        return {NOISE: None, plain(SILENCE): SILENCE}.get(plain(label), UNKNOWN)


def _are_homophones(first: str, second: str, language: str) -> bool:
    """eSpeak is not asked about writing that it misreads, nor about words that only an accent tells apart."""
    both = first + second
    misread = not both.isascii() if language == "en" else HAS_UNSPACED.search(both)
    if misread or _without_marks(first) == _without_marks(second):
        return first.replace(" ", "") == second.replace(" ", "")
    return pronunciation(first, language) == pronunciation(second, language)


def _without_marks(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c)[0] != "M")
