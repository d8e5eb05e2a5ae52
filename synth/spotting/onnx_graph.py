"""The trained networks as ONNX graphs from samples to probabilities, features included.

A graph takes a window's samples, or any number of steps more. `BY_STEP` has a row for each window in them.
"""

import numpy as np
import onnx
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from synth.models.onnx_builder import GraphBuilder, floats
from synth.spotting.detector import BY_STEP, STEP
from synth.spotting.network import (
    AHEAD,
    CENTRE,
    FLOOR,
    PAST,
    PRE_EMPHASIS,
    SCALE,
    STRIDE,
    CausalConv,
    StreamingNetwork,
)
from synth.spotting.verifier import Verifier
from synth.training.spectrograms import EPSILON, FRAME, HOP, hann_window, mel_filters

FEATURES, LEVELS, NETWORK, OUTPUT = "features", "levels", "network", "output"
"""The small graph's sections."""


def window_of(network: StreamingNetwork) -> int:
    """The samples behind one probability, in whole steps."""
    return (network.receptive_frames // STRIDE + 1) * STEP


def small_graph(network: StreamingNetwork) -> onnx.ModelProto:
    add = GraphBuilder(FEATURES)
    return _finished(add, _small(add, network), network.head.out_features)


def large_graph(network: StreamingNetwork, verifier: Verifier, columns: list[int]) -> onnx.ModelProto:
    """Where the small network gives a keyword more than the gate, the verifier's probabilities count."""
    add, classes = GraphBuilder(FEATURES), network.head.out_features
    first = _small(add, network)
    top = add("ReduceMax", add("Gather", first, columns, axis=2), axes=[2], keepdims=0)
    places = add("Transpose", add("NonZero", add("Greater", top, verifier.gate)))

    ask, skip = GraphBuilder("verifier"), GraphBuilder("unverified")
    by_step = ask("Reshape", "whole_steps", [0, -1, STEP])
    window, own = window_of(network) // STEP, verifier.length // STEP
    steps = ask("Add", ask("Unsqueeze", places, [1]), [[0, step] for step in range(window - own, window)])
    x = verifier.encoder.nodes(ask, ask("Flatten", ask("GatherND", by_step, steps)), verifier.length)
    x = ask("ReduceMean", ask("Reshape", x, [0, -1, 2, verifier.encoder.width]), axes=[2], keepdims=0)
    x = _as_image(ask, ask("Sub", x, verifier.mean))
    for layer in verifier.head.layers:
        x = _conv(ask, x, layer, padded=True)
    logits = ask("Flatten", _linear(ask, ask("GlobalMaxPool", x), verifier.head.head))
    branches = {
        "then_branch": (ask, ask("ScatterND", first, places, ask("Softmax", logits))),
        "else_branch": (skip, skip("Identity", first)),
    }
    graphs = {
        key: each.graph([], [floats(name, "batch", "steps", classes)])
        for key, (each, name) in branches.items()
    }
    return _finished(add, add("If", add("Greater", add("Size", places), 0), **graphs), classes)


def _small(add: GraphBuilder, network: StreamingNetwork) -> str:
    """Probabilities `[batch, steps, classes]`."""
    whole = add("Mul", add("Div", add("Shape", "samples", start=1), STEP), STEP)
    signal = add("Unsqueeze", add("Slice", "samples", [0], whole, [1], output="whole_steps"), [2])
    spectra = add("STFT", signal, HOP, hann_window(), FRAME)
    power = add("ReduceSumSquare", spectra, axes=[3], keepdims=0)
    filters = add("Cast", (mel_filters() * PRE_EMPHASIS).astype(np.float16), to=onnx.TensorProto.FLOAT)
    x = add("MatMul", power, filters)

    add.section = LEVELS
    loudest = add("Transpose", add("ReduceMax", x, axes=[2]), perm=[0, 2, 1])
    peak = add("Transpose", add("MaxPool", loudest, kernel_shape=[PAST + AHEAD + 1]), perm=[0, 2, 1])
    x = add("Div", add.cut(x, 1, PAST, -AHEAD), add("Add", peak, EPSILON))
    x = _as_image(add, add("Div", add("Add", add("Log", add("Add", x, FLOOR)), CENTRE), SCALE))

    add.section = NETWORK
    for layer in network.layers:
        x = _conv(add, x, layer, padded=False)
    x = _linear(add, x, network.head)

    add.section = OUTPUT
    return add("Softmax", add("Transpose", add("Squeeze", x, [2]), perm=[0, 2, 1]))


def _finished(add: GraphBuilder, by_step: str, classes: int) -> onnx.ModelProto:
    add("Gather", add("Identity", by_step, output=BY_STEP), -1, axis=1, output="probabilities")
    outputs = [floats("probabilities", "batch", classes), floats(BY_STEP, "batch", "steps", classes)]
    return add.model([floats("samples", "batch", "samples")], outputs)


def _as_image(add: GraphBuilder, x: str) -> str:
    return add("Unsqueeze", add("Transpose", x, perm=[0, 2, 1]), [2])


def _conv(add: GraphBuilder, x: str, layer: CausalConv, padded: bool) -> str:
    """Unpadded, it gives only the steps that have all their past."""
    fused = fuse_conv_bn_eval(layer.conv, layer.norm)
    weights = (values.detach().numpy() for values in fused.parameters())
    pads = [0, (layer.reach - layer.stride + 1) * padded, 0, 0]
    y = add("Relu", add("Conv", x, *weights, strides=fused.stride, dilations=fused.dilation, pads=pads))
    return add("Add", x if padded else add.cut(x, 3, layer.reach), y) if layer.is_residual else y


def _linear(add: GraphBuilder, x: str, layer: nn.Linear) -> str:
    return add("Conv", x, layer.weight.detach().numpy()[:, :, None, None], layer.bias.detach().numpy())
