"""The generator of running speech that says nothing in particular."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from synth.data import audio
from synth.data.columns import Columns
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.versions import latest_record
from synth.engine.cached import cached
from synth.engine.draws import Draws
from synth.engine.generator import Batch, Prepared, Rendered
from synth.engine.options import Role
from synth.engine.stage import Run

from .accents import ACCENTS
from .synthesis import Synthesis, requests_of
from .vocabulary import common_words

SHORT_SHARE, SHORT_WORDS, SENTENCE_WORDS = 0.3, (1, 3), (6, 13)
"""Talk is full of short replies, and these are the most like a keyword."""
PAUSE_SHARE = 0.08


class Sentences(Synthesis):
    """Synthesise continuous speech from random sequences of a language's common words."""

    name = "sentences"
    libraries = (*Synthesis.libraries, "wordfreq")

    shared: Annotated[bool, Role.INCIDENTAL] = False
    """Cache the sentences on this machine and reuse them in later runs. This fixes the seed at 0."""

    @model_validator(mode="after")
    def _shared_has_one_seed(self) -> Self:
        self.seed *= not self.shared
        return self

    def run(self, run: Run) -> Dataset:
        if self.shared and run.earlier is None and not latest_record(run.folder):
            name = f"{self.name}-{digest(self.job(), self.count, self.prepare().values)[:16]}"
            own = self.model_copy(update={"shared": False})
            run = replace(run, earlier=cached(own, "generated", name, f"{self.name}, once for this machine"))
        return super().run(run)

    def prepare(self) -> Prepared:
        prepared = self.find_voices()
        prepared.values |= {"accents": [*ACCENTS]} if self.language == "en" else {}
        return prepared

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        """A sentence has a speaker of its own. Short replies share theirs, since there one costs time."""
        words, weights = common_words(self.language)
        short = draws.chance("short", SHORT_SHARE)
        fewest, stop = np.where(short[:, None], SHORT_WORDS, SENTENCE_WORDS).T
        lengths = fewest + draws.integers("length", stop - fewest)
        chosen = draws.choice("words", weights, SENTENCE_WORDS[1])
        pauses = draws.chance("pauses", PAUSE_SHARE, SENTENCE_WORDS[1])
        marks = np.where(pauses & (np.arange(SENTENCE_WORDS[1]) < lengths[:, None] - 1), ",", "")
        texts = [
            " ".join(words[picks[i]] + commas[i] for i in range(length))
            for picks, commas, length in zip(chosen, marks.tolist(), lengths, strict=True)
        ]
        models, shared = self._models_and_speakers(bases)
        speakers = Draws(np.where(short, shared.keys, draws.child("speaker").keys))
        return self._columns(texts, self._deliveries(draws, speakers, texts, models))

    def render(self, batch: Batch) -> Sequence[Rendered]:
        results = []
        for wave, phonemes, fault in self._speak(requests_of(batch.rows.to_pylist()), batch.device):
            media = audio.encode(wave, self.sample_rate) if len(wave) else None
            results.append(Rendered(media, {"phonemes": phonemes}, fault))
        return results
