"""Writing an ONNX graph node by node."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class GraphBuilder:
    """Collects nodes and constants. A node's name begins with the `section` that is set when it is added."""

    def __init__(self, section: str = "node") -> None:
        self.section = section
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, to: str = "", **attributes: Any) -> str:
        """Add a node, and return its output's name. An input that is not a string becomes a constant."""
        name = f"{self.section}{len(self.nodes)}"
        names = [value if isinstance(value, str) else f"{name}_{i}" for i, value in enumerate(inputs)]
        for constant, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), constant))
        self.nodes.append(helper.make_node(operator, names, [to or name], name, **attributes))
        return to or name
