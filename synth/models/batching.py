"""Batches in which little is padded."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from synth.data.columns import Array

MAX_ITEMS = 2048


def of_like_size(sizes: ArrayLike, room: float, batch_size: int | None = None) -> Iterator[Array]:
    """Positions, the largest items first. A batch has `batch_size` items, or as many as fit in `room`."""
    sizes = np.asarray(sizes)
    order, start = np.argsort(-sizes, kind="stable"), 0
    while start < len(order):
        count = batch_size or max(1, int(room / max(sizes[order[start]], room / MAX_ITEMS)))
        yield order[start : start + count]
        start += count
