"""What a network is given for each row: embeddings, thumbnails or spectrograms."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from synth import progress
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.leases import scratch_folder
from synth.data.parts import PLACE
from synth.data.rows import Rows
from synth.engine.executor import torch_map
from synth.training import networks
from synth.training.scaling import centre_and_scale
from synth.training.spectrograms import RATE, int8_log_mel

CLIP_SECONDS, READ_BATCH = (0.25, 10.0), 64
Parts = Sequence[tuple[Dataset, Rows]]


@dataclass(frozen=True)
class Features:
    inputs: Array
    """One network input a row. It may be a memory map."""
    network: Callable[[int], networks.Classifier]
    """Makes the network that takes them, for a number of classes."""
    model: dict[str, Any]
    """Its description, for the report."""


def embedding_features(vectors: Array, training: Array, embedder: dict[str, Any]) -> Features:
    """The vectors are standardised in place, by the statistics of the training rows."""
    centre, scale = centre_and_scale(vectors[training])
    vectors -= centre
    vectors /= np.float32(scale)
    model = {"name": f"a probe on {embedder['name']}", "embedder": embedder}
    return Features(vectors, partial(networks.linear, vectors.shape[1]), model)


def image_features(parts: Parts, side: int | None, batch_size: int | None, workers: int | None) -> Features:
    from synth.training.thumbnails import SIDE, thumbnails

    side = side or SIDE
    inputs = decode_to_disk(parts, partial(thumbnails, side=side), batch_size, workers)
    return Features(inputs, partial(networks.small_cnn, 3), {"name": "a small CNN", "image_size": side})


def audio_features(parts: Parts, durations: Array, batch_size: int | None, workers: int | None) -> Features:
    """Clips get the length that three quarters of the `durations` fit in."""
    seconds = float(np.clip(np.quantile(durations, 0.75, method="higher"), *CLIP_SECONDS))
    inputs = decode_to_disk(parts, partial(int8_log_mel, length=round(seconds * RATE)), batch_size, workers)
    return Features(inputs, networks.keyword_network, {"name": "a TC-ResNet8", "seconds": seconds})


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
