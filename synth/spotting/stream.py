"""`synth stream`: how a keyword model does when it listens all the time."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.data.columns import Array, among, equals
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.words import plain
from synth.engine.measure import Measure
from synth.engine.options import ONE_OR_MANY, Input, Role
from synth.errors import SynthError, some
from synth.report.schema import Report, Table
from synth.spotting.background import hours_in
from synth.spotting.detector import KeywordDetector
from synth.spotting.scanning import ModelFile, audio_rows, highest, revision_of, saying, scan, unread
from synth.spotting.trained_on import FILE as TRAINED_ON
from synth.spotting.trained_on import heard_before


class Stream(Measure):
    """Measure a keyword model's false reject rate and false alarms per hour on continuous audio."""

    name = "stream"
    uses_device = False

    model: Annotated[ModelFile, Role.POSITIONAL]
    """The folder that `synth spotter` wrote, or one of its ONNX files."""
    positives: Input
    """Clips that each contain a keyword once, in one folder per keyword. If the model has only one keyword,
    the clips need no labels."""
    negatives: Annotated[list[Input], ONE_OR_MANY, Field(min_length=1)]
    """Recordings without the keywords: talk, radio, music, a day's noise. The more hours, the better."""
    threshold: float | None = Field(None, gt=0, le=1)
    """The threshold at which to report the result. By default, the one that the model suggests."""

    def job(self) -> str:
        return digest(self.options_digest(), revision_of(self.model))

    def measure(self, device: str) -> Report:
        from synth.measure.scores import percent
        from synth.spotting.tradeoff import (
            Tradeoff,
            alarms_in,
            per_hour,
            rate,
            share_missed,
            thresholds_around,
        )

        detector, notes = KeywordDetector.open(self.model), list[str]()
        keywords, threshold = detector.keywords, self.threshold or detector.threshold
        positives, said = self._positives(keywords, notes)
        distinct = {dataset.fingerprint: dataset for dataset in self.negatives}.values()
        negatives = [(dataset, self._negatives(dataset, keywords, positives, notes)) for dataset in distinct]

        best = np.array([*scan(detector, self.positives, positives, highest, self.workers, "positives")])
        scores, thresholds = best[np.arange(len(said)), said], thresholds_around(threshold)
        count = partial(alarms_in, thresholds=thresholds, rest=detector.rest)
        alarms = np.array(
            [sum(scan(detector, *part, count, self.workers, "negatives")) for part in negatives]
        )
        hours = [hours_in(rows) for _, rows in negatives]
        tradeoff = Tradeoff(thresholds, alarms.sum(0), sum(hours), scores)
        chosen = int(np.searchsorted(thresholds, threshold))

        by_word = {keywords[i]: share_missed(scores[said == i], threshold) for i in np.unique(said)}
        by_source: dict[str, dict[str, Any]] = {
            dataset.name: {"hours": time, "false_alarms_per_hour": per_hour(int(found), time)}
            for (dataset, _), found, time in zip(negatives, alarms[:, chosen], hours, strict=True)
        }
        words = [[word, percent(missed)] for word, missed in by_word.items()]
        sources = [
            [name, f"{s['hours']:.3g}", rate(s["false_alarms_per_hour"])] for name, s in by_source.items()
        ]
        parts = [
            Table(title="By keyword", headings=["keyword", "false rejects"], rows=words),
            Table(title="By source", headings=["negatives", "hours", "false alarms an hour"], rows=sources),
        ]
        point = tradeoff.at(chosen)
        notes += [
            f"With {sum(hours):.3g} hours of audio, zero false alarms would show only that the rate is "
            f"below {per_hour(0, sum(hours))['high']:.3g} an hour. The intervals assume independent clips "
            "and alarms, and do not cover other speakers or other kinds of audio.",
            f"At the threshold {threshold:.4g}, the model misses {percent(point['false_rejects'])} of "
            f"{len(scores):,} keywords, and gives {rate(point['false_alarms_per_hour'])} false alarms "
            f"an hour in {sum(hours):.3g} hours of audio.",
        ]
        amounts = {"hours": sum(hours), "positives": len(scores)}
        return Report(
            title=f"Streaming test of {some(keywords)}",
            data=point | amounts | {"by_keyword": by_word, "by_source": by_source, "curve": tradeoff.curve()},
            tables=[tradeoff.table(chosen), *(table for table in parts if len(table.rows) > 1)],
            charts=[tradeoff.chart(chosen)],
            notes=notes,
        )

    def _positives(self, keywords: list[str], notes: list[str]) -> tuple[pa.Table, Array]:
        """The clips of keywords, and which keyword each holds."""
        rows = self._unheard(self.positives, notes)
        labels = rows["label"].fill_null(rows["text"]).to_pylist()
        numbers = {plain(word): i for i, word in enumerate(keywords)} | (
            {"": 0} if len(keywords) == 1 else {}
        )
        said = np.array([numbers.get(plain(label or ""), -1) for label in labels])
        if (said < 0).all():
            raise SynthError(
                f"No clip in {self.positives.name} is labelled {some(keywords)}; their labels are "
                f"{some(sorted({*filter(None, labels)}))}. Put each word's clips in a folder of its name."
            )
        if (said < 0).any():
            notes.append(
                f"{(said < 0).sum():,} of the positives are not labelled with a keyword, and are left out."
            )
        return rows.filter(said >= 0), said[said >= 0]

    def _negatives(
        self, dataset: Dataset, keywords: list[str], positives: pa.Table, notes: list[str]
    ) -> pa.Table:
        rows = self._unheard(dataset, notes)
        spoken = saying(rows, keywords) | among(rows["sha256"], positives["sha256"])
        if spoken.all():
            raise SynthError(f"Every clip in {dataset.name} holds a keyword, so none is a negative.")
        if spoken.any():
            notes.append(
                f"{spoken.sum():,} clips in {dataset.name} hold a keyword, so they are left out of the "
                "negatives."
            )
        return rows.filter(~spoken)

    def _unheard(self, dataset: Dataset, notes: list[str]) -> pa.Table:
        """A dataset's test rows if it has some, or else all; but nothing that the model learned from."""
        rows, name = audio_rows(dataset), dataset.name
        notes += [note for note in unread(dataset) if note not in notes]
        if (test := equals(rows["split"], "test")).any():
            rows = rows.filter(test)
        unlisted = f"No {TRAINED_ON} lies beside the model, so audio that it was trained on is not left out."
        notes += [unlisted] * (unlisted not in notes and not self.model.with_name(TRAINED_ON).is_file())
        known = heard_before(self.model, rows)
        if known.all():
            raise SynthError(f"The model was trained on the audio in {name}. Test it on other recordings.")
        if known.any():
            notes.append(
                f"The model was trained on {known.sum():,} recordings in {name}, which are left out."
            )
        if generated := int((~equals(rows["origin"], "real") & ~known).sum()):
            notes.append(f"{generated:,} clips in {name} are generated, so results on real audio may differ.")
        return rows.filter(~known)
