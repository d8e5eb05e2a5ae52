"""For each generated sample, a few real rows that it may copy, and how alike they are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from synth.curate.duplicates import pictures, sounds
from synth.curate.duplicates.comparing import CopyFinder
from synth.curate.duplicates.originals import CANDIDATES, Originals
from synth.data.columns import Array
from synth.data.rows import Rows
from synth.engine.executor import distributed_ranges
from synth.engine.processes import current
from synth.models.embedding import Part
from synth.models.vectors import unit
from synth.search.minhash import Shingles
from synth.search.neighbours import nearest
from synth.search.pairs import Pairs

ROWS_AT_ONCE, SEARCHED_AT_ONCE = 32, 16_384


class NearestReal:
    """Pairs join a row of `made` (later) with a row of `real` (earlier)."""

    def __init__(self, stage: CopyFinder, made: Part, real: Part, kind: str, method: str) -> None:
        self.stage, self.made, self.real, self.kind, self.method = stage, made, real, kind, method
        self.count, self.device = len(made[1]), current().device(stage.device)

    def __call__(self, ancestors: Pairs) -> tuple[Pairs, Array]:
        """The pairs, these among them, and `[pairs, 2]`: their likeness on the whole and at its worst."""
        if self.method == "embedding":
            vectors = self._embeddings()
            pairs = Pairs.joined([ancestors, self._closest(vectors)])
            scores = self._by_runs(
                pairs, lambda a, b: np.vecdot(vectors[a], vectors[self.count + b]).clip(-1, 1)
            )
        elif self.kind == "image":
            embedded = [self._closest(self._embeddings())] if self.method == "auto" else []
            return self._pictures(Pairs.joined([ancestors, *embedded]))
        elif self.kind == "audio":
            pairs = Pairs.joined([ancestors, self._closest(self._fingerprints())])
            scores = self._by_runs(pairs, self._sound_likeness)
        else:
            texts = Shingles(Rows.stack([self.made[1], self.real[1]]))
            pairs = Pairs.joined([ancestors, self._closest_texts(texts)])
            scores = texts.jaccard(pairs.later, self.count + pairs.earlier)
        return pairs, np.c_[scores, scores]

    def _embeddings(self) -> Array:
        return unit(self.stage.vectors([self.made, self.real], proposing=self.method != "embedding"))

    def _closest(self, vectors: Array) -> Pairs:
        """`vectors` are those of the made rows, then those of the real ones."""

        def work(run: range) -> Pairs:
            found = nearest(vectors[run], vectors[self.count :], CANDIDATES, self.device)[1]
            return Pairs(np.repeat(run, found.shape[1]), found.ravel(), np.zeros(found.size, np.float32))

        return Pairs.joined(
            distributed_ranges(work, self.count, SEARCHED_AT_ONCE, self.stage.workers, "searching")
        )

    def _closest_texts(self, texts: Shingles) -> Pairs:
        """Exact, by an index of the real texts' word triples. A text that shares none has no nearest."""
        real = self.count + np.arange(len(self.real[1]))
        overlapping = texts.overlaps(real)
        found = distributed_ranges(
            lambda run: overlapping(np.array(run)).closest(CANDIDATES),
            self.count,
            ROWS_AT_ONCE,
            self.stage.workers,
            "searching",
        )
        pairs = Pairs.joined(found)
        return Pairs(pairs.later, pairs.earlier - self.count, pairs.similarity)

    def _by_runs(self, pairs: Pairs, compare: Callable[[Array, Array], Any]) -> Array:
        def work(run: range) -> Any:
            return compare(pairs.later[run], pairs.earlier[run])

        return np.concatenate(
            distributed_ranges(work, len(pairs), 8 * ROWS_AT_ONCE, self.stage.workers, "comparing")
        )

    def _fingerprints(self) -> Array:
        def of(part: Part) -> list[Array]:
            def work(run: range) -> Array:
                return np.stack([sounds.fingerprint(_wave(part, row)) for row in run])

            return distributed_ranges(work, len(part[1]), ROWS_AT_ONCE, self.stage.workers, "hashing")

        return unit(np.concatenate([*of(self.made), *of(self.real)]))

    def _sound_likeness(self, ours: Array, theirs: Array) -> list[float]:
        return [
            sounds.likeness(_wave(self.made, a), _wave(self.real, b))
            for a, b in zip(ours, theirs, strict=True)
        ]

    def _pictures(self, known: Pairs) -> tuple[Pairs, Array]:
        (dataset, rows), originals = self.made, Originals([self.real], self.stage.workers)
        current().on_main(
            lambda: len(originals.sketches(self.device))
        )  # the other processes find them cached

        def work(run: range) -> tuple[Pairs, Array]:
            samples = [*map(pictures.decode, dataset.read(rows.slice(run.start, len(run))))]
            given = known[np.arange(*np.searchsorted(known.later, [run.start, run.stop]))]
            given = Pairs(given.later - run.start, given.earlier, given.similarity)
            pairs = Pairs.joined([given, originals.candidates(samples, self.device)])
            return Pairs(pairs.later + run.start, pairs.earlier, pairs.similarity), originals.compare(
                samples, pairs
            )

        found = distributed_ranges(work, self.count, ROWS_AT_ONCE, self.stage.workers, "comparing")
        return Pairs.joined(pairs for pairs, _ in found), np.concatenate([scores for _, scores in found])


def _wave(part: Part, row: int) -> Array:
    return sounds.decode(part[0].read(part[1].slice(row, 1))[0])
