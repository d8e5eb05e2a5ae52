"""Kokoro's decoder, an iSTFTNet whose instance norms take their gain and bias from the style."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.models.onnx_session import onnx_session

from ..subgraph import subgraph
from .devices import layers_on
from .layers import EPSILON, Batch, Layers, read_kernel

PREFIX = "/decoder/decoder/"
CONTOURS = ("/encoder/Reshape_output_0", "/encoder/Reshape_1_output_0")
SOURCES = ("F0_conv", "N_conv", "generator/noise_convs.0", "generator/noise_convs.1")
"""Convolutions of pitch, loudness and the harmonic source. They stay in ONNX Runtime."""
HARMONICS, HARMONIC_SPECTRUM = (f"{PREFIX}generator/{node}_output_0" for node in ("Reshape_3", "Concat_3"))
WINDOW, HOP = 20, 5
SPECTRUM = f"{PREFIX}generator/conv_post/Conv_output_0"
ALPHA = re.compile(r"decoder\.decoder\.generator\.(\w+\.\d)\.alpha(\d\.\d)")


@dataclass(frozen=True)
class Frames:
    """An utterance, ready to be decoded."""

    text: Array
    """`[1, channels, frames]`."""
    contours: Array
    """Pitch and loudness, `[2, frames, 2]`."""
    style: Array
    moments: Any = None
    """What `decode` found in another utterance, to normalise with in place of this one's own."""


class IstftNet:
    def __init__(self, model: Any, device: str) -> None:
        from onnx import numpy_helper

        tensors = {tensor.name: tensor for tensor in model.graph.initializer}
        kernels, norms, alphas = {}, {}, {}
        for node in model.graph.node:
            name = node.name.removeprefix(PREFIX).rpartition("/")[0]
            if not node.name.startswith(PREFIX) or name in SOURCES or "istft" in name:
                continue
            if node.op_type in ("Conv", "ConvTranspose"):
                kernels[name] = read_kernel(node, tensors)
            elif node.op_type == "Gemm":
                norms[name.removesuffix("/fc")] = tensors[node.input[2]].dims[0] // 2
            elif parts := ALPHA.fullmatch(node.input[0]):
                alphas[f"generator/{parts[1]}/adain{parts[2]}"] = numpy_helper.to_array(tensors[parts[0]])
        ends = np.cumsum([*norms.values()])
        self._spans = {name: slice(end - norms[name], end) for name, end in zip(norms, ends, strict=True)}
        self._alphas = np.ones((1, ends[-1]), np.float32)
        for name, alpha in alphas.items():
            self._alphas[0, self._spans[name]] = alpha.ravel()
        outputs = [f"{name}/Conv" for name in SOURCES]
        outputs += [f"{name}/{node}" for node in ("Add_1", "Slice_1") for name in norms]
        outputs = [f"{PREFIX}{name}_output_0" for name in outputs]
        self._harmonics = onnx_session(subgraph(model, CONTOURS[:1], [HARMONICS]))
        silence = {CONTOURS[0]: np.zeros((1, 2), np.float32)}
        [unvoiced] = onnx_session(subgraph(model, CONTOURS[:1], [HARMONIC_SPECTRUM])).run(None, silence)
        self._unvoiced = unvoiced[0, :, 0]
        self._conditions = onnx_session(subgraph(model, [*CONTOURS, "style", HARMONIC_SPECTRUM], outputs))
        self._inverse_stft = onnx_session(subgraph(model, [SPECTRUM], ["waveform"]))
        self._layers = layers_on(device, kernels)

    def decode(self, utterances: Sequence[Frames]) -> list[tuple[Array, Array]]:
        """Each wave, and the moments that normalised it. Either all utterances bring moments, or none."""
        layers = self._layers.for_batch([each.text.shape[2] for each in utterances])
        *sources, styles = (
            layers.put(arrays) for arrays in zip(*map(self._condition, utterances), strict=True)
        )
        given = utterances[0].moments is not None
        moments = layers.put(
            [each.moments if given else np.zeros((2, styles.shape[2]), np.float32) for each in utterances]
        )
        run = _Pass(layers, self._spans, styles, layers.put([self._alphas]), moments, given)
        spectra = layers.get(run.spectrum(layers.put([each.text[0].T for each in utterances]), *sources))
        waves = [self._inverse_stft.run(None, {SPECTRUM: each.T[None]})[0].ravel() for each in spectra]
        return [*zip(waves, layers.get_whole(moments), strict=True)]

    def _condition(self, frames: Frames) -> list[Array]:
        """The four sources, and every norm's gain and bias as `[2, channels]`."""
        inputs = dict(zip(CONTOURS, frames.contours.reshape(2, 1, -1), strict=True), style=frames.style)
        [[harmonics]] = self._harmonics.run(None, {CONTOURS[0]: inputs[CONTOURS[0]]})
        outputs = self._conditions.run(None, inputs | {HARMONIC_SPECTRUM: self._spectrum(harmonics)})
        return [
            *(each[0].T for each in outputs[: len(SOURCES)]),
            np.concatenate(outputs[len(SOURCES) :], 1).reshape(2, -1),
        ]

    def _spectrum(self, wave: Array) -> Array:
        """Magnitudes and phases, `[1, channels, time]`. ONNX Runtime's STFT is very slow at this size.

        Where there is no pitch the wave is constant, and the graph's phases are those of its rounding errors.
        They shape the fricatives, so they are kept.
        """
        windows = np.lib.stride_tricks.sliding_window_view(wave, WINDOW)[::HOP]
        bins = np.fft.rfft(windows * np.hanning(WINDOW + 1)[:-1])
        bins = bins.round(10) + 0j  # neither rounding errors nor the sign of a zero may set a phase
        spectrum = np.concatenate([np.abs(bins), np.angle(bins)], 1, dtype=np.float32)
        spectrum[(windows == windows[:, :1]).all(1)] = self._unvoiced
        return spectrum.T[None]


