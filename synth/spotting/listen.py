"""`synth listen`: a keyword model at work on a file or a microphone."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Self
from uuid import uuid4

import numpy as np
from pydantic import Field, PositiveFloat, PrivateAttr, model_validator

from synth import progress
from synth.data import audio
from synth.data.columns import Array
from synth.data.digest import digest, file_sha256
from synth.engine.measure import Measure
from synth.engine.options import LocalPath, Role
from synth.errors import SynthError, some
from synth.report.schema import Report, Table
from synth.spotting.detector import Detection, KeywordDetector
from synth.spotting.microphone import microphone_blocks
from synth.spotting.scanning import ModelFile, revision_of
from synth.training.spectrograms import RATE


class Listen(Measure):
    """Run a keyword model on a file or a microphone, and list what it hears."""

    name = "listen"
    uses_device = False

    model: Annotated[ModelFile, Role.POSITIONAL]
    """The folder that `synth spotter` wrote, or one of its ONNX files."""
    file: Annotated[LocalPath | None, Role.POSITIONAL] = None
    """An audio file of any length. Without one, it listens to the microphone until Ctrl-C."""
    microphone: str | None = None
    """The microphone's device number, or part of its name. By default, the system's default input."""
    threshold: float | None = Field(None, gt=0, le=1)
    """The score at which to fire. By default, the one that the model suggests."""
    seconds: PositiveFloat | None = None
    """Stop after this many seconds of audio."""

    _samples: int = PrivateAttr(0)
    _is_silent: bool = PrivateAttr(True)
    _session: str = PrivateAttr(default_factory=lambda: uuid4().hex)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file and self.microphone:
            raise SynthError("Give a file or --microphone, not both.")
        return self

    def job(self) -> str:
        sound = file_sha256(_checked(self.file)) if self.file else self._session
        return digest(self.options_digest(), revision_of(self.model), sound)

    def measure(self, device: str) -> Report:
        detector, found = KeywordDetector.open(self.model), list[Detection]()
        threshold = self.threshold or detector.threshold
        try:
            for detection in detector.detections(self._blocks(), threshold):
                found.append(detection)
                if not self.file:
                    keyword = progress.printable(detection.keyword)
                    progress.say(f"{_clock(detection.end_s)}  {keyword}  {detection.score:.2f}")
        except KeyboardInterrupt:
            if self.file:
                raise
        seconds = self._samples / RATE
        rows = [[_clock(d.start_s), _clock(d.end_s), d.keyword, f"{d.score:.2f}"] for d in found]
        notes = ["Every sample was zero. Is the microphone muted, or this program not allowed to use it?"]
        notes *= self._is_silent and self._samples > 0 and not self.file
        return Report(
            title=f"Listened for {some(detector.keywords)}",
            data={"detections": [*map(asdict, found)], "seconds": seconds, "threshold": threshold},
            tables=[Table(headings=["from", "to", "keyword", "score"], rows=rows)] * bool(rows),
            notes=[
                *notes,
                f"Detections in {_clock(seconds)}, at the threshold {threshold:g}: {len(found):,}.",
            ],
        )

    def _blocks(self) -> Iterator[Array]:
        limit = round(self.seconds * RATE) if self.seconds else None
        source = _file_blocks(_checked(self.file)) if self.file else microphone_blocks(self.microphone)
        with closing(source):
            for block in source:
                block = block[: limit - self._samples] if limit is not None else block
                self._samples += len(block)
                self._is_silent &= not block.any()
                yield block
                if self._samples == limit:
                    return


def _checked(path: Path) -> Path:
    if path.is_dir():
        raise SynthError(f"{path} is a folder. Give one audio file; `synth stream` takes many.")
    if not path.is_file():
        raise SynthError(f"There is no audio file at {path}.")
    return path


def _file_blocks(path: Path) -> Generator[Array, None, None]:
    with path.open("rb") as file:
        try:
            for block in audio.stream(file, RATE):
                if not np.isfinite(block).all():
                    raise SynthError("damaged audio: it holds NaN or infinite samples")
                yield block
        except SynthError as error:
            raise SynthError(f"{path}: {error}.") from error


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
