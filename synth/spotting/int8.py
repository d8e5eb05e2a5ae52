"""The model with its network in 8 bits, and the memory that it then needs."""

import copy
import math
import tempfile
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime.quantization import quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from synth.data.columns import Array
from synth.spotting.detector import SPECTROGRAM
from synth.spotting.onnx_graph import FEATURES, NETWORK
from synth.training.spectrograms import FRAME

BUDGET = 256_000


def quantised(model: onnx.ModelProto, windows: Array) -> onnx.ModelProto:
    """Weights have a scale for each channel, and activations the range that `windows` give them."""
    batches = iter([{"samples": windows}])
    model = copy.deepcopy(model)
    add_pre_process_metadata(model)  # its batch norms are folded already
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantize_static(
            model,
            path,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            per_channel=True,
            nodes_to_quantize=[node.name for node in model.graph.node if node.name.startswith(NETWORK)],
        )
        return onnx.load(path)


def activation_bytes(model: onnx.ModelProto, window: int) -> dict[str, int]:
    """The most that is alive at once in the int8 form of this float model, with no tensor reused in place.

    `streaming`: the features are computed frame by frame as the samples come, and the window's spectrogram
    is kept throughout. `whole_window`: the graph runs as it stands on one window's samples.
    """
    model = copy.deepcopy(model)
    del model.graph.value_info[:]
    for dimension, size in zip(model.graph.input[0].type.tensor_type.shape.dim, (1, window), strict=True):
        dimension.dim_value = size
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    sizes = {
        value.name: math.prod(d.dim_value for d in value.type.tensor_type.shape.dim)
        * (1 if value.name.startswith(NETWORK) else 4)
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    later = [node for node in graph.node if not node.name.startswith(FEATURES)]
    one_frame = 4 * (FRAME + 3 * (FRAME // 2 + 1))
    return {
        "streaming": one_frame + sizes[SPECTROGRAM] + _peak(later, sizes | {SPECTROGRAM: 0}),
        "whole_window": _peak([*graph.node], sizes),
    }


def _peak(nodes: list[onnx.NodeProto], sizes: dict[str, int]) -> int:
    def alive(at: int) -> set[str]:
        made = {name for node in nodes[: at + 1] for name in (*node.input, *node.output)}
        return made & {*nodes[at].output, *(name for node in nodes[at:] for name in node.input)}

    return max(sum(sizes.get(name, 0) for name in alive(at)) for at in range(len(nodes)))
