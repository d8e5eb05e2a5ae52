"""Applying rules, the cheapest first, each to the rows that the ones before it left."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from synth.curate.filters import text_rules
from synth.curate.filters.funnel import Funnel
from synth.curate.filters.rule_options import PRESETS, RuleOptions
from synth.curate.filters.signals import join_measures, measure_signals
from synth.data.cache_entries import cache_entry
from synth.data.columns import Array, among, codes, to_numpy
from synth.data.dataset import Dataset
from synth.data.digest import digest, sha256
from synth.data.parts import PLACE
from synth.engine.processes import current
from synth.errors import SynthError, some
from synth.measure.words import Words
from synth.models.vector_cache import VectorCache

BatchMeasure = Callable[[pa.Table], Array]


@dataclass(frozen=True)
class Rule:
    option: str
    """One that starts with min_ or max_ is a limit on the measure. For any other, the measure is a mask."""
    needs: str
    measure: str
    """What is measured. A limit's values are stored in a column of this name."""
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
WORD_MEASURES = ("word_count", "blocked", "repetition")
PATTERNS = {
    "boilerplate": text_rules.BOILERPLATE,
    "hashtags": text_rules.HASHTAG,
    "profanity": text_rules.PROFANITY,
}


def is_on(option: str, value: Any) -> bool:
    return not (value is None or value is False or value == [] or (option, value) == ("min_agreement", -1))


