"""Cutting a different box out of each image, and resizing it as torchvision does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from synth.data.columns import Array
from synth.models.batching import of_like_size

from .transfer import is_on_cpu, on_device

if TYPE_CHECKING:
    from torch import Tensor

GPU_PIXELS_AT_ONCE = 1 << 25


class Resampler(NamedTuple):
    interpolation: str = "bilinear"
    antialias: bool = True
    fill: tuple[float, float, float] = (0, 0, 0)
    padding_mode: str = "constant"

    def cut(self, images: Any, boxes: Array, sizes: Array) -> Any:
        """One tensor if all come out alike, or else a list."""
        if not isinstance(images, list):
            images, boxes = self._padded(images, boxes)
            if not is_on_cpu(images):
                return self.by_matrices(images, boxes, sizes[0])
        elif len({(len(i), *size) for i, size in zip(images, sizes.tolist(), strict=True)}) > 1:
            return [self.cut(image[None], boxes[[i]], sizes[[i]])[0] for i, image in enumerate(images)]
        elif not is_on_cpu(images[0]):
            return self._ragged_by_matrices(images, boxes, sizes[0])
        out = np.empty((len(images), len(images[0]), *sizes[0]), np.uint8)
        for target, image, box in zip(out, images, boxes.tolist(), strict=True):
            self._resize(np.asarray(self._inside(image, box)), target)
        return on_device(out, images[0])

    def _inside(self, image: Any, box: list[int]) -> Any:
        if min(box) < 0 or box[2] > image.shape[2] or box[3] > image.shape[1]:
            [image], [box] = self._padded(image[None], np.array([box]))
        return image[:, box[1] : box[3], box[0] : box[2]]

    def _resize(self, source: Array, target: Array) -> None:
        if source.shape != target.shape:
            from .cpu_resize import resize

            source = resize(source, target.shape[1:], self.interpolation, self.antialias)
        target[:] = source

    def _padded(self, images: Any, boxes: Array) -> tuple[Any, Array]:
        """Images with a margin that holds every box, and the boxes within those."""
        count, channels, height, width = images.shape
        margin = int(max(0, -boxes.min(), (boxes[:, 2:] - [width, height]).max()))
        if not margin:
            return images, boxes
        if self.padding_mode == "constant":
            colour = on_device(np.array(self.fill[:channels]).astype(np.uint8), images)[:, None, None]
            repeats = (count, 1, height + 2 * margin, width + 2 * margin)
            padded = np.tile(colour, repeats) if isinstance(colour, np.ndarray) else colour.repeat(repeats)
            padded[..., margin:-margin, margin:-margin] = images
        else:
            mode: Any = self.padding_mode
            rows, columns = (np.pad(np.arange(n), margin, mode) for n in (height, width))
            padded = images[:, :, rows][..., columns]
        return padded, boxes + margin

    def _ragged_by_matrices(self, images: list[Tensor], boxes: Array, size: Array) -> Tensor:
        """Boxes of like size are padded into one batch, so that an image costs one launch and not dozens."""
        out, sides = images[0].new_empty(len(images), len(images[0]), *size), boxes[:, 2:] - boxes[:, :2]
        for rows in of_like_size(np.maximum(sides.max(1), size.max()) ** 2, GPU_PIXELS_AT_ONCE):
            batch = out.new_zeros(len(rows), out.shape[1], *sides[rows].max(0)[::-1])
            for place, row, (width, height) in zip(batch, rows, sides[rows].tolist(), strict=True):
                place[:, :height, :width] = self._inside(images[row], boxes[row].tolist())
            out[on_device(rows, out)] = self.by_matrices(batch, np.pad(sides[rows], [(0, 0), (2, 0)]), size)
        return out

    def by_matrices(self, images: Tensor, boxes: Array, size: Array) -> Tensor:
        """For a GPU: two batched products, with a matrix of weights for each image and axis."""
        import torch

        edges = on_device(boxes.astype(np.float32), images)
        across = self._weights(edges[:, 0], edges[:, 2], images.shape[3], int(size[1]))
        down = self._weights(edges[:, 1], edges[:, 3], images.shape[2], int(size[0]))
        with torch.autocast(images.device.type, enabled=False):
            narrow = (images.flatten(1, 2).float() @ across.mT).clamp_(0, 255).unflatten(1, images.shape[1:3])
            return torch.matmul(down[:, None], narrow).round_().clamp_(0, 255).to(torch.uint8)

    def _weights(self, start: Tensor, stop: Tensor, length: int, new_length: int) -> Tensor:
        """`[N, new_length, length]`."""
        import torch

        start, stop = start[:, None, None], stop[:, None, None]
        old, new = (torch.arange(n, device=start.device, dtype=start.dtype) for n in (length, new_length))
        scale = (stop - start) / new_length
        if self.interpolation == "nearest":
            return (old == start + (new[:, None] * scale).floor()).float()
        distance = (old + 0.5 - start - (new[:, None] + 0.5) * scale).abs()
        if self.antialias:
            distance = distance / scale.clamp(min=1)
        if self.interpolation == "bilinear":
            weights = (1 - distance).clamp(min=0)
        else:
            a = -0.5 if self.antialias else -0.75
            near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
            weights = torch.where(distance < 1, near, a * (distance - 1) * (distance.clamp(max=2) - 2) ** 2)
        weights = weights * ((old >= start) & (old < stop))
        return weights / weights.sum(2, keepdim=True)
