"""For each generated sample, a few real rows that it may copy, and how alike they are."""

import numpy as np

from synth.curate.duplicates import pictures
from synth.curate.duplicates.comparing import CopyFinder
from synth.curate.duplicates.fingerprints import MediaComparer
from synth.curate.duplicates.originals import CANDIDATES, COLUMNS, Originals
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.parts import PLACE
from synth.data.rows import Rows
from synth.engine.executor import distributed_ranges, ranges
from synth.engine.processes import current
from synth.models.vectors import unit
from synth.search.minhash import Shingles
from synth.search.neighbours import NeighbourIndex
from synth.search.pairs import Pairs

ROWS_AT_ONCE, SEARCHED_AT_ONCE = 32, 16_384
Side = tuple[Dataset, Rows]


class NearestReal:
    """Pairs join a row of `made` (later) with a row of `real` (earlier)."""

    def __init__(self, stage: CopyFinder, made: Side, real: Side, kind: str, method: str) -> None:
        self.stage, self.made, self.real, self.kind, self.method = stage, made, real, kind, method
        self.count, self.device = len(made[1]), current().device(stage.device)

    def __call__(self, ancestors: Pairs) -> tuple[Pairs, Array]:
        """The pairs, these among them, and `[pairs, 2]`: their likeness on the whole and at its worst."""
        if self.method == "embedding":
            vectors = self._embeddings()
            pairs = Pairs.joined([ancestors, self._closest(vectors)])
            made, real = pairs.later, self.count + pairs.earlier
            runs = ranges(len(pairs), SEARCHED_AT_ONCE)
            scores = np.concatenate([np.vecdot(vectors[made[r]], vectors[real[r]]) for r in runs]).clip(-1, 1)
        elif self.kind == "image":
            embedded = [self._closest(self._embeddings())] if self.method == "auto" else []
            return self._pictures(Pairs.joined([ancestors, *embedded]))
        elif self.kind == "audio":
            clips = self._clips()
            pairs = Pairs.joined([ancestors, self._closest(unit(clips.fingerprints()["spectrum"]))])
            scores = clips.likeness(pairs.later, self.count + pairs.earlier)
        else:
            texts = Shingles(Rows.stack([self.made[1], self.real[1]]))
            pairs = Pairs.joined([ancestors, self._closest_texts(texts)])
            scores = texts.jaccard(pairs.later, self.count + pairs.earlier)
        return pairs, np.c_[scores, scores]

    def _embeddings(self) -> Array:
        parts = [(dataset, self.stage.rows_to_embed(rows)) for dataset, rows in (self.made, self.real)]
        return unit(self.stage.vectors(parts, proposing=self.method != "embedding"))

    def _closest(self, vectors: Array) -> Pairs:
        """`vectors` are those of the made rows, then those of the real ones."""
        index = NeighbourIndex(vectors[self.count :], self.device)

        def work(run: range) -> Pairs:
            found = index.nearest(vectors[run], CANDIDATES)[1]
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

    def _clips(self) -> MediaComparer:
        places = Rows.stack([self.made[1], self.real[1]]).load(PLACE)

        def read(row: int) -> bytes:
            return (self.made if row < self.count else self.real)[0].read(places.slice(row, 1))[0]

        return MediaComparer("audio", places["sha256"], read, self.stage.workers)

    def _pictures(self, known: Pairs) -> tuple[Pairs, Array]:
        dataset, places = self.made[0], self.made[1].load(PLACE)
        originals = Originals([(self.real[0], self.real[1].load(COLUMNS))], self.stage.workers)
        # The other processes then find the sketches cached.
        current().on_main(lambda: len(originals.sketches(self.device)))

        def work(run: range) -> tuple[Pairs, Array]:
            samples = [*map(pictures.decode, dataset.read(places.slice(run.start, len(run))))]
            given = known[np.arange(*np.searchsorted(known.later, [run.start, run.stop]))]
            given = Pairs(given.later - run.start, given.earlier, given.similarity)
            pairs = Pairs.joined([given, originals.candidates(samples, self.device)])
            scores = originals.compare(samples, pairs)
            return Pairs(pairs.later + run.start, pairs.earlier, pairs.similarity), scores

        found = distributed_ranges(work, self.count, ROWS_AT_ONCE, self.stage.workers, "comparing")
        return Pairs.joined(pairs for pairs, _ in found), np.concatenate([scores for _, scores in found])
