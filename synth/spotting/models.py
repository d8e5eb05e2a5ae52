"""From labelled clips to the graphs of a keyword model: large, small and in int8."""

from dataclasses import dataclass

import numpy as np
import onnx
import pyarrow as pa

from synth.data.dataset import Dataset
from synth.data.labels import UNKNOWN
from synth.models.pretrained import Pretrained
from synth.spotting.background import is_background, is_talk
from synth.spotting.detector import AVERAGED, INT8, MODEL, SMALL, STEP
from synth.spotting.frames import Clips, RunningSound, Words
from synth.spotting.int8 import activation_bytes, quantised
from synth.spotting.onnx_graph import large_graph, small_graph, window_of
from synth.spotting.streams import StreamSampler
from synth.spotting.teacher import SAMPLE, Teacher
from synth.spotting.training import train_small
from synth.spotting.verifier import train_verifier
from synth.spotting.verifier_windows import WindowCutter
from synth.spotting.whisper_encoder import WhisperEncoder
from synth.training.spectrograms import HOP, RATE, fixed_length

LAG_STEPS, CALIBRATION_CLIPS = 5, 256
"""The steps after a keyword's end in which it may be found; and the clips that set the ranges of int8."""


@dataclass(frozen=True)
class KeywordModels:
    graphs: dict[str, onnx.ModelProto]
    """By file name."""
    timing: dict[str, int]
    """How to run them, for their metadata."""
    activation_bytes: dict[str, int]

    @classmethod
    def train(
        cls,
        dataset: Dataset,
        rows: pa.Table,
        labels: list[str],
        keywords: list[str],
        seconds: float,
        pretrained: Pretrained | None,
        steps: int,
        seed: int,
        device: str,
        workers: int | None,
    ) -> "KeywordModels":
        """Train on these rows, whose keywords take up to `seconds`. `labels` orders the outputs."""
        length, unknown = round(seconds * RATE / HOP) * HOP, labels.index(UNKNOWN)
        rest, columns = -(-length // STEP), [labels.index(keyword) for keyword in keywords]
        heard, shuffled = (rest + LAG_STEPS) * STEP, np.random.default_rng(seed).permutation(len(rows))
        sample = fixed_length(dataset.read(rows.take(shuffled[: SAMPLE // length])), length)
        encoder = WhisperEncoder(pretrained, heard) if pretrained else None
        teacher = Teacher(encoder, sample, device) if encoder else None

        is_running = is_background(rows) | is_talk(rows)
        words = Words(
            Clips.read(dataset, rows.filter(~is_running), length, teacher, workers), labels, keywords, workers
        )
        running = (
            RunningSound(dataset, rows.filter(is_running), teacher, workers) if is_running.any() else None
        )
        others = [column for column in range(len(labels)) if column not in columns]
        network = train_small(
            StreamSampler(words, running, unknown, seed), len(labels), others, steps, device
        )

        small, window = small_graph(network), window_of(network)
        graphs = {MODEL: small}
        if encoder:
            cutter = WindowCutter(words, running, heard, unknown, seed)
            verifier = train_verifier(encoder, network, cutter, columns, steps, device, workers)
            graphs = {MODEL: large_graph(network, verifier, columns), SMALL: small}
        graphs[INT8] = quantised(
            small, np.pad(sample[:CALIBRATION_CLIPS], ((0, 0), (window, heard - length)))
        )
        timing = {"sample_rate": RATE, "window_samples": window, "context_samples": window - heard}
        timing |= {"step_samples": STEP, "averaged_windows": AVERAGED, "rest_steps": rest}
        return cls(graphs, timing, activation_bytes(small, window))