@dataclass(frozen=True)
class _Pass:
    """One batch's way through the network. Each norm has a span of the channels of the three tables."""

    layers: Layers
    spans: dict[str, slice]
    styles: Batch
    alphas: Batch
    moments: Batch
    given: bool

    def spectrum(self, text: Batch, pitch: Batch, loudness: Batch, *harmonics: Batch) -> Batch:
        """Log magnitudes and phases."""
        layers = self.layers
        x = self._wide_block(layers.concatenate([text, pitch, loudness], 2), "encode")
        narrow_text = layers.convolve(text, "asr_res/asr_res.0")
        for block in range(4):
            x = layers.concatenate([x, narrow_text, pitch, loudness], 2)
            x = self._wide_block(x, f"decode.{block}", upsample=block == 3)
        for level, source in enumerate(harmonics):
            x = layers.convolve(layers.leaky_relu(x, 0.1), f"generator/ups.{level}")
            if level:
                x = layers.concatenate([x[:, 1:2], x], 1)
            x = x + self._snake_block(source, f"generator/noise_res.{level}")
            a, b, c = (self._snake_block(x, f"generator/resblocks.{3 * level + i}") for i in range(3))
            x = (a + b + c) / 3
        return layers.convolve(layers.leaky_relu(x, 0.01), "generator/conv_post")

    def _wide_block(self, x: Batch, name: str, upsample: bool = False) -> Batch:
        layers = self.layers
        shortcut = layers.convolve(x, f"{name}/conv1x1")
        for i in (1, 2):
            scale, shift = self._norm(x, f"{name}/norm{i}")
            x = layers.leaky_relu(x * scale + shift, 0.2)
            if upsample and i == 1:
                x = layers.convolve(x, f"{name}/pool")
                shortcut = layers.concatenate([shortcut] * 2, 2).reshape(*x.shape[:2], -1)
            x = layers.convolve(x, f"{name}/conv{i}")
        return (x + shortcut) * 0.5**0.5

    def _snake_block(self, x: Batch, name: str) -> Batch:
        for i in range(3):
            inner = self.layers.convolve(self._snake(x, f"{name}/adain1.{i}"), f"{name}/convs1.{i}")
            x = self.layers.convolve(self._snake(inner, f"{name}/adain2.{i}"), f"{name}/convs2.{i}", x)
        return x

    def _snake(self, x: Batch, name: str) -> Batch:
        return self.layers.snake(x, *self._norm(x, name), self.alphas[..., self.spans[name]])

    def _norm(self, x: Batch, name: str) -> tuple[Batch, Batch]:
        """The instance norm and the style, as a scale and a shift."""
        style, moments = self.styles[..., self.spans[name]], self.moments[..., self.spans[name]]
        if not self.given:
            moments[:, :1], moments[:, 1:] = self.layers.moments(x)
        scale = style[:, :1] / (moments[:, 1:] + EPSILON) ** 0.5
        return scale, style[:, 1:] - moments[:, :1] * scale
