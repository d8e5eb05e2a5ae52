"""Applying rules, the cheapest first, each to the rows that the ones before it left."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from synth.curate.filters import wording
from synth.curate.filters.funnel import Funnel
from synth.curate.filters.rule_options import PRESETS, RuleOptions
from synth.curate.filters.signals import measure_signals
from synth.data.columns import Array, among, equals, to_numpy
from synth.data.dataset import Dataset
from synth.engine.processes import current
from synth.errors import SynthError, some
from synth.measure.words import Words
from synth.parallel import usable_cores


@dataclass(frozen=True)
class Rule:
    option: str
    """With min_ or max_, a limit on the measure. With any other, the measure is the fault."""
    needs: str
    measure: str
    """A method of `RuleChecker`. A limit's values are stored in a column of this name."""
    reason: str


RULES = (
    Rule("formats", "files", "other_format", "other file format"),
    Rule("min_side", "images", "short_side", "image too small"),
    Rule("max_side", "images", "long_side", "image too large"),
    Rule("max_aspect", "images", "aspect", "image too narrow"),
    Rule("min_duration", "audio", "duration", "clip too short"),
    Rule("max_duration", "audio", "duration", "clip too long"),
    Rule("min_words", "text", "word_count", "too few words"),
    Rule("max_words", "text", "word_count", "too many words"),
    Rule("boilerplate", "text", "boilerplate", "boilerplate"),
    Rule("hashtags", "text", "hashtags", "hashtags"),
    Rule("profanity", "text", "profanity", "profanity"),
    Rule("blocked_words", "text", "blocked", "blocked word"),
    Rule("max_repetition", "text", "repetition", "repetitive text"),
    Rule("max_flatness", "images", "flatness", "flat image"),
    Rule("max_blur", "images", "blur", "blurred image"),
    Rule("max_silence", "audio", "silence", "silent clip"),
    Rule("max_clipping", "audio", "clipping", "clipped audio"),
    Rule("max_perplexity", "text", "perplexity", "high perplexity"),
    Rule("min_agreement", "captioned images", "agreement", "caption does not match the image"),
)
SIGNALS = {"flatness": "image", "blur": "image", "silence": "audio", "clipping": "audio"}
PATTERNS = {"boilerplate": wording.BOILERPLATE, "hashtags": wording.HASHTAG, "profanity": wording.PROFANITY}


def is_on(option: str, value: Any) -> bool:
    return not (value is None or value is False or value == [] or (option, value) == ("min_agreement", -1))


class RuleChecker:
    def __init__(self, options: RuleOptions, dataset: Dataset, funnel: Funnel, blocked: list[str]) -> None:
        self.options, self.dataset, self.funnel, self._blocked = options, dataset, funnel, blocked
        self._signals: dict[str, Array] = {}

    def apply_rules(self) -> None:
        funnel, skipped, subjects = self.funnel, [], self._subjects()
        for rule in RULES:
            limit = self._blocked if rule.option == "blocked_words" else getattr(self.options, rule.option)
            if not is_on(rule.option, limit):
                continue
            if not subjects[rule.needs].any():
                if PRESETS.get(self.options.preset or "", {}).get(rule.option) != limit:
                    flag = rule.option.replace("_", "-")
                    raise SynthError(f"--{flag} is a rule for {rule.needs}, and these rows have none.")
                skipped.append(rule.needs)
                continue
            # A missing caption is too short; the other rules have nothing to say about it.
            positions = np.flatnonzero(funnel.left & (subjects[rule.needs] | (rule.option == "min_words")))
            values = self._measured(rule.measure, positions) if len(positions) else np.zeros(0, bool)
            end, step = rule.option[:4], rule.reason
            if end in ("min_", "max_"):
                if rule.measure != "duration":
                    self._keep(rule.measure, positions, values)
                values = values < limit if end == "min_" else values > limit
                step += f" ({rule.measure} {'<' if end == 'min_' else '>'} {limit:g})"
            funnel.drop(step, {rule.reason: positions[values]})
        if skipped and self.options.preset == "captions":
            funnel.notes.append(f"Rules that had nothing to judge: those for {some(dict.fromkeys(skipped))}.")

    def _keep(self, column: str, positions: Array, values: Array) -> None:
        """Of two limits on one measure, the first sees more rows."""
        if not any(f"({column} " in step["step"] for step in self.funnel.steps):
            self.funnel.record(column, positions, values)

    def _subjects(self) -> dict[str, Array]:
        rows = self.funnel.rows
        images, audio = equals(rows["media"], "image"), equals(rows["media"], "audio")
        text = to_numpy(rows["text"].is_valid())
        found = {"files": images | audio, "images": images, "audio": audio, "text": text}
        return {k: v & self.funnel.left for k, v in (found | {"captioned images": images & text}).items()}

    def _measured(self, measure: str, positions: Array) -> Array:
        if measure in SIGNALS:
            return self._signal(measure, positions)
        if measure in PATTERNS:
            return wording.matching(self.funnel.rows["text"].take(positions), PATTERNS[measure])
        method: Callable[[Array], Array] = getattr(self, measure)
        return method(positions)

    def _signal(self, name: str, positions: Array) -> Array:
        """A file is decoded once, for all of its measures."""
        if name not in self._signals:
            rows, workers = self.funnel.rows, self.options.workers or usable_cores()
            found = measure_signals(self.dataset, rows.take(positions), SIGNALS[name], workers)
            for key, values in found.items():
                self._signals[key] = np.zeros(len(rows))
                self._signals[key][positions] = values
        return np.asarray(self._signals[name][positions])

    @cached_property
    def _words(self) -> Words:
        return Words.of(self.funnel.rows["text"])

    def _sides(self, positions: Array) -> Array:
        return np.stack([to_numpy(self.funnel.rows[side].take(positions)) for side in ("width", "height")])

    def other_format(self, positions: Array) -> Array:
        return ~among(self.funnel.rows["extension"].take(positions), pa.array(self.options.formats))

    def short_side(self, positions: Array) -> Array:
        return np.asarray(self._sides(positions).min(0))

    def long_side(self, positions: Array) -> Array:
        return np.asarray(self._sides(positions).max(0))

    def aspect(self, positions: Array) -> Array:
        return np.asarray(self.long_side(positions) / self.short_side(positions))

    def duration(self, positions: Array) -> Array:
        return to_numpy(self.funnel.rows["duration"].take(positions))

    def word_count(self, positions: Array) -> Array:
        return np.asarray(self._words.lengths[positions])

    def blocked(self, positions: Array) -> Array:
        return np.asarray(self._words.containing(self._blocked)[positions])

    def repetition(self, positions: Array) -> Array:
        return np.asarray(wording.repetition(self._words)[positions])

    def perplexity(self, positions: Array) -> Array:
        from synth.models.perplexity import perplexities

        options, texts = self.options, self.funnel.rows["text"].take(positions).combine_chunks()
        distinct, model = texts.dictionary_encode(), self.funnel.pinned(options.language_model)
        device = current().device(options.device)
        found = perplexities(
            model, distinct.dictionary.to_pylist(), device, options.batch_size, options.workers
        )
        return np.asarray(found[to_numpy(distinct.indices)])

    def agreement(self, positions: Array) -> Array:
        from synth.models.image_text import ImageText

        options = self.options
        scorer = ImageText(self.funnel.pinned(options.image_text_model), current().device(options.device))
        return scorer.agreement(
            self.dataset, self.funnel.rows.take(positions), options.batch_size, options.workers
        )
