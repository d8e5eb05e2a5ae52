"""Rows as arrays of one shape, which transforms and networks take."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from synth import progress
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.leases import scratch_folder
from synth.data.parts import PLACE
from synth.data.rows import Rows
from synth.engine.executor import torch_map
from synth.training.spectrograms import RATE, fixed_length

READ_BATCH = 64
Parts = Sequence[tuple[Dataset, Rows]]


@dataclass(frozen=True)
class Decoder:
    """Gives uint8 images `[N, 3, side, side]`, waves `[N, samples]` at `RATE`, or texts.

    Args:
        parts: The rows, end to end, each with the dataset that holds it.
        kind: Their kind of media.
        side: For images.
        seconds: For audio.
        batch_size: Rows that are decoded at once.
        workers: Threads.
    """

    parts: Parts
    kind: str
    side: int = 0
    seconds: float = 0
    batch_size: int | None = None
    workers: int | None = None

    @property
    def rate(self) -> int | None:
        return RATE if self.kind == "audio" else None

    def decoded(self, stored: list[Any]) -> Array:
        if self.kind == "image":
            from synth.training.thumbnails import thumbnails

            return thumbnails(stored, self.side)
        return fixed_length(stored, round(self.seconds * RATE)) if self.rate else np.array(stored, object)

    def at(self, positions: Array) -> Array:
        """The rows at these positions, which are in order."""
        distinct, places = np.unique(positions, return_inverse=True)
        stored: list[Any] = []
        for dataset, rows in self.parts:
            table = rows.take(distinct[(distinct >= 0) & (distinct < len(rows))], ["text", *PLACE])
            stored += table["text"].to_pylist() if self.kind == "text" else dataset.read(table)
            distinct = distinct - len(rows)
        return self.decoded(stored)[places]

    def whole(self, then: Callable[[Array], Array] = np.asarray) -> Array:
        """Every row. `then` changes each batch of images or clips before it is kept."""
        if self.kind == "text":
            return self.at(np.arange(sum(len(rows) for _, rows in self.parts)))
        return decode_to_disk(
            self.parts, lambda files: then(self.decoded(files)), self.batch_size, self.workers
        )


def decode_to_disk(
    parts: Parts, decode: Callable[[list[bytes]], Array], batch_size: int | None, workers: int | None
) -> Array:
    """The parts' rows end to end, as a memory map of a temporary file."""
    size, count = batch_size or READ_BATCH, sum(len(rows) for _, rows in parts)
    places = ((dataset, table) for dataset, rows in parts for table in rows.batches(PLACE))
    batches = ((d, table.slice(i, size)) for d, table in places for i in range(0, len(table), size))
    with tempfile.TemporaryFile(dir=scratch_folder()) as file:
        with progress.bar("features", count) as advance:
            for block in torch_map(lambda b: decode(b[0].read(b[1])), batches, workers):
                file.write(block.tobytes())
                advance(len(block))
        file.flush()
        return np.memmap(file, block.dtype, "r", shape=(count, *block.shape[1:]))
