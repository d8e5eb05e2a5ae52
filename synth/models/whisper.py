"""Whisper's encoder on clips of under 30 seconds."""

import copy
from functools import cache
from typing import Any

from torch import Tensor, nn


class UnpaddedWhisper:
    """Whisper's encoder takes only the length in its config, so each length gets an encoder of its own.

    They all share one set of weights.
    """

    def __init__(self, encoder: Any) -> None:
        self._encoder, self._for_length = encoder, cache(self._build)

    def __call__(self, input_features: Tensor, **other_inputs: Tensor) -> Any:
        return self._for_length(input_features.shape[-1] // 2)(input_features)

    def _build(self, positions: int) -> Any:
        encoder = copy.deepcopy(self._encoder, {id(weight): weight for weight in self._encoder.parameters()})
        encoder.config.max_source_positions = positions
        encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:positions])
        encoder.layers[0].register_forward_pre_hook(_contiguous)
        return encoder


def _contiguous(layer: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The convolutions leave their output transposed, which would slow every layer."""
    return inputs[0].contiguous(), *inputs[1:]
