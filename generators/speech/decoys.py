"""The generator of speech that is meant to fool a keyword model."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from synth.data.labels import UNKNOWN
from synth.data.words import plain
from synth.engine.draws import Draws
from synth.engine.options import Input
from synth.errors import SynthError

from .accents import sounds_in_accents
from .negatives import MERGED_SOUNDS, near
from .phonemes import espeak_name, has_phonemes, sounds
from .tts import Tts

SENTENCES, PIECES = 2000, 3
MOST_SEEDS, NEIGHBOURS, MOST_WORDS = 60, 4, 6


def holds_keyword(text: str, keywords: Sequence[str], language: str) -> bool:
    """Whether a keyword's sounds come up in the text, inside a word or across several."""
    texts = (each if has_phonemes(each) else plain(each, language) for each in (text, *keywords))
    said, *sought = (sounds(each, espeak_name(language)) for each in texts)
    return any(keyword.translate(MERGED_SOUNDS) in said.translate(MERGED_SOUNDS) for keyword in sought)


class Decoys(Tts):
    """Synthesise hard negatives for `_unknown_`: phrases that sound like a keyword or like a false alarm."""

    name = "decoys"

    near: Input | None = None
    """A dataset of false alarms. The texts of its training rows are spoken, both as they are and with one or
    two phonemes changed."""

    def labels(self) -> Sequence[str]:
        return [UNKNOWN]

    def other_texts(self, keywords: list[str]) -> dict[str, list[str]]:
        accented = {sound for keyword in keywords for sound in self._in_accents(keyword)}

        def safe(texts: Iterable[str]) -> list[str]:
            return [
                text
                for text in dict.fromkeys(texts)
                if not holds_keyword(text, keywords, self.language)
                and not any(keyword in said for said in self._in_accents(text) for keyword in accented)
            ]

        texts = safe(self._neighbours()) or safe(self._sentences(super().other_texts(keywords)))
        if not texts:
            raise SynthError(
                "No decoys could be made, since every candidate phrase sounds as if it has a keyword."
            )
        return {"near": texts}

    def _in_accents(self, text: str) -> set[str]:
        """Decoys are spoken with accents, one of which makes "sheep" of "ship"."""
        ways = sounds_in_accents(text).values() if self.language == "en" else ()
        return {sound.translate(MERGED_SOUNDS) for sound in ways}

    def _sentences(self, pools: dict[str, list[str]]) -> Iterable[str]:
        ordinary = pools["other"]
        close = [text for kind in ("own", "near", "part") for text in pools.get(kind, [])] or ordinary
        draws = Draws(np.arange(SENTENCES)).child(f"sentences/{self.seed}")
        places, decoys = draws.integers("place", PIECES), draws.integers("decoy", len(close))
        for picks, place, decoy in zip(
            draws.integers("words", len(ordinary), PIECES), places, decoys, strict=True
        ):
            yield " ".join(close[decoy] if i == place else ordinary[pick] for i, pick in enumerate(picks))

    def _neighbours(self) -> Iterable[str]:
        texts = self.near.training_rows["text"].drop_null().to_pylist() if self.near else []
        phrases = dict.fromkeys(" ".join(plain(text, self.language).split()[:MOST_WORDS]) for text in texts)
        for phrase in islice(filter(None, phrases), MOST_SEEDS):
            yield phrase
            yield from islice(near(phrase, self.language, self.seed), NEIGHBOURS)
