"""The generator that cuts long recordings into `_unknown_` clips, less those that may hold a keyword."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth import progress
from synth.data import audio
from synth.data.columns import Array, Columns, to_numpy
from synth.data.labels import UNKNOWN
from synth.data.parts import PLACE
from synth.engine.draws import Draws
from synth.engine.generator import Augmenter, Batch, Prepared, Rendered, Slots
from synth.engine.options import ONE_OR_MANY
from synth.engine.processes import current
from synth.errors import SynthError
from synth.models.pretrained import Pretrained
from synth.models.recogniser import Heard, Recogniser, letters_of
from synth.models.speech_options import NO_RECOGNISER, Language, RecogniserName, recogniser_for
from synth.parallel import thread_map, usable_cores
from synth.spotting.background import GENERATOR
from synth.spotting.recognition import Recognition, recognise
from synth.spotting.recordings import Row, clips_at
from synth.spotting.scanning import saying, unread
from synth.training.spectrograms import RATE

from .decoys import holds_keyword
from .not_keyword import SUSPECT
from .phonemes import has_phonemes
from .spellings import ways_to_say
from .words import Words

SURE, CHANCE_QUANTILE, CHANCE_PAIRS = -1.5, 0.92, (20, 60)
"""A score that is always suspect; and the fewest and the most pairs of clips to find the chance level on."""


def guard_for(name: str | None, language: str) -> str:
    return recogniser_for(name, language, "background", "--guard")


def chance_level(pairs: list[Heard], spelled: list[str]) -> float:
    """The score above which a keyword is suspected in a recording, given a sample of its pairs of clips.

    Any spelling fits music or a foreign language fairly well. There, a keyword must fit better than its own
    letters usually do in another order.
    """
    forms = [letters_of(form) for form in spelled]
    shuffled = {each for form in forms for each in (form[::-1], form[1::2] + form[::2])} - {*forms}
    if len(pairs) < CHANCE_PAIRS[0] or not shuffled:
        return SUSPECT
    scores = [heard.score_within(each) for heard in pairs for each in shuffled]
    return float(np.clip(np.quantile(scores, CHANCE_QUANTILE), SUSPECT, SURE))


class Background(Augmenter):
    """Cut long recordings of speech or music into `_unknown_` clips, dropping any that may hold a keyword."""

    name = GENERATOR
    reads_other_columns = False
    media = "audio"
    libraries = ("soxr", "soundfile")
    may_be_blank = True
    threaded = False  # threads would each decode the same recording
    batch_sizes = {"cpu": 256, "cuda": 256}

    words: Words
    """The keywords."""
    spellings: Annotated[list[str], ONE_OR_MANY] = []
    """Other pronunciations of the keywords, as for `synth kws`."""
    language: Language = "en"
    """The language of the keywords, as a code such as en or de."""
    guard: RecogniserName = None
    """The CTC speech recogniser that checks the recordings for keywords. By default wav2vec2-base-960h, which
    is English only. `none` skips the check."""
    duration: float = Field(1, ge=0.5, le=30)
    """The clips' length in seconds. A keyword must fit in it."""

    @property
    def _length(self) -> int:
        return round(self.duration * RATE)

    @cached_property
    def _clips(self) -> Array:
        """How many whole clips each recording has."""
        return np.asarray(
            np.rint(to_numpy(self.training_rows["duration"]) * RATE).astype(int) // self._length
        )

    @cached_property
    def _labelled(self) -> Array:
        return self.training_rows.compute(lambda batch: saying(batch, self.words), "label", "text")

    def prepare(self) -> Prepared:
        notes = [note for member in self.source.lineage for note in unread(member)]
        if held_out := len(self.source) - len(self.training_rows):
            notes.append(f"{held_out:,} background recordings are held out, and are not used.")
        if self._labelled.any():
            notes.append(
                f"Left out {self._labelled.sum():,} background recordings whose label or text has a keyword."
            )
        guard, total = guard_for(self.guard, self.language), int(self._clips[~self._labelled].sum())
        pretrained = None if guard == NO_RECOGNISER else Pretrained.find(guard)
        suspect = self._suspect_clips(pretrained) if pretrained else {}
        if (dropped := sum(map(len, suspect.values()))) == total:
            raise SynthError("Every clip of the background may hold a keyword. Give other recordings.")
        spare = to_numpy(self.training_rows["duration"])[~self._labelled].sum() - total * self.duration
        notes.append(
            f"Background: {total * self.duration / 3600:.3g} hours in {total:,} clips, without the "
            f"{spare:,.0f} s left over at the ends of the recordings. "
            + (
                f"Left out because they may hold a keyword: {dropped:,} ({dropped / total:.1%})."
                if pretrained
                else "Nothing checked them for the keywords."
            )
        )
        return Prepared({"suspect": suspect}, [pretrained.model] if pretrained else [], notes)

    def settled(self, prepared: dict[str, Any]) -> object:
        return None  # what the guard found decides which clips are made, and changes none

    def _suspect_clips(self, pretrained: Pretrained) -> dict[str, list[int]]:
        """For each recording that has any, the numbers of its clips that may hold some of a keyword."""
        recogniser = Recogniser(pretrained, current().device(self.device))
        ways = ways_to_say(self.words, self.spellings, self.language)
        forms = [form for word in self.words for form in dict.fromkeys([word, *ways[word]])]
        blank = Heard(np.zeros(0), recogniser.symbols, 0)
        spelled = [form for form in forms if not has_phonemes(form) and blank.can_spell(form)]
        if unspelled := [word for word in self.words if not {word, *ways[word]} & {*spelled}]:
            raise SynthError(
                f"{pretrained.model.name} cannot spell '{unspelled[0]}', so it cannot check the background "
                "for it. Add --spellings or name another --guard. If nobody says the keyword in these "
                f"recordings, give --guard {NO_RECOGNISER}."
            )

        def suspects_in(said: Recognition, clips: int) -> list[int]:
            """Each clip is judged together with the next, so that no cut can hide a keyword."""

            def pair(i: int) -> Heard:
                return said.between(i * self._length, (i + 2) * self._length)

            bar = chance_level([*map(pair, range(0, clips, -(-clips // CHANCE_PAIRS[1])))], spelled)
            found = [
                i
                for i, heard in enumerate(map(pair, range(clips)))
                if max(map(heard.score_within, spelled)) > bar
                or holds_keyword(heard.transcript, forms, self.language)
            ]
            return sorted({*found, *(i + 1 for i in found if i + 1 < clips)})

        wanted = ~self._labelled & (self._clips > 0)
        rows, workers = self.training_rows.subset(wanted), self.workers or usable_cores()
        recordings = (row for batch in rows.batches(["id", "duration", *PLACE]) for row in batch.to_pylist())
        found = {}
        with progress.bar("guard", int(np.rint(to_numpy(rows["duration"])).sum())) as advance:

            def hear(row: Row) -> tuple[str, Recognition]:
                threads = max(workers // len(rows), 1)
                return row["id"], recognise(
                    recogniser, pretrained.model.revision, self.source, row, threads, advance
                )

            for (name, said), clips in zip(
                thread_map(hear, recordings, workers), self._clips[wanted], strict=True
            ):
                if numbers := suspects_in(said, clips):
                    found[name] = numbers
        return found

    def slots(self) -> Slots:
        if self.views or self.per_class:
            raise SynthError(
                "--views and --per-class do not apply, since recordings are only cut up. Use --count."
            )
        rows, clips = self.training_rows, self._clips * ~self._labelled
        if not clips.any():
            raise SynthError(
                f"No background recording is {self.duration:g} s long or more, apart from any with a "
                "keyword in their label or text. Give shorter clips as --negative-clips."
            )
        firsts, base = np.cumsum(clips) - clips, np.repeat(np.arange(len(rows)), clips)
        index, kept = np.arange(len(base)) - firsts[base], np.ones(len(base), bool)
        suspect = self.prepared.values.get("suspect", {})  # none, until `prepare` has listened
        for position, numbers in zip(rows.find([*suspect]), suspect.values(), strict=True):
            if position >= 0 and clips[position]:
                kept[firsts[position] + np.array(numbers)] = False
        base, index = base[kept], index[kept]
        draws = self._own(Draws.of_ids(rows["id"]))[base].at(index)
        chosen = np.sort(np.argsort(draws.keys)[: self.count])
        return Slots(rows, base[chosen], index[chosen], draws[chosen])

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        starts = to_numpy(bases["index"]) * self._length / RATE
        return {"start_s": starts, "label": [UNKNOWN] * len(bases), "text": [None] * len(bases)}

    def relabel(self, rows: pa.Table, parents: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
        return [{"label": UNKNOWN} for _ in parents]

    def render(self, batch: Batch) -> Sequence[Rendered]:
        results = []
        for parent, cuts in groupby(
            zip(batch.parents().to_pylist(), batch["start_s"], strict=True), itemgetter(0)
        ):
            waves = clips_at(self.source, parent, [round(start * RATE) for _, start in cuts], self._length)
            results += [Rendered(audio.encode(wave, RATE)) for wave in waves]
        return results