class RuleChecker:
    """Each rule reads the columns that it needs a batch at a time, and keeps a number for each row."""

    def __init__(self, options: RuleOptions, dataset: Dataset, funnel: Funnel, blocked: list[str]) -> None:
        self.options, self.dataset, self.funnel, self._blocked = options, dataset, funnel, blocked
        limits = {r: blocked if r.option == "blocked_words" else getattr(options, r.option) for r in RULES}
        self._limits = {rule: limit for rule, limit in limits.items() if is_on(rule.option, limit)}
        self._measured: dict[str, tuple[Array, Array]] = {}
        """For each measure that a rule still needs, a mask of rows and their values."""

    def apply_rules(self) -> None:
        skipped, subjects = [], self._subjects()
        for rule, limit in [*self._limits.items()]:
            if subjects[rule.needs].any():
                # A missing caption is too short; the other rules have nothing to say about it.
                self._apply(rule, self.funnel.left & (subjects[rule.needs] | (rule.option == "min_words")))
            elif PRESETS.get(self.options.preset or "", {}).get(rule.option) == limit:
                skipped.append(rule.needs)
            else:
                flag = rule.option.replace("_", "-")
                raise SynthError(f"--{flag} is a rule for {rule.needs}, and these rows have none.")
        if skipped and self.options.preset == "captions":
            kinds = some(dict.fromkeys(skipped))
            self.funnel.notes.append(
                f"These rows have no {kinds}, so the preset's rules for those were skipped."
            )

    def _apply(self, rule: Rule, which: Array) -> None:
        values = self._values(rule.measure, which) if which.any() else np.zeros(0, bool)
        limit, end, step = self._limits.pop(rule), rule.option[:4], rule.reason
        if all(later.measure != rule.measure for later in self._limits):
            self._measured.pop(rule.measure, None)
        if end in ("min_", "max_"):
            # Of two limits on one measure, the first sees more rows.
            is_stored = any(f"({rule.measure} " in earlier["step"] for earlier in self.funnel.steps)
            if rule.measure != "duration" and not is_stored:
                self.funnel.record(rule.measure, which, values)
            values = values < limit if end == "min_" else values > limit
            step += f" ({rule.measure} {'<' if end == 'min_' else '>'} {limit:g})"
        failed = np.zeros_like(which)
        failed[which] = values
        self.funnel.drop(step, {rule.reason: failed})

    def _subjects(self) -> dict[str, Array]:
        rows = self.funnel.rows
        images, audio = rows.equals("media", "image"), rows.equals("media", "audio")
        needs_text = any(rule.needs in ("text", "captioned images") for rule in self._limits)
        text = ~rows.is_null("text") if needs_text else np.zeros_like(images)
        found = {"files": images | audio, "images": images, "audio": audio, "text": text}
        return {k: v & self.funnel.left for k, v in (found | {"captioned images": images & text}).items()}

    def _values(self, measure: str, which: Array) -> Array:
        """A file is decoded, or a text split into words, once for all the measures that need that."""
        if measure not in self._measured:
            found = self._measure(measure, which)
            self._measured |= {name: (which, values) for name, values in found.items()}
        measured, values = self._measured[measure]
        return values if measured is which else values[which[measured]]

    def _measure(self, measure: str, which: Array) -> dict[str, Array]:
        if measure in SIGNALS:
            rows = self.funnel.rows.subset(which)
            return measure_signals(self.dataset, rows, SIGNALS[measure], self.options.workers)
        if measure in WORD_MEASURES:
            return join_measures(map(self._word_measures, self.funnel.batches(which, ["text"])), which.sum())
        function, names = self._batch_measure(measure)
        return join_measures(({measure: function(b)} for b in self.funnel.batches(which, names)), which.sum())

    def _word_measures(self, batch: pa.Table) -> dict[str, Array]:
        words, needed = Words.of(batch["text"]), {rule.measure for rule in self._limits}
        measures: dict[str, Callable[[], Array]] = {
            "word_count": lambda: words.lengths.astype(np.int32),
            "blocked": lambda: words.containing(self._blocked),
            "repetition": lambda: text_rules.repetition(words),
        }
        return {name: measure() for name, measure in measures.items() if name in needed}

    def _batch_measure(self, measure: str) -> tuple[BatchMeasure, list[str]]:
        """A function of a batch, and the columns that it reads."""
        if measure in PATTERNS:
            return lambda batch: text_rules.matching(batch["text"], PATTERNS[measure]), ["text"]
        if measure == "perplexity":
            return self._perplexity(), ["text"]
        if measure == "agreement":
            return self._agreement(), ["media", "text", *PLACE]
        formats = pa.array(self.options.formats, pa.string())
        measures: dict[str, BatchMeasure] = {
            "other_format": lambda batch: ~among(batch["extension"], formats),
            "short_side": lambda batch: _sides(batch).min(0),
            "long_side": lambda batch: _sides(batch).max(0),
            "aspect": lambda batch: _sides(batch).max(0) / _sides(batch).min(0),
            "duration": lambda batch: to_numpy(batch["duration"]),
        }
        return measures[measure], ["extension", "width", "height", "duration"]

    def _perplexity(self) -> BatchMeasure:
        """They are cached by each text's hash."""
        options, model = self.options, self.funnel.pinned(self.options.language_model)
        device = current().device(options.device)
        cache = VectorCache(cache_entry("measures", digest("perplexity", model.model.revision, device), self))

        def compute(texts: list[str]) -> Array:
            from synth.models.perplexity import perplexities

            return perplexities(model, texts, device, options.batch_size, options.workers)[:, None]

        def measure(batch: pa.Table) -> Array:
            numbers, texts = codes(batch["text"])
            keys = pa.array([sha256(text.encode()) for text in texts], pa.string())
            found = cache.get_or_compute(keys, lambda missing: compute([texts[i] for i in missing]))
            return np.asarray(found[numbers, 0])

        return measure

    def _agreement(self) -> BatchMeasure:
        from synth.models.image_text import ImageText

        options = self.options
        scorer = ImageText(self.funnel.pinned(options.image_text_model), current().device(options.device))
        return lambda batch: scorer.agreement(self.dataset, batch, options.batch_size, options.workers)


def _sides(batch: pa.Table) -> Array:
    return np.stack([to_numpy(batch[side]) for side in ("width", "height")])
