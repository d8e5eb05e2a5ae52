"""AdamW's steps, and the cycle of its learning rate."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from synth.data.columns import Array

WEIGHT_DECAY, WARM_UP = 0.05, 0.15


class Descent:
    """torch's fused AdamW, as a function: the class imports the compiler, which takes seconds."""

    def __init__(self, network: nn.Module) -> None:
        self._weights: list[Tensor] = [*network.parameters()]
        self._means, self._squares = ([torch.zeros_like(w) for w in self._weights] for _ in range(2))
        self._steps = [torch.zeros((), device=w.device) for w in self._weights]

    def step(self, loss: Tensor, rate: float) -> None:
        loss.backward()
        gradients = [w.grad for w in self._weights if w.grad is not None]
        with torch.no_grad():
            adamw(
                *(self._weights, gradients, self._means, self._squares, [], self._steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=WEIGHT_DECAY,
                eps=1e-8,
                maximize=False,
            )
        for weights in self._weights:
            weights.grad = None


def one_cycle(steps: int) -> Array:
    done = (np.arange(steps) + 0.5) / max(steps, 1)
    return np.where(
        done < WARM_UP, done / WARM_UP, (1 + np.cos(np.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
    )
