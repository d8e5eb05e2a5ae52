"""The lower half of Whisper's encoder as ONNX nodes, from samples to features of speech sounds.

One graph teaches the small network and then runs inside the large model, on stretches of any length.
"""

import math

import numpy as np
from safetensors.torch import load_file
from torchaudio.functional import melscale_fbanks

from synth.data.columns import Array
from synth.errors import SynthError
from synth.models.onnx_builder import GraphBuilder, floats
from synth.models.onnx_session import onnx_session
from synth.models.pretrained import Pretrained
from synth.models.recogniser import is_whisper
from synth.training.spectrograms import HOP, RATE

FRAME, MEL_HOP, PEAK = 400, 160, 0.5
LONGEST = 30 * RATE


class WhisperEncoder:
    def __init__(self, pretrained: Pretrained, longest: int) -> None:
        if longest > LONGEST:
            raise SynthError("Whisper hears under 30 s at once. Give a shorter --window, or --teacher none.")
        if not is_whisper(pretrained):
            raise SynthError(f"The teacher must be a Whisper model, and {pretrained.model.name} is not one.")
        with pretrained.loading():
            config = pretrained.config()
            self.width: int = config["d_model"]
            self._heads, self._layers = config["encoder_attention_heads"], -(-config["encoder_layers"] // 2)
            self._weights = {
                name.partition("encoder.")[2]: values.float().numpy()
                for file in pretrained.folder.glob("*.safetensors")
                for name, values in load_file(file).items()
                if name.removeprefix("model.").startswith("encoder.")
            }
            self._bands = self._weights["conv1.weight"].shape[1]

    def nodes(self, add: GraphBuilder, samples: str, length: int) -> str:
        """Samples `[N, length]` at any level, to normalised features `[N, length / HOP, width]`."""
        x = self._log_mel(add, samples)
        for name, stride in (("conv1", 1), ("conv2", 2)):
            x = _gelu(add, add("Conv", x, *self._of(name), strides=[stride], pads=[1, 1]))
        positions = self._weights["embed_positions.weight"][: length // HOP]
        x = add("Add", add("Transpose", x, perm=[0, 2, 1]), positions)
        for layer in (f"layers.{number}" for number in range(self._layers)):
            normalised = add("LayerNormalization", x, *self._of(f"{layer}.self_attn_layer_norm"))
            x = add("Add", x, self._attention(add, normalised, f"{layer}.self_attn"))
            normalised = add("LayerNormalization", x, *self._of(f"{layer}.final_layer_norm"))
            wide = _gelu(add, self._linear(add, normalised, f"{layer}.fc1"))
            x = add("Add", x, self._linear(add, wide, f"{layer}.fc2"))
        return add("LayerNormalization", x, np.ones(self.width))

    def _of(self, layer: str) -> list[Array]:
        return [self._weights[name] for name in (f"{layer}.weight", f"{layer}.bias") if name in self._weights]

    def _linear(self, add: GraphBuilder, x: str, layer: str) -> str:
        weight, *bias = self._of(layer)
        x = add("MatMul", x, weight.T)
        return add("Add", x, *bias) if bias else x

    def _attention(self, add: GraphBuilder, x: str, layer: str) -> str:
        size = self.width // self._heads

        def by_head(name: str, order: list[int]) -> str:
            projected = self._linear(add, x, f"{layer}.{name}_proj")
            return add("Transpose", add("Reshape", projected, [0, 0, self._heads, size]), perm=order)

        query, key, value = by_head("q", [0, 2, 1, 3]), by_head("k", [0, 2, 3, 1]), by_head("v", [0, 2, 1, 3])
        shares = add("Softmax", add("Mul", add("MatMul", query, key), size**-0.5))
        joined = add("Transpose", add("MatMul", shares, value), perm=[0, 2, 1, 3])
        return self._linear(add, add("Reshape", joined, [0, 0, self.width]), f"{layer}.out_proj")

    def _log_mel(self, add: GraphBuilder, samples: str) -> str:
        """The Fourier transform is a convolution, since ONNX Runtime's STFT is slow at this size."""
        peak = add("Add", add("ReduceMax", add("Abs", samples), axes=[1]), 1e-20)
        signal = add("Unsqueeze", add("Div", samples, peak), [1])
        waves = np.fft.rfft(np.diag(PEAK * np.hanning(FRAME + 1)[:-1])).T
        basis = np.concatenate([waves.real, waves.imag])[:, None]
        parts = add("Conv", signal, basis, strides=[MEL_HOP], pads=[FRAME // 2, FRAME // 2 - 1])
        filters = melscale_fbanks(len(waves), 0, RATE / 2, self._bands, RATE, "slaney", "slaney").numpy().T
        power = add("MatMul", np.tile(filters, 2), add("Mul", parts, parts))
        floor = add("Max", add("Mul", add("ReduceMax", power, axes=[1, 2]), 1e-8), 1e-10)
        return add("Add", add("Mul", add("Log", add("Max", power, floor)), 1 / math.log(10) / 4), 1.0)


class Embedder:
    """Runs the encoder on stretches of one length."""

    def __init__(self, encoder: WhisperEncoder, length: int, device: str) -> None:
        add = GraphBuilder("encoder")
        features = floats(encoder.nodes(add, "samples", length), "batch", length // HOP, encoder.width)
        self._session = onnx_session(add.model([floats("samples", "batch", length)], [features]), device)
        self._at_once = 256 if device.startswith("cuda") else max(12 * RATE // length, 1)

    def __call__(self, waves: Array) -> Array:
        batches = np.split(waves.astype(np.float32), range(self._at_once, len(waves), self._at_once))
        return np.concatenate([self._session.run(None, {"samples": batch})[0] for batch in batches])


def _gelu(add: GraphBuilder, x: str) -> str:
    return add("Mul", add("Mul", x, add("Add", add("Erf", add("Div", x, math.sqrt(2))), 1.0)), 0.5)
