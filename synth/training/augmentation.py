"""Augmenting rows while a network trains on them."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.loading.chain import Chain
from synth.loading.examples import Examples
from synth.loading.named import Transforms

SHIFT, TIME_MASK, FREQUENCY_MASK, MASKS = 0.1, 0.08, 0.12, 2
"""The widest shift and masks, as shares of their axis, and the number of masks on each axis."""
USUAL = {
    "image": "a padded crop, a flip and RandAugment",
    "audio": "a time shift and SpecAugment",
    "text": "word swaps, deletions and insertions",
}


def usual_transforms(kind: str, side: int = 0, seconds: float = 1) -> Transforms:
    """What `USUAL` names, for images of this side or clips of this length."""
    if kind == "image":
        crop = {"name": "RandomCrop", "size": side, "padding": side // 8}
        return [crop, {"name": "Flip"}, {"name": "RandAugment"}]
    if kind == "audio":
        shift = {"name": "Shift", "p": 1, "min_shift_s": -SHIFT * seconds, "max_shift_s": SHIFT * seconds}
        return [shift, {"name": "SpecAugment", "p": 1}]
    return [{"name": "WordEdits"}]


class Augmentation(Protocol):
    def __call__(self, inputs: Array, rows: Array, targets: Array, draws: Draws) -> tuple[Array, Array]:
        """A view of each of these rows of the inputs, and the views' targets."""


def transformed(
    chain: Chain, media: Array, targets: Array | None, draws: Draws, rate: int | None
) -> tuple[Array, Any]:
    """`Chain.apply` for arrays of images, waves or texts."""
    is_text = media.dtype == object
    given = media.tolist() if is_text else torch.from_numpy(np.asarray(media))
    wanted = None if targets is None else torch.from_numpy(targets)
    views = chain.apply(Examples(given, wanted, sample_rate=rate), draws)
    made = np.array(views.media, object) if is_text else views.media.numpy()
    return made, None if views.targets is None else views.targets.numpy()


@dataclass(frozen=True)
class FreshViews:
    """A new draw each time, for a network that takes the media itself."""

    chain: Chain
    media: Array
    rate: int | None = None

    def __call__(self, inputs: Array, rows: Array, targets: Array, draws: Draws) -> tuple[Array, Array]:
        return transformed(self.chain, self.media[rows], targets, draws, self.rate)


@dataclass(frozen=True)
class StoredViews:
    """A row itself or one of its views, where turning a view into an input costs more than a step does."""

    owners: Array
    """The row behind each view, in order."""
    views: Array

    def __call__(self, inputs: Array, rows: Array, targets: Array, draws: Draws) -> tuple[Array, Array]:
        first, end = (np.searchsorted(self.owners, rows, side) for side in ("left", "right"))
        picks, batch = first + draws.integers("view", end - first + 1), np.array(inputs[rows])
        batch[picks < end] = self.views[picks[picks < end]]
        return batch, targets


def shift_and_mask(inputs: Array, rows: Array, targets: Array, draws: Draws) -> tuple[Array, Array]:
    """The usual transforms of audio, on spectrograms `[clips, frames, bands]` whose mean is zero."""
    frames, bands = inputs.shape[1:]
    shifts = np.rint(draws.uniform("shift", -SHIFT, SHIFT) * frames).astype(int)
    views = np.asarray(inputs)[rows[:, None], (np.arange(frames) - shifts[:, None]).clip(0, frames - 1)]
    views *= _unmasked(draws.child("time"), frames, TIME_MASK)[:, :, None]
    views *= _unmasked(draws.child("frequency"), bands, FREQUENCY_MASK)[:, None]
    return views, targets


def _unmasked(draws: Draws, size: int, widest: float) -> Array:
    widths = draws.uniform("width", 0, widest * size, MASKS)
    offsets = np.arange(size) - draws.uniform("start", 0, size - widths, MASKS)[..., None]
    return np.asarray(((offsets < 0) | (offsets >= widths[..., None])).all(1))
