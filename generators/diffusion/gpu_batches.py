"""Cutting requests into batches for a GPU, and compiling the network for batches of one size."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from synth import progress
from synth.data.columns import Array
from synth.devices import is_out_of_memory

from ..image import gpu

WORTH_COMPILING_S = 180
"""Compiling takes about a minute and halves the time that is left."""


class GpuBatches:
    """Once the network is compiled, a batch that is at least half full is padded, and any other is run
    uncompiled. So the network is compiled for one shape only.

    Args:
        network: The denoiser, if the pipeline has one that can be compiled.
        size: The most images that it sees at once.
        device: Where it runs.
    """

    def __init__(self, network: Any, size: int, device: str) -> None:
        self._network, self._size, self._device = network, size, torch.device(device)
        self._timed, self._compiled = 0, False

    def __call__(
        self, sample: Callable[[Array], list[Any]], rows: Array, to_come: int
    ) -> Iterator[list[Any]]:
        """What `sample` gives for these rows, which take the same number of steps."""
        for first in range(0, len(rows), size := self._size):
            some, start = rows[first : first + size], time.monotonic()
            is_large = 2 * len(some) >= size
            padded = np.pad(some, (0, size - len(some)), "edge") if self._compiled and is_large else some
            try:
                with (
                    torch.compiler.set_stance("force_eager")
                    if self._compiled and not is_large
                    else nullcontext()
                ):
                    made = sample(padded)[: len(some)]
            except RuntimeError as error:
                if is_out_of_memory(error):  # the engine tries again with half as many rows
                    self._size = max(len(padded) // 2, 1)
                raise
            if is_large:
                self._consider_compiling(to_come * (time.monotonic() - start) / len(some))
            yield made

    def _consider_compiling(self, seconds_to_come: float) -> None:
        """Judged on the second batch, since the first includes warming up."""
        self._timed += 1
        repays = self._timed == 2 and seconds_to_come > WORTH_COMPILING_S
        if repays and self._network is not None and not gpu.triton_problem(self._device):
            progress.say("Compiling the network. This takes about a minute, and speeds up the rest.")
            self._network.compile(dynamic=False)
            self._compiled = True
