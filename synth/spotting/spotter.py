"""`synth spotter`: from a keyword data set to a model that a device can run."""

import shlex
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveFloat, PositiveInt, PrivateAttr

from synth.data.columns import among, equals
from synth.data.labels import UNKNOWN
from synth.data.outputs import output_folder
from synth.data.spare import set_aside
from synth.data.storage import Location
from synth.engine.measure import Measure
from synth.engine.options import Input, Role
from synth.engine.stage import Run
from synth.errors import SynthError
from synth.measure.trial import training_rows
from synth.models.pins import ModelName
from synth.models.pretrained import Pretrained
from synth.report.schema import Report
from synth.spotting import trained_on
from synth.spotting.background import BackgroundSplit, is_background
from synth.spotting.detector import INT8, MODEL
from synth.spotting.scanning import audio_rows

CLIPS_A_STEP, FEWEST_STEPS, MOST_STEPS = 3, 100, 3000
TEACHER, NO_TEACHER = "openai/whisper-tiny", "none"
FALSE_ALARMS_PER_HOUR = 0.5


class Spotter(Measure):
    """Train a keyword model in two sizes, one of which fits 256 KB, and export them as ONNX."""

    name = "spotter"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """Labelled clips, as `synth kws` makes them. Every label but `_unknown_` and `_silence_` is a keyword."""
    window: float | None = Field(None, ge=0.25, le=30)
    """The maximum length of a keyword, in seconds. By default, the median length of the keyword clips."""
    steps: PositiveInt | None = None
    """Training steps, each on 128 s of audio. By default one per three clips, limited to between 100 and
    3,000."""
    teacher: Annotated[ModelName, Role.ADDED] = TEACHER
    """The Whisper model whose encoder is distilled into the small model and included in the large one. With
    `none`, only the small model is trained."""
    false_alarms_per_hour: Annotated[PositiveFloat | None, Role.ADDED] = None
    """The target false alarm rate for choosing the threshold, measured on held-out audio from `synth kws
    --background`. By default 0.5."""

    _out: Location = PrivateAttr()
    _files: dict[str, bytes] = PrivateAttr()

    def default_out(self) -> Location:
        return output_folder(self.name, self.job())

    def run(self, run: Run) -> Report:
        self._out = run.folder
        return super().run(run)

    def advice(self, out: Location) -> list[str]:
        place = shlex.quote(str(out))
        return [
            f"The model is {out / MODEL}. For a microcontroller, take {out / INT8}.",
            f"synth listen {place}  # try it with a microphone",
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
        background = BackgroundSplit.of(training_rows(rows.filter(is_background(rows))), self.seed)
        if self.false_alarms_per_hour and not len(background.held_out):
            raise SynthError(
                "--false-alarms-per-hour needs background audio to count false alarms in, and the dataset "
                "has too little. Add some with `synth kws WORD --background RECORDINGS`."
            )
        rows = background.unrelated(rows.filter(~is_background(rows)))
        training, held_out = self._training_and_held_out(rows, keywords)
        spoken = training.filter(among(training["label"], pa.array(keywords)))
        seconds = float(self.window or np.clip(np.median(spoken["duration"]), 0.25, 30))
        teacher = None if self.teacher == NO_TEACHER else Pretrained.find(self.teacher)

        from synth.models.onnx_builder import with_metadata
        from synth.spotting.evaluation import Evaluation
        from synth.spotting.models import KeywordModels

        steps = self.steps or int(np.clip(len(training) // CLIPS_A_STEP, FEWEST_STEPS, MOST_STEPS))
        learned = pa.concat_tables([training, background.training])
        models = KeywordModels.train(
            self.source,
            learned,
            labels,
            keywords,
            seconds,
            teacher,
            steps,
            self.seed % 2**32,
            device,
            self.workers,
        )
        metadata: dict[str, Any] = models.timing | {
            "labels": labels,
            "keywords": keywords,
            "language": self._speech_option("language"),
            "spellings": self._speech_option("spellings") or [],
            "threshold": 0.5,
            "teacher": teacher and teacher.model.model_dump(mode="json"),
            "dataset": self.source.fingerprint,
        }
        test = rows.filter(equals(rows["split"], "test"))
        drafts = {name: with_metadata(graph, metadata) for name, graph in models.graphs.items()}
        goal = self.false_alarms_per_hour or FALSE_ALARMS_PER_HOUR
        evaluation = Evaluation(self.source, drafts, training, held_out, test, background, goal, self.workers)
        self._files = {
            name: with_metadata(graph, metadata | {"threshold": evaluation.threshold(name)})
            for name, graph in models.graphs.items()
        }
        self._files[trained_on.FILE] = trained_on.listed(
            self.source, pa.concat_tables([learned, background.held_out])
        )
        memory = {"weights": len(self._files[INT8])} | models.activation_bytes
        return evaluation.report(metadata | {"steps": steps, "path": str(self._out / MODEL)}, memory)

    def files(self) -> dict[str, bytes]:
        return self._files

    def _training_and_held_out(self, rows: pa.Table, keywords: list[str]) -> tuple[pa.Table, pa.Table]:
        """The rows to learn from, and those to choose the threshold on. Test rows are in neither."""
        training, validation = training_rows(rows), rows.filter(equals(rows["split"], "validation"))
        if len({*among(validation["label"], pa.array(keywords))}) == 2:
            return training, validation
        aside = set_aside(training, self.seed)
        return training.filter(~aside), training.filter(aside)

    def _speech_option(self, name: str) -> Any:
        """An option of the `tts` stage that spoke the keywords. Mining needs their language and spellings."""
        speech = [member for member in self.source.lineage if member.record.stage == "tts"]
        return next(filter(None, (member.record.options.get(name) for member in speech)), None)
