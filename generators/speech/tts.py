"""The speech generator."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveFloat

from synth.data import audio
from synth.data.columns import Array, Columns
from synth.data.labels import UNKNOWN
from synth.engine.draws import Draws
from synth.engine.generator import Batch, Prepared, Rendered, Slots
from synth.engine.options import Role
from synth.engine.processes import current
from synth.errors import SynthError
from synth.models.pins import pin, pinned
from synth.models.pretrained import Pretrained
from synth.models.recogniser import RATE, Hearing, Recogniser, is_whisper
from synth.models.whisper_recogniser import WhisperRecogniser, knows

from . import checking
from .accents import safe_accents
from .engine import Request
from .negatives import negatives
from .phonemes import has_phonemes, usual_seconds
from .speech_options import SpeechOptions
from .synthesis import Synthesis, requests_of
from .words import Words

NEGATIVE_SHARES = {"own": 0.4, "near": 0.4, "part": 0.15, "other": 0.3, "talk": 0.2}
TRIALS, MOST_WRITTEN_RATIO = 4, 1.5


class Tts(SpeechOptions, Synthesis):
    """Speak words and phrases in many voices."""

    name = "tts"
    needs_every_label = True

    words: Words
    """The words or phrases. Each is its own label."""
    unknown: bool = False
    """Add the class `_unknown_`: near misses, parts of a phrase and everyday words."""
    unknown_times: Annotated[int, Role.AMOUNT] = Field(1, ge=1, le=100)
    """How many times more utterances `_unknown_` gets than each keyword."""
    max_duration: PositiveFloat | None = None
    """Reject speech longer than this many seconds."""

    def labels(self) -> Sequence[str]:
        return [*self.words, *([UNKNOWN] if self.unknown else [])]

    def slots(self) -> Slots:
        slots = super().slots()
        theirs = np.flatnonzero(slots.bases.equals("label", UNKNOWN)[slots.base])
        more = np.arange(len(theirs), len(theirs) * self.unknown_times)
        base = np.r_[slots.base, np.repeat(slots.base[theirs[:1]], len(more))]
        return self.labelled_slots(base, np.r_[slots.index, more])

    def prepare(self) -> Prepared:
        ways = self.ways_to_say(self.words)
        prepared = self.find_voices(any(has_phonemes(text) for texts in ways.values() for text in texts))
        prepared.values |= {"ways": ways} | ({"accents": safe_accents(ways)} if self.language == "en" else {})
        if UNKNOWN in self.labels():
            spellings = [text for texts in ways.values() for text in texts]
            prepared.values["negatives"] = self.other_texts([*dict.fromkeys([*self.words, *spellings])])
        elif self.negatives:
            raise SynthError("Negatives are spoken in the class _unknown_. Add it with --unknown.")
        if recogniser := self._find_recogniser(prepared):
            pin(prepared, "recogniser", recogniser)
            self.restore(prepared)
            forms = {word: self._written_forms(word, texts) for word, texts in ways.items()}
            prepared.values["forms"] = forms
            prepared.notes += [f"The recogniser cannot check '{word}'." for word in forms if not forms[word]]
        return prepared

    def _find_recogniser(self, prepared: Prepared) -> Pretrained | None:
        found = Pretrained.find(name) if (name := self.recogniser_name()) else None
        if not found or not is_whisper(found) or knows(found, self.language):
            return found
        if self.recogniser:
            raise SynthError(f"{name} does not know the language '{self.language}'.")
        prepared.notes.append(
            f"Whisper does not know '{self.language}'. To check the speech, name a --recogniser."
        )
        return None

    def other_texts(self, keywords: list[str]) -> dict[str, list[str]]:
        """What `_unknown_` says, by kind. `keywords` has every spelling of each."""
        return negatives(keywords, self.language, self.seed, self.negatives, self.max_duration or np.inf)

    def _written_forms(self, word: str, texts: list[str]) -> list[str]:
        """Each spelling is tried a few times, in the first voice, which is the quickest."""
        forms, device = list[str](), current().device(self.device)
        for text in texts:
            draws = Draws.of_names([text] * TRIALS).at(np.arange(TRIALS))
            deliveries = pa.array(self._deliveries(draws, draws, [text] * TRIALS, [0] * TRIALS)).to_pylist()
            requests = [Request(text, each, draws[i : i + 1]) for i, each in enumerate(deliveries)]
            spoken = self._speak(requests, device, self.max_duration or np.inf)
            takes = [self._hear(wave, device) for wave, _, _ in spoken]
            typed = [word] if has_phonemes(text) else [word, text]
            found = checking.written_forms(typed, takes, partial(self._is_about_as_long, text))
            if not found:
                return []
            forms += found
        return [*dict.fromkeys(forms)]

    def _is_about_as_long(self, text: str, other: str) -> bool:
        return usual_seconds(other, self.language) < MOST_WRITTEN_RATIO * usual_seconds(text, self.language)

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        labels = bases["label"].to_pylist()
        texts, (models, speakers) = self._texts(draws, labels), self._models_and_speakers(bases)
        deliveries = self._deliveries(draws, speakers, texts, models)
        for delivery, label, text in zip(deliveries, labels, texts, strict=True):
            delivery |= {"spelling": text} if label not in (UNKNOWN, text) else {}
        written = [text if label == UNKNOWN else label for label, text in zip(labels, texts, strict=True)]
        return self._columns(written, deliveries)

    def _texts(self, draws: Draws, labels: list[str]) -> list[str]:
        values = self.prepared.values
        pools = values.get("negatives", {"other": []})
        kinds = [list(pools)[i] for i in draws.choice("kind", [NEGATIVE_SHARES[kind] for kind in pools])]
        choices = [
            pools[kind] if label == UNKNOWN else values["ways"][label]
            for label, kind in zip(labels, kinds, strict=True)
        ]
        picks = draws.integers("text", [len(texts) for texts in choices])
        return [texts[pick] for texts, pick in zip(choices, picks, strict=True)]

    def render(self, batch: Batch) -> Sequence[Rendered]:
        checked = "forms" in self.prepared.values and not batch.stored
        rows = batch.rows.to_pylist()
        spoken = self._speak(requests_of(rows), batch.device, self.max_duration or np.inf)
        return [
            self._utterance(row, each, batch.device, checked) for row, each in zip(rows, spoken, strict=True)
        ]

    def _utterance(
        self, row: dict[str, Any], spoken: tuple[Array, str, str | None], device: str, checked: bool
    ) -> Rendered:
        (wave, phonemes, fault), text = spoken, row["delivery"].get("spelling") or row["text"]
        if not len(wave):
            return Rendered(rejected=fault)
        columns: dict[str, Any] = {"phonemes": phonemes}
        if checked and not fault:
            heard, forms = self._hear(wave, device), self.prepared.values["forms"]
            score = max(map(heard.score, forms.get(row["label"]) or [row["text"]]))
            columns |= {"heard": heard.transcript, "heard_score": round(score, 1)}
            fault = checking.fault(heard, row["label"], text, forms)
        return Rendered(audio.encode(wave, self.sample_rate), columns, fault)

    def _hear(self, wave: Array, device: str) -> Hearing:
        def load(device: str) -> Recogniser | WhisperRecogniser:
            found = pinned(self.prepared.values["recogniser"], Pretrained)
            if is_whisper(found):
                return WhisperRecogniser(found, device, self.language)
            return Recogniser(found, device)

        return self.once("recogniser", device, load).hear(audio.resample(wave, self.sample_rate, RATE))
