"""Running a keyword model that `synth spotter` exported, over audio of any length."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from synth.data.checksums import changed_files
from synth.data.columns import Array
from synth.errors import SynthError
from synth.models.onnx_session import onnx_session
from synth.training.spectrograms import RATE

STEP, AVERAGED = 1280, 3
"""A window starts every 80 ms, and a score is the mean of three windows' probabilities."""
SPECTROGRAM, BY_STEP = "mel_power", "probabilities_by_step"
WINDOWS_AT_ONCE = 128
MODEL, SMALL, INT8 = MODEL_FILES = "model.onnx", "model-small.onnx", "model-int8.onnx"


def model_file(path: Path) -> Path:
    """The file itself, or the model in a folder of `synth spotter` or of a recipe that ran it."""
    for file in (path, path / MODEL, path / "stages" / "spotter" / MODEL):
        if file.is_file():
            return file
    raise SynthError(f"There is no keyword model at {path}. `synth spotter` makes one.")


@dataclass(frozen=True)
class Detection:
    """One firing of a detector.

    Attributes:
        keyword: The keyword with the highest score.
        score: The keyword's score when it first reached the threshold.
        start_s: The start of the audio that gave this score, in seconds from the start of the recording.
        end_s: The end of that audio, which is when a live detector fires.
    """

    keyword: str
    score: float
    start_s: float
    end_s: float


class KeywordDetector:
    """A streaming keyword detector. It keeps no state between calls, so threads can share one.

        detector = KeywordDetector.open("models/wake")
        for detection in detector.detections(blocks):
            print(detection.keyword, detection.end_s)

    Args:
        model: The bytes of an ONNX file that `synth spotter` wrote. `open` takes a path.
        name: What to call the file in an error.

    Attributes:
        labels: The classes, in the order of the scores' columns.
        keywords: The labels that are keywords.
        columns: Each keyword's position among the labels.
        threshold: The detection threshold that `synth spotter` suggests.
        window: The length of the model's input, in samples.
        context: The number of samples at the start of a window that come before the keyword.
        step: The number of samples from one score to the next.
        rest: The refractory period: the minimum number of steps between two detections.
    """

    def __init__(self, model: bytes, name: object = "The file") -> None:
        import onnx
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

        try:
            graph = onnx.load_model_from_string(model)
            about = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
            self.labels: list[str] = about["labels"]
            self.keywords: list[str] = about["keywords"]
            self.language: str | None = about["language"]
            self.spellings: list[str] = about.get("spellings", [])
            self.threshold: float = about["threshold"]
            self.window: int = about["window_samples"]
            self.step: int = about["step_samples"]
            self.averaged: int = about["averaged_windows"]
            self.context: int = about.get("context_samples", 0)
            self.rest: int = about.get("rest_steps", -(-self.window // self.step))
            self.columns = [self.labels.index(keyword) for keyword in self.keywords]
            self._run = _by_step(graph) if "context_samples" in about else _by_window(graph, about)
        except (DecodeError, KeyError, ValueError) as error:
            raise SynthError(f"{name} is not a keyword model that `synth spotter` made.") from error

    @classmethod
    def open(cls, path: str | Path) -> "KeywordDetector":
        """Load a model, and check that it is as it was written.

        Args:
            path: The folder that `synth spotter` wrote, or one of its ONNX files.
        """
        path = model_file(Path(path).expanduser())
        if path.name in changed_files(path.parent):
            raise SynthError(
                f"{path} has changed since `synth spotter` wrote it. Run that command again or, if you "
                "edited the model, give it another name."
            )
        return cls(path.read_bytes(), path)

    def detections(self, blocks: Iterable[Array], threshold: float | None = None) -> Iterator[Detection]:
        """Yield each detection as it happens. Detections are at least `rest` steps apart.

        Args:
            blocks: One recording or a live stream, as for `scores`.
            threshold: The score at which to fire. By default, the suggested one.
        """
        threshold, first, ready = self.threshold if threshold is None else threshold, 0, 0
        for piece in self.scores(blocks):
            scores = piece[:, self.columns]
            for step in np.flatnonzero(scores.max(1) >= threshold).tolist():
                if first + step >= ready:
                    ready, start = first + step + self.rest, int(self.start(np.array(first + step)))
                    keyword, score = self.keywords[scores[step].argmax()], float(scores[step].max())
                    yield Detection(keyword, score, max(start, 0) / RATE, (start + self.span) / RATE)
            first += len(piece)

    def scores(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """Score one recording, and yield the scores in pieces `[steps, labels]`.

        The recording is padded with silence, so that a word at either end also appears in mid-window.

        Args:
            blocks: Mono samples at 16 kHz and any level, in blocks of any size. A block is scored when the
                next arrives or the recording ends.
        """
        margin = np.zeros(self._margin, np.float32)
        waiting, recent = np.pad(margin, (self.context, 0)), np.zeros((0, len(self.labels)), np.float32)
        for block in _ending_with(blocks, margin):
            waiting = np.concatenate([waiting, block], dtype=np.float32)
            while (count := min((len(waiting) - self.window) // self.step + 1, WINDOWS_AT_ONCE)) > 0:
                heard = self._run(waiting[None, : self.window + (count - 1) * self.step])
                waiting, recent = waiting[count * self.step :], np.concatenate([recent, heard])
                if len(recent) >= self.averaged:
                    yield sliding_window_view(recent, self.averaged, axis=0).mean(2)
                    recent = recent[len(recent) - self.averaged + 1 :]

    def best(self, wave: Array) -> Array:
        """Each label's highest score in a clip.

        Args:
            wave: Mono samples at 16 kHz.
        """
        return np.asarray(np.max([scores.max(0) for scores in self.scores([wave])], 0))

    def start(self, steps: Array) -> Array:
        """Where each score's span starts. It is negative in the silence before the recording.

        Args:
            steps: Positions among a recording's scores, counted across the pieces.
        """
        return np.asarray(steps * self.step - self._margin)

    @property
    def span(self) -> int:
        """The number of samples that one score covers, not counting the context."""
        return self.window - self.context + (self.averaged - 1) * self.step

    @property
    def _margin(self) -> int:
        return (self.span + self.step + 1) // 2


def _by_step(graph: Any) -> Callable[[Array], Array]:
    """From samples `[1, T]` to the probabilities of each window in them."""
    session = onnx_session(graph)
    return lambda samples: session.run([BY_STEP], {"samples": samples})[0][0]


def _by_window(graph: Any, about: dict[str, Any]) -> Callable[[Array], Array]:
    """The same for a model of format 1, which takes single windows. They share one spectrogram."""
    import onnx

    cut = onnx.utils.Extractor(graph).extract_model
    front = onnx_session(cut(["samples"], [SPECTROGRAM]))
    back = onnx_session(cut([SPECTROGRAM], ["probabilities"]))
    frames, stride = about["window_frames"], about["step_samples"] // about["frame_hop_samples"]

    def run(samples: Array) -> Array:
        windows = sliding_window_view(front.run(None, {"samples": samples})[0][0], frames, axis=0)[::stride]
        return np.asarray(back.run(None, {SPECTROGRAM: np.ascontiguousarray(windows.swapaxes(1, 2))})[0])

    return run


def _ending_with(blocks: Iterable[Array], end: Array) -> Iterator[Array]:
    """The last block carries the end with it, so that a short clip takes one run of the model."""
    last = end[:0]
    for block in blocks:
        if np.ndim(block) != 1:
            raise SynthError(f"Give blocks of mono samples, each of one dimension, not {np.shape(block)}.")
        if len(last):
            yield last
        last = block
    yield np.concatenate([last, end])
