"""The selector that keeps the keyword itself out of the negatives."""

from typing import Annotated

import numpy as np
from pydantic import Field

from synth import progress
from synth.data import audio
from synth.data.columns import equals, reject, to_numpy, with_columns
from synth.engine.options import Input, Role
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError
from synth.models.pins import ModelName
from synth.models.pretrained import Pretrained
from synth.models.recogniser import DEFAULT_MODEL, RATE, Recogniser

from ..speech.words import UNKNOWN, Language, Words
from .decoys import holds_keyword
from .scanning import audio_rows, saying

SUSPECT = -3.0
"""A keyword that scores more than this, in log-odds a letter, may have been said."""
NONE = "none"
RecogniserName = ModelName | None


def recogniser_for(name: str | None, language: str) -> str:
    if not name and language != "en":
        raise SynthError(
            f"To keep the keyword out of the negatives in '{language}', name a CTC speech recogniser with "
            f"--recogniser. If you know that nobody says the keyword, give --recogniser {NONE}."
        )
    return name or DEFAULT_MODEL


class NotKeyword(Selector):
    """Label clips `_unknown_`, but reject each one in which a keyword may have been said."""

    name = "not-keyword"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """Short clips. Those that are synthetic and have a text are judged by it, and the others by ear."""
    words: Words
    """The keywords."""
    language: Language = "en"
    """The language of the words, as a code."""
    recogniser: RecogniserName = None
    """A CTC speech recogniser: by default wav2vec2-base-960h, for English. `none` trusts the clips."""

    def select(self) -> Selection:
        rows, selection = audio_rows(self.source), Selection(self.source.table)
        texts, scores = rows["text"].to_pylist(), np.full(len(rows), np.nan)
        scripted = equals(rows["origin"], "synthetic") & to_numpy(rows["text"].is_valid())
        labelled = saying(rows, self.words)
        if len(unsure := np.flatnonzero(~scripted & ~labelled)) and self.recogniser != NONE:
            from synth.engine.processes import current

            pretrained = Pretrained.find(recogniser_for(self.recogniser, self.language))
            recogniser = Recogniser(pretrained, current().device(self.device))
            selection.models.append(pretrained.model)
            with progress.bar("guard", len(unsure)) as advance:
                for row in unsure:
                    heard = recogniser.hear(audio.decode(self.source.read(rows.slice(row, 1))[0], RATE))
                    if unspelled := [word for word in self.words if not heard.can_spell(word)]:
                        raise SynthError(
                            f"{pretrained.model.name} cannot spell '{unspelled[0]}', so it cannot keep it "
                            f"out of the negatives. Name another --recogniser, or {NONE} if nobody says it."
                        )
                    texts[row], scores[row] = (
                        heard.transcript or None,
                        max(map(heard.score_within, self.words)),
                    )
                    advance(1)
        elif len(unsure):
            selection.notes.append(f"Nothing checked that {len(unsure):,} clips are free of the keywords.")
        written = np.array([holds_keyword(text or "", self.words, self.language) for text in texts], bool)
        rows = with_columns(rows, {"label": [UNKNOWN] * len(rows), "text": texts})
        rows = with_columns(rows, {"keyword_odds": [None if np.isnan(s) else s for s in scores]})
        suspect = labelled | written | (scores > SUSPECT)
        selection.rows = reject(rows, suspect, "may hold the keyword itself")
        if suspect.any():
            selection.notes.append(f"{suspect.sum():,} clips may hold a keyword, and are rejected.")
        return selection
