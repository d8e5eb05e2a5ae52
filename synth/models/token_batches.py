"""Running a text network over many texts, those of like length together."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from synth.data.columns import Array
from synth.devices import for_device
from synth.engine.executor import torch_map
from synth.models.batching import of_like_size

TOKENS = {"cpu": 512, "cuda": 8192}
"""In a batch."""
TEXTS_AT_ONCE = 8192
"""Tokenised together."""
Result = TypeVar("Result")


def over_batches(
    work: Callable[[Tensor, Tensor], Sequence[Result]],
    tokens: list[list[int]],
    device: str,
    batch_size: int | None,
    workers: int | None,
) -> list[Result]:
    """`work` takes ids padded on the right and their attention mask. Results come in the order given."""
    lengths = np.array([len(ids) for ids in tokens])
    batches = [*of_like_size(lengths, for_device(TOKENS, device), batch_size)]

    def run(batch: Array) -> Sequence[Result]:
        ids = pad_sequence([torch.tensor(tokens[i], dtype=torch.int64) for i in batch], batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.from_numpy(lengths[batch])[:, None]
        with torch.inference_mode():
            return work(ids.to(device), mask.to(device))

    found = zip(batches, torch_map(run, batches, workers), strict=True)
    results = {i: result for batch, each in found for i, result in zip(batch.tolist(), each, strict=True)}
    return [results[i] for i in range(len(tokens))]
