"""Cutting a part out of an ONNX graph."""

from collections.abc import Sequence
from typing import Any


def subgraph(model: Any, inputs: Sequence[str], outputs: Sequence[str]) -> Any:
    """The model that computes `outputs` from `inputs`. Those of no stated type are float32.

    onnx's `Extractor` does this too, but infers shapes and copies every weight first, which takes seconds.
    """
    from onnx import ModelProto, TensorProto, helper

    graph, needed, nodes = model.graph, {*outputs}, []
    for node in reversed(graph.node):
        if any(name in needed and name not in inputs for name in node.output):
            nodes.append(node)
            needed.update(_inputs_of(node))
    part = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    part.graph.name = graph.name
    part.graph.node.extend(reversed(nodes))
    part.graph.initializer.extend(tensor for tensor in graph.initializer if tensor.name in needed)
    part.graph.value_info.extend(value for value in graph.value_info if value.name in needed)
    own = {value.name: value for value in (*graph.value_info, *graph.input)}
    for values, names in ((part.graph.input, inputs), (part.graph.output, outputs)):
        values.extend(
            own.get(name) or helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names
        )
    return part


def _inputs_of(node: Any) -> list[str]:
    """With those that its branches read."""
    inner = (name for option in node.attribute for each in option.g.node for name in _inputs_of(each))
    return [*node.input, *inner]
