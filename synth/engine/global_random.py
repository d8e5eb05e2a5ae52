"""Seeding code that draws from the global generators of Python, NumPy and torch."""

import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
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


def _states() -> list[Any]:
    numpy_state: Any = np.random.get_state()
    torch_states = [generator.get_state().numpy().tobytes() for generator in _torch_generators()]
    return [random.getstate(), numpy_state[1].tobytes(), *numpy_state[2:], *torch_states]


class SeededIfUsed:
    """Lets threads run work side by side, until it is seen to draw from a global generator.

    From then on they take turns, with the generators seeded. The work that showed it is done again.
    """

    def __init__(self) -> None:
        self._used, self._unseeded, self._changed = False, 0, threading.Condition()

    def run(self, work: Callable[[Callable[[int], None] | None], T]) -> T:
        """`work` is given the function that seeds the generators, or None."""
        with self._changed:
            used = self._used
            self._unseeded += not used
        if not used:
            try:
                before, result = _states(), work(None)
                if _states() == before:
                    return result
                self._used = True
            finally:
                with self._changed:
                    self._unseeded -= 1
                    self._changed.notify_all()
        with self._changed:
            self._changed.wait_for(lambda: not self._unseeded)
        with borrowed_generators() as seed:
            return work(seed)
