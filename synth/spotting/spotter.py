"""`synth spotter`: from a keyword data set to a model that a device can run."""

import shlex
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt, PrivateAttr

from synth.data.columns import Array, among, codes, equals, to_numpy
from synth.data.labels import SILENCE, UNKNOWN
from synth.data.spare import set_aside
from synth.data.storage import Location
from synth.engine.measure import Measure
from synth.engine.options import Input, Role
from synth.engine.stage import Run
from synth.errors import SynthError
from synth.measure.trial import training_rows
from synth.report.schema import Report
from synth.spotting import trained_on
from synth.spotting.detector import AVERAGED, RATE, STEP
from synth.spotting.scanning import INT8, MODEL, audio_rows

PASSES, FEWEST_STEPS, MOST_STEPS = 400, 100, 3000
KEYWORD_SHARE, SILENCE_SHARE = 0.4, 0.08
"""Of the windows that keep their label. The keywords' share grows with their number."""
CALIBRATION = 256


class Spotter(Measure):
    """Train a small keyword model, and export it as ONNX in float and in int8."""

    name = "spotter"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """Labelled clips, as `synth kws` makes them. Every label but `_unknown_` and `_silence_` is a keyword."""
    window: float | None = Field(None, ge=0.25, le=30)
    """The seconds that the model hears at once. By default, the usual length of the keywords' clips."""
    steps: PositiveInt | None = None
    """Training steps of 128 windows. By default 400 passes over the clips, but from 100 to 3,000."""

    _out: Location = PrivateAttr()
    _files: dict[str, bytes] = PrivateAttr()

    def run(self, run: Run) -> Report:
        self._out = run.folder
        return super().run(run)

    def advice(self, out: Location) -> list[str]:
        place = shlex.quote(str(out))
        return [
            f"The model is {out / MODEL}, and in int8 {out / INT8}.",
            f"synth stream {place} --positives CLIPS --negatives RECORDINGS  # test it on real audio",
            f"synth mine {place} --recordings OTHERS --out MINED  # collect what it wrongly fires on",
        ]

    def measure(self, device: str) -> Report:
        rows = audio_rows(self.source)
        if unlabelled := rows["label"].null_count:
            raise SynthError(
                f"{unlabelled:,} clips have no label. Put each word's clips in a folder of its name."
            )
        labels = sorted({*training_rows(rows)["label"].to_pylist(), UNKNOWN})
        keywords = [label for label in labels if not label[0] == label[-1] == "_"]
        if not keywords or len(training_rows(rows)["label"].unique()) < 2:
            raise SynthError(
                "A keyword model needs training clips of a keyword and of at least one other class. "
                "`synth kws WORD --real RECORDINGS` makes such a set."
            )
        if "Truncate" in rows.column_names:  # in a stream, part of a keyword is not the keyword
            rows = rows.filter(rows["Truncate"].is_null())
        training, held_out = self._divided(rows, keywords)
        spoken = training.filter(among(training["label"], pa.array(keywords)))
        window = round(RATE * (self.window or np.clip(np.median(spoken["duration"]), 0.25, 30)))

        from synth.spotting.evaluation import Evaluation
        from synth.spotting.features import HOP, frames_in
        from synth.spotting.int8 import activation_bytes
        from synth.spotting.onnx_graph import described

        model, small, steps = self._trained(training, labels, keywords, window, device)
        about: dict[str, Any] = {"labels": labels, "keywords": keywords}
        about |= {"language": self._option("language"), "spellings": self._option("spellings") or []}
        about |= {"threshold": 0.5, "sample_rate": RATE, "window_samples": window, "step_samples": STEP}
        about |= {"averaged_windows": AVERAGED, "frame_hop_samples": HOP, "window_frames": frames_in(window)}
        about |= {"dataset": self.source.fingerprint}
        test = rows.filter(equals(rows["split"], "test"))
        review = Evaluation(self, described(model, about), described(small, about), training, held_out, test)
        about["threshold"] = review.threshold
        files = {MODEL: described(model, about), INT8: described(small, about)}
        memory = {"weights": len(files[INT8])} | activation_bytes(model, window)
        report = review.report(about | {"steps": steps, "path": str(self._out / MODEL)}, memory)
        files[trained_on.FILE] = trained_on.listed(self.source, training)
        self._files = files
        return report

    def files(self) -> dict[str, bytes]:
        return self._files

    def _divided(self, rows: pa.Table, keywords: list[str]) -> tuple[pa.Table, pa.Table]:
        """The rows to learn from, and those to choose the threshold on. Test rows are in neither."""
        training, validation = training_rows(rows), rows.filter(equals(rows["split"], "validation"))
        if len({*among(validation["label"], pa.array(keywords))}) == 2:
            return training, validation
        aside = set_aside(training, self.seed)
        return training.filter(~aside), training.filter(aside)

    def _trained(
        self, rows: pa.Table, labels: list[str], keywords: list[str], window: int, device: str
    ) -> tuple[Any, Any, int]:
        """The float graph, the int8 graph and the steps taken."""
        from synth.spotting.clips import TrainingClips, fitted
        from synth.spotting.int8 import quantised
        from synth.spotting.network import train
        from synth.spotting.onnx_graph import to_onnx
        from synth.spotting.window_sampler import BATCH, WindowSampler

        which, names = codes(rows["label"])
        classes = np.array([labels.index(name) for name in names])[which]
        keyword, speech = among(rows["label"], pa.array(keywords)), ~equals(rows["label"], SILENCE)
        weights = _balanced(to_numpy(rows["weight"]), which, keyword, speech)
        clips, seed = TrainingClips.read(self.source, rows, window, self.workers), self.seed % 2**32
        sampler = WindowSampler(clips, classes, weights, keyword, speech, labels.index(UNKNOWN), seed)
        steps = self.steps or int(np.clip(PASSES * len(rows) // BATCH, FEWEST_STEPS, MOST_STEPS))
        model = to_onnx(train(sampler, len(labels), steps, device))
        some = rows.take(np.random.default_rng(seed).permutation(len(rows))[:CALIBRATION])
        return model, quantised(model, fitted(self.source, some, window)), steps

    def _option(self, name: str) -> Any:
        """How the keywords were spoken, which mining must know."""
        speech = [member for member in self.source.lineage if member.record.stage == "tts"]
        return next(filter(None, (member.record.options.get(name) for member in speech)), None)


def _balanced(weights: Array, classes: Array, keyword: Array, speech: Array) -> Array:
    """Each class gets its share whatever its size, and a row's own weight counts within its class."""
    spoken = min(KEYWORD_SHARE + 0.04 * max(len(np.unique(classes[keyword])) - 3, 0), 0.7)
    weights = weights / np.bincount(classes, weights)[classes]
    for rows, share in (
        (keyword, spoken),
        (~speech, SILENCE_SHARE),
        (speech & ~keyword, 1 - spoken - SILENCE_SHARE),
    ):
        weights[rows] *= share / weights[rows].sum() if rows.any() else 0
    return np.asarray(weights / weights.sum())
