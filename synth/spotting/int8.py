"""The model with its network in 8 bits, and the memory that it then needs."""

import copy
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime.quantization import quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from synth.data.columns import Array
from synth.models.onnx_session import onnx_session
from synth.spotting.network import AHEAD, PAST
from synth.spotting.onnx_graph import NETWORK, OUTPUT
from synth.training.spectrograms import BANDS, FRAME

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

    `streaming`: the features are computed frame by frame as the samples come, and the window's are kept
    throughout, in 8 bits. `whole_window`: the graph runs as it stands on one window's samples.
    """
    model = copy.deepcopy(model)
    made = [name for node in model.graph.node for name in node.output]
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, made))
    samples = np.zeros((1, window), np.float32)
    values = dict(zip(made, onnx_session(model).run(made, {"samples": samples}), strict=True))
    sizes = {name: each.size if name.startswith(NETWORK) else each.nbytes for name, each in values.items()}
    later = [node for node in model.graph.node if node.name.startswith((NETWORK, OUTPUT))]
    features = later[0].input[0]
    one_frame, levels = 4 * (FRAME + 3 * (FRAME // 2 + 1)), 4 * (PAST + AHEAD + 1) * BANDS
    return {
        "streaming": one_frame + levels + values[features].size + _peak(later, sizes | {features: 0}),
        "whole_window": _peak([*model.graph.node], sizes | {"samples": samples.nbytes}),
    }


def _peak(nodes: list[onnx.NodeProto], sizes: dict[str, int]) -> int:
    def alive(at: int) -> set[str]:
        made = {name for node in nodes[: at + 1] for name in (*node.input, *node.output)}
        return made & {*nodes[at].output, *(name for node in nodes[at:] for name in node.input)}

    return max(sum(sizes.get(name, 0) for name in alive(at)) for at in range(len(nodes)))
