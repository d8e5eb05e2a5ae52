"""Piper's decoder, a HiFi-GAN. Voices differ in its layout, so it is run node by node from their graph."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from synth.data.columns import Array

from .devices import layers_on
from .layers import Batch, Layers, read_kernel

ARITHMETIC: dict[str, Callable[[Batch, Batch], Batch]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Div": operator.truediv,
}
CONVOLUTIONS = ("Conv", "ConvTranspose")


def nodes_after(graph: Any, latents: str) -> list[Any]:
    reached, nodes = {latents}, []
    for node in graph.node:
        if reached.intersection(node.input):
            nodes.append(node)
            reached.update(node.output)
    return nodes


def is_hifigan(nodes: list[Any]) -> bool:
    return all(
        node.op_type in (*ARITHMETIC, *CONVOLUTIONS, "LeakyRelu", "Tanh", "Unsqueeze") for node in nodes
    )


class HifiGan:
    """`inputs` names what it takes from the rest of the graph: the latents, constants and the speaker."""

    def __init__(self, graph: Any, nodes: list[Any], device: str) -> None:
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        kernels = {
            node.output[0]: read_kernel(node, tensors) for node in nodes if node.op_type in CONVOLUTIONS
        }
        self._layers, self._output = layers_on(device, kernels), graph.output[0].name
        self._steps = [
            (
                node.op_type,
                node.input[: 2 if node.op_type in ARITHMETIC else 1],
                node.output[0],
                next((option.f for option in node.attribute if option.name == "alpha"), 0.01),
            )
            for node in nodes
        ]
        self._last_use = {name: output for _, inputs, output, _ in self._steps for name in inputs}
        made = {output for _, _, output, _ in self._steps}
        self.inputs = [name for name in self._last_use if name not in made]

    def decode(self, utterances: Sequence[Sequence[Array]]) -> list[Array]:
        """The wave for each utterance's values of `inputs`."""
        layers = self._layers.for_batch([inputs[0].shape[2] for inputs in utterances])
        values = {
            name: layers.put([np.array(each, ndmin=3)[0].T for each in arrays])
            for name, arrays in zip(self.inputs, zip(*utterances, strict=True), strict=True)
        }
        for kind, inputs, output, slope in self._steps:
            values[output] = _apply(layers, kind, [values[name] for name in inputs], output, slope)
            values = {name: value for name, value in values.items() if self._last_use.get(name) != output}
        return [wave.ravel() for wave in layers.get(values[self._output])]


def _apply(layers: Layers, kind: str, inputs: list[Batch], output: str, slope: float) -> Batch:
    if kind in ARITHMETIC:
        return ARITHMETIC[kind](*inputs)
    if kind in CONVOLUTIONS:
        return layers.convolve(inputs[0], output)
    if kind == "LeakyRelu":
        return layers.leaky_relu(inputs[0], slope)
    return layers.tanh(inputs[0]) if kind == "Tanh" else inputs[0]
