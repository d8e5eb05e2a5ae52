"""Dropping rows that match a concept, which is described in words, learned from examples, or both."""

from typing import Any

import numpy as np
import pyarrow as pa

from synth.curate.filters.answers import answers_by_row
from synth.curate.filters.concept_options import ConceptOptions
from synth.curate.filters.funnel import Funnel
from synth.curate.filters.threshold import FEWEST, LabelledVectors, missed, neighbours, quality, threshold_for
from synth.data.columns import Array, among, codes, concatenate
from synth.data.dataset import Dataset
from synth.engine.draws import random_keys
from synth.engine.processes import current
from synth.errors import SynthError
from synth.models.embedding import Part, kind_of, models_in

MATCHES, TO_CHECK, ANSWERED = "matches the concept", "matches the concept: please check", "labelled unwanted"
SCORE, NEAR_MISSED = "concept_score", "near_missed_example"
THINGS = ("something", "an object", "a place", "a scene", "a thing", "a shape", "a texture", "a view")
"""Some images are close to every text. A description must beat the mean of these."""
LOG_ODDS_PER_COSINE = 100
"""About what CLIP and SigLIP learn."""
RANDOM_NEGATIVES, DEFAULT_THRESHOLD = 1000, 0.9
RELATED = ["group", "sha256"]


