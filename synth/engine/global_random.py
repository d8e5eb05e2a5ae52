"""Seeding code that draws from the global generators of Python, NumPy and torch."""

import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_held = threading.RLock()


def _torch_generators() -> list[Any]:
    """Code that has not imported torch does not draw from it."""
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    return [] if generator is None else [generator]


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for generator in _torch_generators():
        generator.manual_seed(seed)


@contextmanager
def borrowed_generators() -> Iterator[Callable[[int], None]]:
    """Yield a function that seeds them all. One thread holds them at a time, and leaves them as they were."""
    with _held:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        torch_states = [(generator, generator.get_state()) for generator in _torch_generators()]
        try:
            yield _seed
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            for generator, state in torch_states:
                generator.set_state(state)
