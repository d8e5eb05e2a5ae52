"""Kokoro's graph cut in three, so that a word can be planned in a sentence and rendered without it.

The decoder normalises every channel over the whole utterance. Given one short word, that takes out what sets
the word apart: vowels drift to the middle, and a final stop grows into a syllable. So the decoder can also
be given the means and variances that it found in a sentence by the same speaker.
"""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.errors import SynthError
from synth.models.onnx_session import onnx_session

from .subgraph import subgraph
from .vocoder.istftnet import CONTOURS, Frames, IstftNet

RATE, SAMPLES_A_FRAME = 24_000, 600
TOKENS = ("/encoder/Transpose_output_0", "/encoder/text_encoder/Transpose_2_output_0")
CONTEXT, MOST_TEXTS = "/encoder/bert_encoder/Add_output_0", 512
"""BERT's output does not depend on the speaker, so that of recent texts is kept."""
DURATIONS = "/encoder/predictor/ReduceSum_output_0"
PROSODY_FRAMES, TEXT_FRAMES = "/encoder/MatMul_output_0", "/encoder/MatMul_1_output_0"


class KokoroNetwork:
    def __init__(self, file: Path, device: str, fast: bool) -> None:
        import onnx

        model = onnx.load(file)
        if {*TOKENS, CONTEXT, DURATIONS, *CONTOURS} - {
            name for node in model.graph.node for name in node.output
        }:
            raise SynthError("This revision of Kokoro has a graph that Synth does not know.")
        encoder = onnx_session(subgraph(model, ["input_ids"], [CONTEXT, TOKENS[1]]))
        self._encode = lru_cache(MOST_TEXTS)(lambda ids: encoder.run(None, {"input_ids": np.array([ids])}))
        self._reader = onnx_session(subgraph(model, ["input_ids", CONTEXT, "style"], [TOKENS[0], DURATIONS]))
        self._prosody = onnx_session(subgraph(model, [PROSODY_FRAMES, "style"], CONTOURS))
        self.decoder = IstftNet(model, device) if fast else OnnxDecoder(model, device)

    def read(self, ids: Sequence[int], style: Array) -> tuple[Array, Array, Array]:
        """For each token: features for prosody and for sound, both `[1, channels, tokens]`, and frames."""
        context, text = self._encode(tuple(ids))
        inputs = {"input_ids": np.array([ids]), CONTEXT: context, "style": style}
        prosody, durations = self._reader.run(None, inputs)
        return prosody, text, durations[0]

    def contours(self, prosody: Array, style: Array) -> Array:
        """Pitch and loudness, `[2, frames, 2]`: each has two values a frame."""
        contours = self._prosody.run(None, {PROSODY_FRAMES: prosody, "style": style})
        return np.stack(contours).reshape(2, -1, 2)


class OnnxDecoder:
    """The decoder as it was published, in float32."""

    def __init__(self, model: Any, device: str) -> None:
        decoder = subgraph(model, [TEXT_FRAMES, *CONTOURS, "style"], ["waveform"])
        self._moments = _open_moments(decoder.graph)
        self._session = onnx_session(decoder, device)

    def decode(self, utterances: Sequence[Frames]) -> list[tuple[Array, Any]]:
        """Each wave, and the moments that were found in it."""
        return [*map(self._decode, utterances)]

    def _decode(self, frames: Frames) -> tuple[Array, list[Array]]:
        inputs = {TEXT_FRAMES: frames.text, "style": frames.style, "given": np.array(bool(frames.moments))}
        inputs |= zip(CONTOURS, frames.contours.reshape(2, 1, -1), strict=True)
        unused = [np.zeros((1, 1, 1), np.float32)] * len(self._moments)
        inputs |= zip(self._moments, frames.moments or unused, strict=True)
        wave, *found = self._session.run(None, inputs)
        return wave.ravel(), found


def _open_moments(graph: Any) -> list[str]:
    """Make each mean over time an output, and let an input take its place. Returns those inputs."""
    from onnx import TensorProto, helper

    def value(name: str, kind: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, kind, None)

    names = []
    for place, node in reversed([*enumerate(graph.node)]):
        if node.op_type == "ReduceMean":
            used = node.output[0]
            node.output[0] = found = f"{used}/found"
            names.append(f"{used}/given")
            graph.node.insert(place + 1, helper.make_node("Where", ["given", names[-1], found], [used]))
            graph.output.append(value(found))
    graph.input.extend([value("given", TensorProto.BOOL), *map(value, names)])
    return names
