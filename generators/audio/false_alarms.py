"""The generator that cuts out the moments at which a keyword model fires."""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data import audio
from synth.data.columns import Array, Columns, with_columns
from synth.data.digest import digest
from synth.data.parts import PLACE
from synth.data.record import Model
from synth.data.rows import Rows
from synth.engine.draws import Draws
from synth.engine.generator import Augmenter, Batch, Prepared, Rendered, Slots
from synth.engine.options import LocalPath, Role
from synth.errors import SynthError
from synth.spotting.detector import KeywordDetector, model_file
from synth.spotting.mine import MIN_SCORE, MOST_CLIPS, MinScore
from synth.spotting.recordings import excerpt
from synth.spotting.scanning import revision_of, saying, scan, unread
from synth.training.spectrograms import RATE

FOUND = ("start_s", "alarm_score", "alarm_keyword")


class FalseAlarms(Augmenter):
    """Cut the clips that trigger a keyword model out of recordings, unlabelled and highest score first."""

    name = "false-alarms"
    reads_other_columns = False
    media = "audio"
    libraries = ("onnxruntime", "soxr", "soundfile")
    may_be_blank = True
    part_size, batch_sizes = 1024, {"cpu": 1024, "cuda": 1024}

    model: Annotated[LocalPath, Role.PINNED]
    """The folder that `synth spotter` wrote, or one of its ONNX files. Replay does not need it."""
    min_score: MinScore = MIN_SCORE
    """Cut out clips that score at least this. Clips below the model's threshold are useful hard negatives
    too."""

    def job(self) -> str:
        return digest(self.options_digest(), revision_of(model_file(self.model)), self.count)

    def prepare(self) -> Prepared:
        if self.views or self.per_class:
            raise SynthError(
                "--views and --per-class do not apply, since each false alarm gives one clip. Use --count."
            )
        path, rows = model_file(self.model), self.training_rows
        detector = KeywordDetector.open(path)
        notes = [note for member in self.source.lineage for note in unread(member)]
        spoken = rows.compute(lambda batch: saying(batch, detector.keywords), "label", "text")
        if spoken.any():
            notes.append(f"{spoken.sum():,} recordings are skipped: their label or text has a keyword.")
        rows, seconds = rows.subset(~spoken), detector.span / RATE
        found: list[tuple[float, str, int, str]] = []
        fired = 0
        for batch in rows.batches(["id", *PLACE]):
            peaks = scan(
                detector, self.source, batch, partial(self._peaks, detector), self.workers, "listening"
            )
            for parent, own in zip(batch["id"].to_pylist(), peaks, strict=True):
                fired += sum(score >= detector.threshold for score, *_ in own)
                found += [(score, parent, start, keyword) for score, start, keyword in own]
            found = heapq.nlargest(self.count or MOST_CLIPS, found)
        hours = (pc.sum(rows["duration"]).as_py() or 0) / 3600
        if not found:
            raise SynthError(
                f"The model never scored {self.min_score:g} or more in {hours:.3g} hours of audio. "
                "Give more recordings, or lower --min-score."
            )
        notes.append(
            f"False alarms at the model's threshold in {hours:.3g} hours: {fired:,}. "
            f"Clips cut out: {len(found):,}, with scores down to {found[-1][0]:.2f}."
        )
        values = {"found": [[*each] for each in found], "seconds": seconds}
        return Prepared(values, [Model(name=str(path), revision=revision_of(path))], notes)

    def _peaks(self, detector: KeywordDetector, pieces: Iterator[Array]) -> list[tuple[float, int, str]]:
        """Each one's score, first sample and keyword."""
        from scipy.signal import find_peaks

        scores = np.concatenate([*pieces])
        steps = find_peaks(np.pad(scores.max(1), 1), self.min_score, distance=detector.rest)[0] - 1
        return [
            (round(float(top.max()), 4), int(start), detector.keywords[top.argmax()])
            for top, start in zip(scores[steps], detector.start(steps), strict=True)
        ]

    def slots(self) -> Slots:
        found: list[Any] = self.prepared.values.get("found", [])  # none, until `prepare` has listened
        scores, parents, starts, keywords = ([each[i] for each in found] for i in range(4))
        bases = self.training_rows.take(self.training_rows.find(parents))
        index = np.maximum(np.array(starts, int), 0)
        bases = with_columns(bases, dict(zip(FOUND, (index / RATE, scores, keywords), strict=True)))
        draws = self._own(Draws.of_names(parents)).at(np.array(starts, int))
        return Slots(Rows.of(bases), np.arange(len(found)), index, draws)

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        return {name: bases[name] for name in FOUND} | {"label": [None] * len(bases)}

    def render(self, batch: Batch) -> Sequence[Rendered]:
        """A recording's clips are cut together, since a compressed one is decoded whole."""
        parents, starts, results = batch.parents().to_pylist(), batch["start_s"], {}
        for row in sorted(range(len(batch)), key=lambda row: parents[row]["id"]):
            wave = excerpt(self.source, parents[row], starts[row], self.prepared.values["seconds"])
            results[row] = Rendered(audio.encode(wave, RATE)) if len(wave) else Rendered(rejected="empty")
        return [results[row] for row in range(len(batch))]
