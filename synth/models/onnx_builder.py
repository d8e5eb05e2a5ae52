"""Writing an ONNX graph node by node."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 17, 8
"""The first opset that has STFT."""


class GraphBuilder:
    def __init__(self, section: str) -> None:
        self.section = section
        """A node's name begins with that of its section."""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node, and return its output's name. An input that is not a string becomes a constant."""
        name = f"{self.section}{len(self.nodes)}"
        names = [value if isinstance(value, str) else f"{name}_{i}" for i, value in enumerate(inputs)]
        for constant, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array.astype(np.float32) if array.dtype == np.float64 else array
                self.constants.append(numpy_helper.from_array(array, constant))
        self.nodes.append(helper.make_node(operator, names, [output or name], name, **attributes))
        return output or name

    def cut(self, x: str, axis: int, start: int, end: int = 2**31) -> str:
        return self("Slice", x, [start], [end], [axis])

    def graph(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, self.section, inputs, outputs, self.constants)

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        opsets, graph = [helper.make_opsetid("", OPSET)], self.graph(inputs, outputs)
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="synth")


def floats(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def with_metadata(model: onnx.ModelProto, about: dict[str, Any]) -> bytes:
    """The serialised model, with each value as JSON in its metadata."""
    helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return bytes(model.SerializeToString())
