"""Which rows each process gets at each step of an epoch. It follows from the seed and the epoch alone."""

import numpy as np

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.errors import SynthError

RUN = 64
"""Rows that lie side by side on disk and enter the shuffle buffer together."""


def shuffled(positions: Array, draws: Draws, buffer: int) -> Array:
    """Places in `positions`. Runs of rows fill one buffer after another, and each is emptied at random."""
    count = len(positions)
    buffers, keys = -(-count // buffer), np.empty(count)
    for start in range(0, count, buffer):
        keys[start : start + buffer] = draws.at(positions[start : start + buffer] // RUN).uniform("run")
    order = np.argsort(keys, kind="stable").astype(np.int32)
    for number in range(buffers):
        entering = order[-(-number * count // buffers) : -(-(number + 1) * count // buffers)]
        entering[:] = entering[np.argsort(number + draws.at(entering).uniform("row"), kind="stable")]
    return order


def batch_edges(count: int, batch_size: int, processes: int, drop_last: bool) -> Array:
    """Where batches begin and end. Batch `step * processes + rank` is that process's at that step.

    Every process takes as many steps as the others, and no row is repeated to even them out: the rows
    left for the last step are shared evenly, with those of the step before if they are too few.
    """
    steps, left = divmod(count, batch_size * processes)
    if count < processes or (drop_last and not steps):
        need = f"one full batch of {batch_size}" if drop_last else "one row"
        raise SynthError(f"{count:,} rows are too few to give {need} to each of {processes} processes.")
    if drop_last or not left:
        return np.arange(steps * processes + 1) * batch_size
    if left < processes:
        steps, left = steps - 1, left + batch_size * processes
    batches = processes * min(-(-left // (batch_size * processes)), left // processes)
    last = count - left + np.arange(batches + 1) * left // batches
    return np.concatenate([np.arange(steps * processes) * batch_size, last])
