"""A trained network as an ONNX graph from samples to probabilities, features included."""

import json
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import onnx
from onnx import helper
from torch.nn.utils import fuse_conv_bn_eval

from synth.models.onnx_builder import GraphBuilder
from synth.spotting.detector import SPECTROGRAM
from synth.training.networks import Classifier, ResidualBlock, TcResNet, TemporalConv
from synth.training.spectrograms import BANDS, EPSILON, FLOOR, FRAME, HOP, hann_window, mel_filters

OPSET, IR_VERSION = 17, 8
"""The first opset that has STFT."""
FEATURES, LEVELS, NETWORK, OUTPUT = "features", "levels", "network", "output"
"""The graph's sections. A node's name begins with that of its section."""


class _GraphBuilder(GraphBuilder):
    def conv(self, x: str, layer: TemporalConv) -> str:
        fused = fuse_conv_bn_eval(*layer)
        weights = (values.detach().numpy() for values in fused.parameters())
        return self("Conv", x, *weights, strides=fused.stride, pads=2 * fused.padding)


def to_onnx(network: Classifier) -> onnx.ModelProto:
    add = _GraphBuilder(FEATURES)
    signal = add("Unsqueeze", "samples", np.array([2], np.int64))
    spectra = add("STFT", signal, np.int64(HOP), hann_window(), np.int64(FRAME))
    add("MatMul", add("ReduceSumSquare", spectra, axes=[3], keepdims=0), mel_filters(), to=SPECTROGRAM)

    add.section = LEVELS
    peak = add("Add", add("ReduceMax", SPECTROGRAM, axes=[1, 2]), np.float32(EPSILON))
    logs = add("Log", add("Add", add("Div", SPECTROGRAM, peak), np.float32(FLOOR)))
    x = add("Sub", logs, add("ReduceMean", logs, axes=[1, 2]))
    x = add("Unsqueeze", add("Transpose", x, perm=[0, 2, 1]), np.array([2], np.int64))

    add.section = NETWORK
    body = cast(TcResNet, network.body)
    x = add.conv(x, body.stem)
    for block in cast(Iterable[ResidualBlock], body.blocks):
        through = add.conv(add("Relu", add.conv(x, block.first)), block.second)
        x = add("Relu", add("Add", through, add.conv(x, block.shortcut)))
    weight, bias = (values.detach().numpy() for values in network.head.parameters())
    x = add("Conv", add("GlobalAveragePool", x), weight[:, :, None, None], bias)

    add.section = OUTPUT
    add("Softmax", add("Flatten", x), to="probabilities")
    graph = helper.make_graph(
        add.nodes,
        "spotter",
        [_floats("samples", "batch", "samples")],
        [_floats("probabilities", "batch", len(bias))],
        add.constants,
        value_info=[_floats(SPECTROGRAM, "batch", "frames", BANDS)],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="synth")


def with_metadata(model: onnx.ModelProto, about: dict[str, Any]) -> bytes:
    """The serialised model, with each value as JSON in its metadata."""
    helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return bytes(model.SerializeToString())


def _floats(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
