"""Choosing the next token of each answer in a batch."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from llguidance.numpy import allocate_token_bitmask, fill_next_token_bitmask

from synth.engine.draws import Draws

from ..sampling import sample
from .chat import Request

TIE = 0.05
"""Logits differ by less between devices. In a replay, the stored token wins a race that is this close."""


class Decoding:
    """The answers to some requests, as they grow by a token a step.

    Args:
        requests: Each has its own seed and limit.
        temperature: Of the sampling.
        stops: The tokens that end an answer.
        grammar: An `LLMatcher` that every answer must satisfy.
    """

    def __init__(
        self, requests: Sequence[Request], temperature: float, stops: Collection[int], grammar: Any = None
    ) -> None:
        self.requests, self._temperature, self._stops = requests, temperature, stops
        self._draws = Draws(np.array([request.seed for request in requests], np.int64))
        self._matchers = [grammar.deep_copy() for _ in requests] if grammar else []
        self.tokens: list[list[int]] = [[] for _ in requests]
        self.active = [*range(len(requests))]
        """The rows that have neither stopped nor reached their limit."""

    def step(self, logits: torch.Tensor) -> None:
        """Add a token to each active row, given `[active rows, vocabulary]` logits, which are changed."""
        rows, step = self.active, len(self.tokens[self.active[0]])
        if self._matchers:
            logits.masked_fill_(self._forbidden(logits.shape[1]).to(logits.device), -np.inf)
        for place, row in enumerate(rows):
            for token in (self.requests[row].stored or [])[step : step + 1]:
                logits[place, token] += TIE
        chosen = sample(logits, self._draws[np.array(rows)].at(step), self._temperature).tolist()
        for row, token in zip(rows, chosen, strict=True):
            self.tokens[row].append(token)
            if self._matchers:
                self._matchers[row].consume_token(token)
        self.active = [
            row
            for row, token in zip(rows, chosen, strict=True)
            if token not in self._stops and step + 1 < self.requests[row].max_tokens
        ]

    def _forbidden(self, vocabulary: int) -> torch.Tensor:
        masks = allocate_token_bitmask(len(self.active), vocabulary)
        for place, row in enumerate(self.active):
            fill_next_token_bitmask(self._matchers[row], masks, place)
        return torch.from_numpy(np.unpackbits(masks.view(np.uint8), 1, vocabulary, "little") == 0)
