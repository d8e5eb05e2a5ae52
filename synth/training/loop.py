"""The training loop: AdamW, with a learning rate that warms up and then decays along a cosine."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array
from synth.training.networks import Classifier

WEIGHT_DECAY, WARM_UP = 0.05, 0.15
Batch = TypeVar("Batch")
Network = TypeVar("Network", bound=Classifier)
_setting_up = threading.Lock()
"""Torch's generator is global, and the first optimiser imports much of torch."""


def fit(
    build: Callable[[], Network],
    batches: Iterable[Batch],
    loss: Callable[[Network, Batch], Tensor],
    schedule: Array,
    seed: int,
    device: str,
    advance: Callable[[int], None],
) -> Network:
    """Train a new network, one step a batch, and return it in evaluation mode.

    Args:
        build: Makes the untrained network.
        batches: One for each step.
        loss: Runs the network on a batch.
        schedule: For each step, the share of the network's peak learning rate.
        seed: Decides the initial weights, whatever other threads do. Torch's generator is left as it was.
        device: Where to train.
        advance: Called with 1 after each step.
    """
    with _setting_up, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        network = build().to(device)
        optimiser = torch.optim.AdamW(network.parameter_groups(), weight_decay=WEIGHT_DECAY, fused=True)
    for batch, share in zip(batches, schedule.tolist(), strict=True):
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * share
        loss(network, batch).backward()
        optimiser.step()
        network.zero_grad()
        advance(1)
    return network.eval()


def warmup_cosine(steps: int) -> Array:
    done = (np.arange(steps) + 0.5) / max(steps, 1)
    decay = (1 + np.cos(np.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
    return np.where(done < WARM_UP, done / WARM_UP, decay)


def to_tensor(values: Array, device: str) -> Tensor:
    return torch.from_numpy(np.asarray(values)).to(device)
