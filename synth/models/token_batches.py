"""Running a text network over many texts, those of like length together."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from synth.models.threads import side_by_side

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
    order, room = np.argsort(-lengths, kind="stable").tolist(), TOKENS[torch.device(device).type]

    def batches() -> Iterator[list[int]]:
        start = 0
        while start < len(order):
            count = batch_size or max(room // max(lengths[order[start]], 1), 1)
            yield order[start : start + count]
            start += count

    def run(batch: list[int]) -> Sequence[Result]:
        ids = pad_sequence([torch.tensor(tokens[i], dtype=torch.int64) for i in batch], batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.from_numpy(lengths[batch])[:, None]
        with torch.inference_mode():
            return work(ids.to(device), mask.to(device))

    results = [result for batch in side_by_side(run, batches(), workers) for result in batch]
    return [results[place] for place in np.argsort(order)]
