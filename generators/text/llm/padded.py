"""Any causal language model, on any device, through transformers' own loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig

from synth.engine.executor import ranges

from .decoding import Decoding

ROWS = {"cpu": 16}


class PaddedModel:
    """Prompts are padded on the left with `stop`, a token that ends an answer."""

    def __init__(self, network: Any, stop: int) -> None:
        self._network, self._stop = network, stop
        network.generation_config = GenerationConfig(eos_token_id=stop, pad_token_id=stop)

    def groups(self, prompts: Sequence[list[int]], limits: Sequence[int]) -> list[list[int]]:
        """The rows to run together: on a CPU, which pays for padding, a few of like length."""
        rows = sorted(range(len(prompts)), key=lambda row: len(prompts[row]))
        size = ROWS.get(self._network.device.type, len(rows))
        return [rows[run.start : run.stop] for run in ranges(len(rows), size)]

    def decode(self, prompts: Sequence[list[int]], decoding: Decoding) -> None:
        longest, device = max(map(len, prompts)), self._network.device
        tokens = [[self._stop] * (longest - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts]

        def forced(_: Any, logits: torch.Tensor) -> torch.Tensor:
            if decoding.active:
                decoding.step(logits[decoding.active])
            chosen = [[self._stop]] * len(prompts)
            for row in decoding.active:
                chosen[row] = decoding.tokens[row][-1:]
            return torch.full_like(logits, -np.inf).scatter(1, torch.tensor(chosen, device=device), 0)

        with torch.inference_mode():
            self._network.generate(
                input_ids=torch.tensor(tokens, device=device),
                attention_mask=torch.tensor(mask, device=device),
                max_new_tokens=max(request.max_tokens for request in decoding.requests),
                logits_processor=[forced],
            )
