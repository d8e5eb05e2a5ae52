"""The filter's last step: replacing names by general terms, in the rows that are left."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.filters.funnel import Funnel
from synth.curate.filters.general_terms import Generaliser, Span, plain_start
from synth.curate.filters.rule_options import RuleOptions
from synth.curate.overlay import overlay, spill
from synth.data.columns import to_numpy
from synth.data.digest import sha256
from synth.engine.processes import current
from synth.errors import SynthError
from synth.measure.words import ORIGINAL_TEXT, Words

if TYPE_CHECKING:
    from synth.models.entities import Tagger

NO_MODEL = "none"


def generalise(funnel: Funnel, options: RuleOptions, terms: dict[str, str]) -> None:
    """The texts that change wait in a temporary file until the dataset is written."""
    has_text = ~funnel.rows.is_null("text")
    if not has_text.any():
        raise SynthError("There are no captions to rewrite: the rows have no text.")
    which = funnel.left & has_text
    finder, rewrite = NameFinder(funnel, options), Generaliser(terms)
    outcomes = [np.zeros((2, 0), bool)]

    def rewritten() -> Iterator[pa.Table]:
        yield funnel.rows.slice(0, 0, ["text", "sha256"])
        for batch in funnel.batches(which, ["text", "media", "sha256"]):
            old = batch["text"].to_pylist()
            names = finder([*dict.fromkeys(old)])
            new = pa.array([rewrite(text, names.get(text, ())) for text in old], pa.string())
            differs = to_numpy(pc.not_equal(new, batch["text"]))
            too_short = differs & (Words.of(new).lengths < (options.min_words or 1))
            outcomes.append(np.array([usable := differs & ~too_short, too_short]))
            yield _with_text(batch.filter(usable), new.filter(usable))

    texts = spill(rewritten())
    changed, emptied = np.zeros((2, len(which)), bool)
    changed[which], emptied[which] = np.hstack(outcomes)
    if finder.needs_capitals:
        funnel.notes.append(
            f"{finder.model_name} finds names by their capitals, but these texts are all in lower case."
        )
    if changed.any():
        old, new = (
            rows["text"][0].as_py() for rows in (funnel.rows.subset(changed).take([0]), texts.take([0]))
        )
        funnel.lasting_notes.append(
            f"Texts rewritten in general terms: {len(texts):,}, such as '{old[:120]}' to '{new[:120]}'. "
            f"The column {ORIGINAL_TEXT} has the originals, and --no-generalise turns this off."
        )
    rows = funnel.rows.map(_original_text, ORIGINAL_TEXT, "text")
    funnel.rows = overlay(rows, np.flatnonzero(changed), texts, keep_others=True)
    reason = "too few words without names and numbers"
    funnel.drop(reason, {reason: emptied})
    funnel.facts["rewritten"] = len(texts)


def _with_text(batch: pa.Table, texts: pa.Array) -> pa.Table:
    """Where the text is the sample itself, and not a caption, its hash changes with it."""
    is_content = pc.equal(batch["media"], "text").fill_null(False)
    hashes = pa.array([sha256(text.encode()) for text in texts.to_pylist()], pa.string())
    return pa.table({"text": texts, "sha256": pc.if_else(is_content, hashes, batch["sha256"])})


def _original_text(batch: pa.Table) -> pa.Table:
    return pa.table({ORIGINAL_TEXT: pc.coalesce(*batch.columns)})


class NameFinder:
    """Named-entity recognition by `--name-model`, which is loaded for the first texts."""

    def __init__(self, funnel: Funnel, options: RuleOptions) -> None:
        self._funnel, self._options = funnel, options
        self.model_name, self.needs_capitals = "", False
        """Whether the model is cased, and every text so far was in lower case."""

    @cached_property
    def _tagger(self) -> "Tagger":
        from synth.models.entities import Tagger

        pretrained = self._funnel.pinned(self._options.name_model)
        tagger = Tagger(pretrained, current().device(self._options.device))
        self.model_name, self.needs_capitals = pretrained.model.name, tagger.cased
        return tagger

    def __call__(self, texts: list[str]) -> dict[str, list[Span]]:
        options = self._options
        if options.name_model.lower() == NO_MODEL:
            return {}
        tagger = self._tagger
        self.needs_capitals &= all(text == text.lower() for text in texts)
        is_ordinary = cache(tagger.is_ordinary)
        asked = {text: plain_start(text, is_ordinary) for text in texts}
        asked = {text: plain for text, plain in asked.items() if not tagger.cased or plain != plain.lower()}
        found = tagger.entities([*asked.values()], options.batch_size, options.workers)
        return {
            text: [(e.start, e.stop, e.kind) for e in entities if e.confidence >= options.name_confidence]
            for text, entities in zip(asked, found, strict=True)
        }
