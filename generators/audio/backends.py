"""The few array operations that differ between NumPy and torch. Effects are written once, against these.

The CPU uses NumPy and SciPy because their results, unlike torch's, do not depend on the rest of the batch.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy.fft

from synth.devices import to_device

Values = Any
"""A NumPy array or a torch tensor, as the backend has it."""


class Backend:
    xp: Any = np
    fft: Any = scipy.fft
    device = "cpu"
    samples_at_once = 1 << 19
    """Batches are cut to about this size, which keeps the work in the cache."""

    def put(self, array: Any) -> Values:
        """A NumPy array on the device, with floats as float32."""
        array = np.asarray(array)
        return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array

    def get(self, values: Values) -> Any:
        return values

    def windows(self, values: Values, size: int) -> Values:
        """A view of every run of `size` values along the last axis."""
        *shape, length = values.shape
        strides = (*values.strides, values.strides[-1])
        return np.lib.stride_tricks.as_strided(
            values, (*shape, length - size + 1, size), strides, writeable=False
        )

    def column(self, array: Any) -> Values:
        """One number a row, ready to broadcast along time."""
        return self.put(array)[:, None]

    def arange(self, stop: int) -> Values:
        return self.xp.arange(stop, device=self.device)

    def zeros(self, *shape: int, dtype: Any = None) -> Values:
        return self.xp.zeros(shape, dtype=dtype or self.xp.float32, device=self.device)

    def pad(self, waves: Values, before: int, after: int) -> Values:
        padded = self.zeros(len(waves), before + waves.shape[1] + after)
        padded[:, before : before + waves.shape[1]] = waves
        return padded

    def cut(self, waves: Values, starts: Any, size: int) -> Values:
        """`size` samples of each row, from that row's own start. Beyond its ends a row is silent."""
        pieces = self.zeros(len(waves), size)
        for piece, wave, start in zip(pieces, waves, starts.tolist(), strict=True):
            inside = wave[max(start, 0) : max(start + size, 0)]
            piece[max(-start, 0) :][: len(inside)] = inside
        return pieces

    def roll(self, waves: Values, starts: Any) -> Values:
        """Each row from its own start on, and then up to there."""
        rolled = self.xp.empty_like(waves)
        for row, wave, start in zip(rolled, waves, starts.tolist(), strict=True):
            np.concatenate([wave[start:], wave[:start]], out=row)
        return rolled

    def take(self, frames: Values, bins: Any) -> Values:
        """From `[N, frames, bins]`, each row's own `[N, K]` bins of every frame."""
        taken = np.empty((*frames.shape[:2], bins.shape[1]), frames.dtype)
        for row, own, wanted in zip(taken, frames, bins, strict=True):
            own.take(wanted, 1, row, "clip")
        return taken

    def rms(self, waves: Values) -> Values:
        return self.xp.sqrt((waves * waves).mean(-1))[..., None]

    def peak(self, waves: Values) -> Values:
        return self.xp.amax(abs(waves), -1)[..., None]

    def ratio(self, wanted: Values, actual: Values) -> Values:
        """The gain that turns one level into another; zero where there is nothing to turn up."""
        return wanted / actual.clip(SILENT, None) * (actual > SILENT)


SILENT = 1e-9
NUMPY = Backend()


class TorchBackend(Backend):
    samples_at_once = 1 << 26

    def __init__(self, device: str) -> None:
        import torch

        self.xp, self.fft, self.device = torch, torch.fft, device

    def put(self, array: Any) -> Values:
        if isinstance(array, self.xp.Tensor):
            return array
        return to_device(self.xp.tensor(super().put(array)), self.device)

    def get(self, values: Values) -> Any:
        return values.cpu().numpy()

    def windows(self, values: Values, size: int) -> Values:
        return values.unfold(-1, size, 1)

    def cut(self, waves: Values, starts: Any, size: int) -> Values:
        before, after = max(0, -int(starts.min())), max(0, int(starts.max()) + size - waves.shape[1])
        padded = self.pad(waves, before, after) if before or after else waves
        return self.windows(padded, size)[self.arange(len(waves)), self.put(starts + before)]

    def roll(self, waves: Values, starts: Any) -> Values:
        return self.cut(waves.repeat(1, 2), starts, waves.shape[1])

    def take(self, frames: Values, bins: Any) -> Values:
        return frames.take_along_dim(self.put(bins)[:, None], 2)


@dataclass(frozen=True)
class Whole:
    """The long clip from which a piece was cut: where the piece starts in it, its length and its levels."""

    start: int
    length: int
    rms: float
    peak: float


@dataclass(frozen=True)
class Clips:
    """What the clips of a batch share: their backend, sample rate in hertz, and length in samples."""

    on: Backend
    rate: int
    length: int
    whole: Whole | None = None
    """Given if the batch is one piece of a long clip."""

    @property
    def place(self) -> tuple[int, int]:
        """Where the batch starts in the whole clip, and that clip's length."""
        return (self.whole.start, self.whole.length) if self.whole else (0, self.length)

    def rms(self, waves: Values) -> Values:
        """The whole clip's level, given an effect's input."""
        return self.on.column([self.whole.rms]) if self.whole else self.on.rms(waves)

    def peak(self, waves: Values) -> Values:
        """The whole clip's peak, given an effect's input."""
        return self.on.column([self.whole.peak]) if self.whole else self.on.peak(waves)


@cache
def backend_for(device: str) -> Backend:
    return NUMPY if device == "cpu" else TorchBackend(device)


def amplitude(decibels: Any) -> Any:
    return np.exp(np.multiply(decibels, np.log(10) / 20))
