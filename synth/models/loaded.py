"""Keeping loaded networks for later calls in the same process."""

import copy
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from torch import nn

T = TypeVar("T")
MAX_BYTES = 2 << 30
"""Of all the weights that are kept. Those used longest ago go first."""
_kept: dict[Hashable, tuple[Any, int]] = {}
_lock = threading.Lock()


def loaded_once(key: Hashable, load: Callable[[], T], parts: Callable[[T], Iterable[Any]]) -> T:
    """What `load` gives, as a copy that shares its weights with the one that is kept on the CPU.

    The caller may move, convert and rearrange its copy, but must not write into the weights.

    Args:
        key: Everything that the result depends on.
        load: Loads onto the CPU.
        parts: Gives the result's parts, among which are all its networks.
    """

    def weights(loaded: T) -> set[nn.Parameter]:
        return {
            weight for part in parts(loaded) if isinstance(part, nn.Module) for weight in part.parameters()
        }

    with _lock:
        if key not in _kept:
            loaded = load()
            if (size := sum(weight.nbytes for weight in weights(loaded))) > MAX_BYTES:
                return loaded
            _kept[key] = loaded, size
        loaded, _ = _kept[key] = _kept.pop(key)
        while sum(size for _, size in _kept.values()) > MAX_BYTES:
            del _kept[next(iter(_kept))]
    shared = {id(weight): nn.Parameter(weight.data, requires_grad=False) for weight in weights(loaded)}
    return copy.deepcopy(loaded, shared)
