"""Making a torch network draw its noise on the CPU, so that a seed gives the same noise on any device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_global_generator = threading.Lock()
"""These networks draw from torch's global generator, so they run one at a time."""
DRAWS_LIKE_A_TENSOR = (torch.randn_like, torch.rand_like, torch.bernoulli, torch.multinomial)


class _OnTheHost(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in DRAWS_LIKE_A_TENSOR and args:
            return function(args[0].cpu(), *args[1:], **kwargs or {}).to(args[0].device)
        return function(*args, **kwargs or {})


@contextmanager
def host_noise(seed: int) -> Iterator[None]:
    with _global_generator, torch.random.fork_rng([]), _OnTheHost():
        torch.default_generator.manual_seed(seed)
        yield
