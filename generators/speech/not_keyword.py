"""The selector that keeps the keyword itself out of the negatives."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth import progress
from synth.data import audio
from synth.data.columns import Columns, equals, reject, to_numpy, with_columns
from synth.data.labels import UNKNOWN
from synth.data.parts import read_all_media
from synth.engine.options import ONE_OR_MANY, Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError
from synth.models.pretrained import Pretrained
from synth.models.recogniser import RATE, Recogniser
from synth.models.speech_options import NO_RECOGNISER, Language, RecogniserName, recogniser_for
from synth.parallel import thread_map
from synth.spotting.scanning import audio_rows, saying

from .decoys import holds_keyword
from .phonemes import has_phonemes
from .spellings import ways_to_say
from .words import Words

SUSPECT = -4.0
"""A keyword that scores more than this, in log-odds a letter, may have been said."""
LONGEST_S = 60


class NotKeyword(Selector):
    """Label clips `_unknown_`, but reject each one in which a keyword may have been said."""

    name = "not-keyword"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """Short clips. Synthetic clips that have a text are checked by that text, and all others by speech
    recognition."""
    words: Words
    """The keywords."""
    spellings: Annotated[list[str], ONE_OR_MANY] = []
    """Other pronunciations of the keywords, as for `synth kws`."""
    language: Language = "en"
    """The language of the keywords, as a code such as en or de."""
    recogniser: RecogniserName = None
    """The CTC speech recogniser that checks the clips. By default wav2vec2-base-960h, which is English only.
    `none` skips the check."""

    def select(self) -> Selection:
        rows, notes, models = audio_rows(self.source), [], []
        if len(rows) < len(self.source) or to_numpy(rows["duration"]).max() > LONGEST_S:
            raise SynthError(f"This takes audio clips of up to {LONGEST_S} s, as `synth mine` cuts them.")
        texts, odds = np.array(rows["text"].to_pylist(), object), np.full(len(rows), np.nan)
        labelled = saying(rows, self.words)
        unsure = ~labelled & ~(equals(rows["origin"], "synthetic") & to_numpy(rows["text"].is_valid()))
        if unsure.any() and self.recogniser == NO_RECOGNISER:
            notes.append(f"Clips that were not checked for keywords: {unsure.sum():,}.")
        elif unsure.any():
            pretrained = Pretrained.find(recogniser_for(self.recogniser, self.language))
            models.append(pretrained.model)
            texts[unsure], odds[unsure] = zip(*self._heard(rows.filter(unsure), pretrained), strict=True)
        forms = [form for ways in self._forms.values() for form in ways]
        written = np.array([holds_keyword(text or "", forms, self.language) for text in texts], bool)
        if (suspect := labelled | written | (odds > SUSPECT)).any():
            notes.append(f"Clips rejected because they may hold a keyword: {suspect.sum():,}.")
        columns: Columns = {"label": [UNKNOWN] * len(rows), "text": texts}
        rows = with_columns(rows, columns | {"keyword_odds": pa.array(odds, mask=np.isnan(odds))})
        return Selection(reject(rows, suspect, "may hold the keyword itself"), notes, models=models)

    @cached_property
    def _forms(self) -> dict[str, list[str]]:
        return {
            word: [word, *ways]
            for word, ways in ways_to_say(self.words, self.spellings, self.language).items()
        }

    def _heard(self, rows: pa.Table, pretrained: Pretrained) -> Iterator[tuple[str | None, float]]:
        """Each clip's transcript, and the best odds of a keyword in it."""
        recogniser = Recogniser(pretrained, current().device(self.device))
        waves = (audio.decode(clip, RATE) for clip in read_all_media(self.source.home, rows))
        with progress.bar("guard", len(rows)) as advance:
            for heard in thread_map(recogniser.hear, waves, self.workers):
                spelled = {
                    word: {form for form in forms if not has_phonemes(form) and heard.can_spell(form)}
                    for word, forms in self._forms.items()
                }
                if unspelled := [word for word in self.words if not spelled[word]]:
                    raise SynthError(
                        f"{pretrained.model.name} cannot spell '{unspelled[0]}', so it cannot check the "
                        "clips for it. Name another --recogniser. If nobody says the keyword in these clips, "
                        f"give --recogniser {NO_RECOGNISER}."
                    )
                advance(1)
                yield heard.transcript or None, max(map(heard.score_within, chain(*spelled.values())))
