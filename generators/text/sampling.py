"""Sampling tokens so that a row's result does not depend on its batch."""

from typing import Any

import numpy as np

from synth.engine.draws import Draws

TOP_K = 20


def sample(logits: Any, draws: Draws, temperature: float) -> Any:
    """For each row, one of the top few tokens, by the Gumbel trick. Noise goes by row and token."""
    best, tokens = logits.float().topk(min(TOP_K, logits.shape[1]))
    of_tokens = Draws(np.repeat(draws.keys, tokens.shape[1])).at(tokens.cpu().numpy().ravel())
    noise = -np.log(-np.log(of_tokens.uniform("token", 1e-12, 1))).reshape(tokens.shape)
    return tokens.gather(1, (best + temperature * best.new_tensor(noise)).argmax(1, keepdim=True))[:, 0]


def generate(network: Any, inputs: Any, draws: Draws, temperature: float, limit: int) -> Any:
    """The new tokens of each row, by transformers' greedy search on sampled logits."""
    import torch

    step = 0

    def forced(_: Any, logits: Any) -> Any:
        nonlocal step
        step += 1
        return torch.full_like(logits, -np.inf).scatter(
            1, sample(logits, draws.at(step), temperature)[:, None], 0
        )

    with torch.inference_mode():
        tokens = network.generate(
            **inputs.to(network.device),
            do_sample=False,
            num_beams=1,
            max_new_tokens=limit,
            logits_processor=[forced],
        )
    return tokens[:, -step:]
