"""A batch's parents, each decoded once for all its views."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import as_strided

from synth.data.columns import Array, sizes_of
from synth.data.dataset import Dataset
from synth.data.objects import COLUMNS, Objects
from synth.devices import for_device
from synth.loading.examples import Examples

PIXELS_AT_ONCE = {"cpu": 1_600_000, "cuda": 32_000_000}
"""On a CPU, about what stays in its cache from the transforms to the encoder."""
LARGE = 100_000
"""From so many pixels on, stacking different parents costs a CPU more than taking them one by one."""


class Decoded(NamedTuple):
    planes: Any
    objects: Objects | None
    view_format: tuple[str, int]


class Parents:
    """A parent's views are neighbours, so only those of the last span are kept.

    Args:
        source: The dataset.
        rows: Each view's parent.
        device: On a CPU, images are NumPy arrays.
        reductions: For images of these sizes, by how much their sides may be divided.
    """

    def __init__(
        self, source: Dataset, rows: pa.Table, device: str, reductions: Callable[[Array], Array] | None
    ) -> None:
        self._source, self._rows, self._device = source, rows, device
        self._ids, self._held = rows["id"].to_pylist(), dict[str, Decoded]()
        self.sizes = sizes_of(rows)
        self._reductions = reductions(self.sizes) if reductions else np.ones(len(rows))

    def starts(self) -> set[int]:
        """The places at which a span should begin."""
        pixels, ids = self.sizes.prod(1), np.array(self._ids)
        runs = (np.cumsum(pixels) - 1) // for_device(PIXELS_AT_ONCE, self._device)
        is_apart = (ids[1:] != ids[:-1]) & (pixels[1:] >= LARGE) & (self._device == "cpu")
        return {0, *(np.flatnonzero((np.diff(runs) > 0) | is_apart) + 1).tolist()}

    def take(self, span: slice) -> tuple[Examples, list[tuple[str, int]]]:
        """Some views' parents, and the extension and quality that each calls for."""
        ids = self._ids[span]
        self._held = {name: self._held[name] for name in ids if name in self._held}
        if missing := {name: place for place, name in enumerate(ids, span.start) if name not in self._held}:
            self._held |= zip(missing, self._decoded([*missing.values()]), strict=True)
        images, objects, formats = zip(*(self._held[name] for name in ids), strict=True)
        full_sizes = self.sizes[span] if (self._reductions[span] > 1).any() else None
        examples = Examples(None, objects=objects if any(objects) else None, full_sizes=full_sizes)
        if self._device != "cpu" or len({image.shape for image in images}) > 1:
            return examples.with_media([*images]), [*formats]
        if len(self._held) > 1:
            return examples.with_media(np.stack(images)), [*formats]
        repeated = as_strided(images[0], (len(images), *images[0].shape), (0, *images[0].strides))
        return examples.with_media(repeated), [*formats]

    def _decoded(self, places: list[int]) -> list[Decoded]:
        from synth.data.image import decode_planes, format_like

        rows = self._rows.take(places)
        names = [name for name in ("extension", "height", "width", *COLUMNS) if name in rows.column_names]
        found = []
        for place, row, data in zip(
            places, rows.select(names).to_pylist(), self._source.read(rows), strict=True
        ):
            planes: Any = decode_planes(data, self._reductions[place])
            if self._device != "cpu":
                import torch

                planes = torch.from_numpy(planes).to(self._device)
            found.append(Decoded(planes, Objects.from_row(row), format_like(data, row["extension"])))
        return found