class Concept:
    def __init__(self, options: ConceptOptions, dataset: Dataset, funnel: Funnel) -> None:
        self.options, self.dataset, self.funnel = options, dataset, funnel
        self.device = current().device(options.device)
        self.random_keys = random_keys(funnel.rows, f"filter/{options.seed}")
        self.answers, self.first = np.full((2, len(funnel.rows)), -1, np.int8)
        for path, answers in zip(options.answers, options.rounds, strict=True):
            if (given := answers_by_row(answers, funnel.rows)).max() < 0:
                raise SynthError(f"{path} names no row of the input, by id or by file.")
            if strangers := max(len(answers) - int((given >= 0).sum()), 0):
                funnel.notes.append(f"{strangers:,} answers in {path.name} name no row of the input.")
            self.answers = np.where(given < 0, self.answers, given)
            if (self.first == 1).sum() < FEWEST:
                self.first = self.answers

    def apply(self) -> None:
        from scipy.special import expit

        options, funnel, rows = self.options, self.funnel, self.funnel.rows
        if not funnel.left.any():
            return
        usable = np.where(rows.equals("split", "train"), self.answers, -1)
        seen = np.flatnonzero(funnel.left | (usable >= 0))
        parts, answers = [(self.dataset, options.rows_to_embed(rows.subset(seen), *RELATED))], usable[seen]
        for dataset, answer in ((options.like, 1), (options.unlike, 0)):
            if dataset is not None:
                parts.append((dataset, options.rows_to_embed(dataset.training_rows, *RELATED)))
                answers = np.r_[answers, np.full(len(parts[-1][1]), answer)]
        vectors, scores = self._embedded([part for part in parts if len(part[1])])
        related = concatenate(table.select(RELATED) for _, table in parts)
        labelled = self._examples(answers, seen, related)
        examples = LabelledVectors(
            vectors[labelled], answers[labelled] == 1, codes(related["group"].take(labelled))[0]
        )
        if examples.can_fit_probe:
            held_out, learned = examples.cross_validated(vectors, options.seed)
            learned[labelled] = held_out
            scores = scores + learned
        elif not options.unwanted:
            raise SynthError(
                f"Learning a concept needs at least {FEWEST} unwanted examples and {FEWEST} others, each "
                f"from a different group; there are {examples.unwanted.sum()} and "
                f"{(~examples.unwanted).sum()}."
            )
        threshold = self._threshold(scores, answers, seen)
        funnel.record(SCORE, seen, expit(scores[: len(seen)].astype(float)))

        unanswered = np.flatnonzero(funnel.left[seen] & (self.answers[seen] < 0))
        flagged, passed = (unanswered[(scores[unanswered] >= threshold) == side] for side in (True, False))
        near, closeness, unwanted = passed[:0], np.zeros(0), np.flatnonzero(answers == 1)
        if options.ask and len(passed) and len(unwanted):
            misses = vectors[unwanted[missed(scores[unwanted], threshold)]]
            near, closeness = neighbours(misses, vectors[passed], options.ask, self.device)
        funnel.record(NEAR_MISSED, seen[passed[near]], closeness)
        flagged = seen[flagged][np.argsort(self.random_keys[seen[flagged]])]
        answered = np.flatnonzero(self.answers == 1)
        funnel.drop(MATCHES, {ANSWERED: answered, TO_CHECK: flagged[: options.ask], MATCHES: flagged})

    def _threshold(self, scores: Array, answers: Array, seen: Array) -> float:
        """It is set on the first examples. Later ones were picked by their scores, and would mislead."""
        from scipy.special import expit, logit

        fair = np.ones(len(answers), bool)
        fair[: len(seen)] = (self.first[seen] >= 0) & (self.options.like is None)
        unwanted, fine = (scores[fair & (answers == answer)] for answer in (1, 0))
        if not self.options.threshold and len(unwanted) < FEWEST:
            unwanted = scores[answers == 1]
        if self.options.threshold or len(unwanted) < FEWEST:
            threshold = float(logit(self.options.threshold or DEFAULT_THRESHOLD))
        else:
            threshold = threshold_for(self.options.recall, unwanted)
        self._report(quality(unwanted, fine, threshold) | {"threshold": float(expit(threshold))})
        return threshold

    def _examples(self, answers: Array, seen: Array, related: pa.Table) -> Array:
        """Positions of the examples. If none was called fine at the outset, random rows count as such."""
        labelled = np.flatnonzero(answers >= 0)
        has_fine = self.options.unlike is not None or (self.first == 0).sum() >= FEWEST
        if has_fine or self.options.unwanted:
            return labelled
        free = ~among(related["sha256"], related["sha256"].take(labelled))[: len(seen)]
        free = np.flatnonzero(free & self.funnel.rows.equals("split", "train")[seen])
        negatives = free[
            np.argsort(self.random_keys[seen[free]])[: min(RANDOM_NEGATIVES, len(free) // 4 + FEWEST)]
        ]
        self.funnel.notes.append(
            f"{len(negatives):,} random rows were used as examples of what to keep. Give your own with "
            "--unlike."
        )
        return np.concatenate([labelled, negatives])

    def _embedded(self, parts: list[Part]) -> tuple[Array, Array]:
        """The vectors of all parts, and the log-odds that the descriptions give them."""
        options = self.options
        if not options.unwanted:
            found, model = options.embed(parts, self.device)
            self.funnel.models += models_in(model)
            return (vectors := np.concatenate(found)), np.zeros(len(vectors))
        if kind_of([rows for _, rows in parts]) != "image":
            raise SynthError(
                "--unwanted describes images. For sound or text, give examples with --like or --answers."
            )
        from synth.models.image_text import ImageText
        from synth.models.vectors import unit

        scorer = ImageText(self.funnel.pinned(options.image_text_model), self.device)
        vectors = unit(
            np.concatenate([scorer.images.embed(*p, options.batch_size, options.workers) for p in parts])
        )
        anything = scorer.of_texts([f"a photo of {thing}" for thing in THINGS]).mean(0)
        cosines = vectors @ np.vstack([scorer.of_texts([*options.unwanted, *options.wanted]), anything]).T
        against, favour = np.split(cosines, [len(options.unwanted)], axis=1)
        return vectors, LOG_ODDS_PER_COSINE * (against.max(1) - favour.max(1))

    def _report(self, facts: dict[str, Any]) -> None:
        self.funnel.facts["concept"] = facts
        line, count = (
            f"Rows match the concept if their {SCORE} is at least {facts['threshold']:.3g}.",
            facts["unwanted_examples"],
        )
        if count < FEWEST:
            line += f" The recall is unknown. To measure it, label at least {FEWEST} unwanted rows."
        else:
            line += (
                f" On held-out folds that catches {facts['recall']:.1%} of {count:,} unwanted examples "
                f"(at least {facts['recall_low']:.0%}, with 97.5% confidence)"
            )
            rate = facts["false_positive_rate"]
            line += "." if rate is None else f" and {rate:.1%} of {facts['fine_examples']:,} others."
            if not self.options.threshold and count < (needed := round(1 / (1 - self.options.recall)) - 1):
                line += f" A recall of {self.options.recall:.1%} takes at least {needed:,} unwanted examples."
        self.funnel.notes.append(line)
