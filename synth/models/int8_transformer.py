"""A transformer encoder's layers as an ONNX graph whose linear layers compute in int8.

Each token is scaled by its own peak as it passes. So there is nothing to calibrate, and the rest of the batch
makes no difference to a result.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper
from safetensors import safe_open

from synth.data.columns import Array
from synth.models.onnx_builder import GraphBuilder
from synth.models.onnx_session import onnx_session

INPUT, CONTRIB = "input", "com.microsoft"
OPSET, IR_VERSION = 18, 8
LEAST_GELU, TINY = np.float32(-0.17), np.float32(1e-12)
LAST = np.array([-1])


class Layer(NamedTuple):
    weight: Array
    bias: Array

    def scaled(self, factors: Array) -> "Layer":
        """The linear layer whose outputs are this one's, each times its factor."""
        return Layer(self.weight * factors[:, None], self.bias * factors)


class Int8Transformer(GraphBuilder):
    """Values in the graph are float32 `[batch, tokens, width]`.

    Args:
        folder: Holds `model.safetensors`.
        heads: The number of attention heads.
        epsilon: That of the layer norms.
    """

    def __init__(self, folder: Path, heads: int, epsilon: float) -> None:
        super().__init__("encoder")
        self._file: Any = safe_open(folder / "model.safetensors", "numpy")
        self._heads, self._epsilon = heads, epsilon

    def tensor(self, name: str) -> Array:
        return np.asarray(self._file.get_tensor(name), np.float32)

    def layer(self, name: str) -> Layer:
        weight, bias, names = self.tensor(f"{name}.weight"), f"{name}.bias", self._file.keys()
        return Layer(weight, self.tensor(bias) if bias in names else np.zeros(len(weight), np.float32))

    def norm(self, x: str, name: str) -> str:
        return self("LayerNormalization", x, *self.layer(name), epsilon=self._epsilon)

    def first_token(self, x: str) -> str:
        return self("Slice", x, np.array([0]), np.array([1]), np.array([1]))

    def attention(self, x: str, layers: list[Layer], output: Layer, first_only: bool = False) -> str:
        """`layers` give the queries, keys and values. `first_only` skips all queries but the first."""
        given = self._quantised(x)
        query, key, value = (self._product(given, layer) for layer in layers)
        query = self.first_token(query) if first_only else query
        mixed = self("MultiHeadAttention", query, key, value, num_heads=self._heads, domain=CONTRIB)
        return self._product(self._quantised(mixed), output)

    def feed_forward(self, x: str, first: Layer, second: Layer) -> str:
        return self.after_gelu(self("Gelu", self._product(self._quantised(x), first), domain=CONTRIB), second)

    def after_gelu(self, x: str, layer: Layer) -> str:
        """A linear layer. Measured from GELU's least value, its inputs need no sign, which gains a bit."""
        return self._product(self._quantised(self("Sub", x, LEAST_GELU), signed=False), layer, LEAST_GELU)

    def convolution(self, x: str, layer: Layer, stride: int) -> str:
        """With no padding, and after a GELU. It is a linear layer on runs of tokens."""
        outputs, _, size = layer.weight.shape
        ends = [*range(1 - size, 0), 2**31]
        taps = [self("Slice", x, [tap], [end], [1], [stride]) for tap, end in enumerate(ends)]
        linear = Layer(layer.weight.swapaxes(1, 2).reshape(outputs, -1), layer.bias)
        return self.after_gelu(self("Concat", *taps, axis=2), linear)

    def exact(self, x: str, layer: Layer) -> str:
        """A linear layer in float32."""
        return self("Add", self("MatMul", x, layer.weight.T), layer.bias)

    def _quantised(self, x: str, signed: bool = True) -> tuple[str, str, np.uint8]:
        """Bytes, each token's step between them, and the byte that stands for zero."""
        peaks = self("ReduceMax", self("Abs", x) if signed else x, LAST)
        steps = self("Div", self("Max", peaks, TINY), np.float32(127 if signed else 255))
        zero = np.uint8(128 * signed)
        return self("QuantizeLinear", self("Div", x, steps), np.float32(1), zero), steps, zero

    def _product(self, given: tuple[str, str, np.uint8], layer: Layer, offset: Any = 0) -> str:
        """AVX2 adds the products of two neighbouring weights in 16 bits. So that this never saturates, and
        every CPU gets the same sums, the magnitudes of such a pair add up to 128 at most.
        """
        values, steps, zero = given
        sizes = np.abs(layer.weight)
        scales = np.maximum((sizes[:, ::2] + sizes[:, 1::2]).max(1), TINY) / 127
        weights = np.rint(layer.weight / scales[:, None])
        bias = layer.bias + offset * weights.sum(1) * scales
        factors = (values, weights.astype(np.int8).T, np.float32(1), scales, zero)
        return self("Add", self("Mul", self("MatMulIntegerToFloat", *factors, domain=CONTRIB), steps), bias)

    def session(self, output: str) -> Any:
        ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in (INPUT, output))
        graph = self.graph(*ends)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)]
        return onnx_session(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION))
