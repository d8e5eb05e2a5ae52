"""Each row's latest loss, for samplers that follow the model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from synth.data.columns import Array

if TYPE_CHECKING:
    from torch import Tensor

LOSS = "recorded_loss"
"""The column in which a sampler that sets `needs_losses` finds them. It is NaN for a row not yet seen."""


class Losses:
    """What is recorded during an epoch counts from the next, so an epoch's rows never change under it."""

    def __init__(self, count: int) -> None:
        self.settled = np.full(count, np.nan, np.float32)
        self._fresh = self.settled.copy()
        self._on_device: list[tuple[Tensor, Tensor]] = []

    def record(self, positions: Tensor, losses: Tensor) -> None:
        """The tensors stay where they are, so the step does not wait for the device."""
        self._on_device.append((positions, losses.detach()))

    def fresh(self) -> Array:
        for positions, losses in self._on_device:
            self._fresh[positions.cpu().numpy()] = losses.float().cpu().numpy()
        self._on_device.clear()
        return self._fresh

    def settle(self, processes: int) -> None:
        from torch import distributed

        shares = [self.fresh()] * processes
        if processes > 1:
            distributed.all_gather_object(shares, shares[0])
        for share in shares:
            np.copyto(self.settled, share, where=~np.isnan(share))
        self._fresh = np.full_like(self.settled, np.nan)

    def state(self) -> dict[str, list[float]]:
        return {"losses": self.settled.tolist(), "fresh_losses": self.fresh().tolist()}

    def load(self, state: Mapping[str, Any]) -> None:
        self.settled, self._fresh = (np.array(state[key], np.float32) for key in ("losses", "fresh_losses"))
        self._on_device.clear()
