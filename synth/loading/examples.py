"""A batch on its way through transforms to a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from synth.data.columns import Array
from synth.data.objects import Objects
from synth.devices import to_device

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Examples:
    media: Any
    """One tensor; or a list, of text or of images `[C, H, W]` that differ in size."""
    targets: Tensor | None = None
    """`[N, classes]`, each row a distribution."""
    weights: Tensor | None = None
    objects: Sequence[Objects | None] | None = None
    """Each image's annotations."""
    sample_rate: int | None = None
    """In hertz, if the media is audio."""
    full_sizes: Array | None = None
    """The images' original sizes, if they were downscaled in decoding for the transform that comes next."""

    def __len__(self) -> int:
        return len(self.media)

    @property
    def is_ragged(self) -> bool:
        return isinstance(self.media, list)

    @property
    def sizes(self) -> Array:
        """`[N, 2]`: each image's height and width. For audio, `[N]`: each clip's duration in seconds."""
        if self.sample_rate:
            return np.full(len(self), np.shape(self.media[0])[-1] / self.sample_rate)
        return self.decoded_sizes if self.full_sizes is None else self.full_sizes

    @property
    def decoded_sizes(self) -> Array:
        if self.is_ragged:
            return np.array([image.shape[-2:] for image in self.media], np.int64).reshape(-1, 2)
        return np.repeat([tuple(self.media.shape[-2:])], len(self), 0)

    def with_media(self, media: Any) -> Self:
        """The same examples with other media. A list of tensors of one shape is stacked."""
        is_alike = isinstance(media, list) and len({getattr(item, "shape", None) for item in media}) == 1
        if is_alike and not isinstance(media[0], np.ndarray):
            import torch

            media = torch.stack(media).contiguous() if isinstance(media[0], torch.Tensor) else media
        return replace(self, media=media)

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        import torch

        if len(pieces) == 1:
            return pieces[0]
        targets, weights = (torch.cat([getattr(p, name) for p in pieces]) for name in ("targets", "weights"))
        objects = pieces[0].objects and [found for piece in pieces for found in piece.objects or ()]
        joined = cls(None, targets, weights, objects, pieces[0].sample_rate)
        return joined.with_media([x for piece in pieces for x in piece.media])

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> Self:
        def changed(value: Any) -> Any:
            if isinstance(value, list):
                return [changed(item) for item in value]
            return value if value is None or isinstance(value, str | bytes) else change(value)

        return replace(
            self, **{name: changed(getattr(self, name)) for name in ("media", "targets", "weights")}
        )

    def pin_memory(self) -> Self:
        return self.map_tensors(lambda tensor: tensor.pin_memory())

    def to(self, device: Any) -> Self:
        return self.map_tensors(lambda tensor: to_device(tensor, device))
