"""From a dataset's rows to tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from synth.data.columns import Array, sizes_of, to_numpy
from synth.data.dataset import Dataset
from synth.data.objects import COLUMNS, SOFT_COLUMNS, Objects
from synth.data.parts import PLACE
from synth.data.rows import Rows
from synth.errors import SynthError, some
from synth.loading.classes import class_names
from synth.loading.examples import Examples
from synth.loading.transform import Transform

BATCH_COLUMNS = ("id", "label", "text", "weight", "height", "width", *PLACE, *SOFT_COLUMNS, *COLUMNS)
KEPT_BYTES = 128 << 20
"""The most decoded pixels that a process keeps from one epoch to the next."""


def decode_image(data: bytes, channels: int | None = None, reduction: float = 1) -> torch.Tensor:
    """uint8 `[C, H, W]`, with the file's own channels unless 1 or 3 are asked for."""
    import cv2

    from synth.data.image import decode

    pixels = decode(data, reduction)
    if channels == (1 if pixels.ndim == 3 else 3):
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB)
    return torch.from_numpy(np.atleast_3d(pixels).transpose(2, 0, 1))


def _names(rows: pa.Table, column: str) -> pa.ChunkedArray:
    values = rows[column]
    return (pc.list_flatten(values) if pa.types.is_list(values.type) else values).cast(pa.string())


@dataclass(frozen=True)
class Reader:
    dataset: Dataset
    rows: Rows
    kind: str
    classes: list[str]
    box_classes: list[str]
    channels: int
    sample_rate: int
    samples: int | None
    """The length that clips are cut or padded to. By default, that of the longest in the batch."""
    _kept: dict[tuple[str, float], torch.Tensor] = field(default_factory=dict, init=False, compare=False)

    def __post_init__(self) -> None:
        if missing := sorted({*class_names(self.rows, "label", "soft_labels")} - {*self.classes}):
            raise SynthError(f"The data has labels that are not among the classes: {some(missing)}.")
        if missing := sorted({*class_names(self.rows, "box_labels")} - {*self.box_classes}):
            raise SynthError(f"The data has boxes whose labels are not among box_classes: {some(missing)}.")

    @property
    def has_objects(self) -> bool:
        return any(name in COLUMNS for name in self.rows.column_names)

    def numbers(self, names: pa.ChunkedArray) -> Array:
        """Places among the classes; -1 for no label."""
        found = pc.index_in(names, pa.array(self.classes, pa.string()))
        return to_numpy(found.fill_null(-1)).astype(np.int64)

    def labelled(self, rows: pa.Table) -> Examples:
        """The examples without their media."""
        return Examples(
            None, self._targets(rows), torch.from_numpy(to_numpy(rows["weight"]).astype(np.float32))
        )

    def read(self, rows: pa.Table, chains: Sequence[Transform] = ()) -> tuple[Examples, torch.Tensor | None]:
        """The examples, and for audio each clip's length before padding.

        Args:
            rows: The rows to read.
            chains: What each view will go through. Images are decoded no larger than these need.
        """
        examples = self.labelled(rows)
        if self.kind == "text":
            return replace(examples, media=rows["text"].to_pylist()), None
        if self.kind == "audio":
            waves, lengths = self._waves(rows)
            return replace(examples, media=waves, sample_rate=self.sample_rate), lengths
        sizes = sizes_of(rows)
        reductions = np.min([chain.reductions(sizes) for chain in chains] or [np.ones(len(rows))], 0)
        images = self._images(rows, reductions)
        examples = replace(examples, objects=self.objects(rows))
        if (reductions > 1).any():  # a crop comes next, so stacking them would be a copy for nothing
            return replace(examples, media=images, full_sizes=sizes), None
        return examples.with_media(images), None

    def _images(self, rows: pa.Table, reductions: Array) -> list[torch.Tensor]:
        """An image is kept if all the rows would fit at its size, so a small dataset is decoded only once."""
        keys = [*zip(rows["id"].to_pylist(), reductions.tolist(), strict=True)]
        images = {place: self._kept[key].clone() for place, key in enumerate(keys) if key in self._kept}
        missing = [place for place in range(len(keys)) if place not in images]
        for place, data in zip(
            missing, self.dataset.read(rows.take(missing)) if missing else (), strict=True
        ):
            images[place] = image = decode_image(data, self.channels, reductions[place])
            if image.nbytes * len(self.rows) <= KEPT_BYTES:
                self._kept[keys[place]] = image.clone()
        return [images[place] for place in range(len(keys))]

    def _targets(self, rows: pa.Table) -> torch.Tensor:
        labels = self.numbers(rows["label"])
        targets = np.zeros((len(rows), len(self.classes)), np.float32)
        targets[labels >= 0, labels[labels >= 0]] = 1
        if "soft_labels" in rows.column_names and rows["soft_labels"].null_count < len(rows):
            soft = to_numpy(pc.list_parent_indices(rows["soft_labels"]))
            targets[soft] = 0
            targets[soft, self.numbers(_names(rows, "soft_labels"))] = to_numpy(
                pc.list_flatten(rows["soft_weights"])
            )
        return torch.from_numpy(targets)

    def _waves(self, rows: pa.Table) -> tuple[torch.Tensor, torch.Tensor]:
        from synth.data.audio import decode

        waves = [decode(data, self.sample_rate)[: self.samples] for data in self.dataset.read(rows)]
        padded = np.zeros((len(waves), self.samples or max(map(len, waves))), np.float32)
        for place, wave in zip(padded, waves, strict=True):
            place[: len(wave)] = wave
        return torch.from_numpy(padded), torch.tensor([len(wave) for wave in waves])

    def objects(self, rows: pa.Table) -> list[Objects | None] | None:
        if not self.has_objects:
            return None
        numbers = {name: number for number, name in enumerate(self.box_classes)}
        annotated = rows.select([name for name in ("height", "width", *COLUMNS) if name in rows.column_names])
        return [
            found and replace(found, labels=np.array([numbers[name] for name in found.labels], np.int64))
            for found in map(Objects.from_row, annotated.to_pylist())
        ]
