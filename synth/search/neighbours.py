"""Exact nearest neighbours, a block at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array
from synth.devices import exclusive, for_device

CELLS = {"cpu": 1 << 21, "cuda": 1 << 28}
"""Pairs in a block."""
FEWEST_ROWS, FOLDS = 128, 16


def blocks(queries: Tensor, keys: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Runs of queries and their inner products with every key. Each block overwrites the last."""
    size = min(max(for_device(CELLS, keys.device) // len(keys), FEWEST_ROWS), len(queries))
    block = keys.new_empty(size, len(keys))
    for start in range(0, len(queries), size):
        run = queries[start : start + size]
        yield slice(start, start + len(run)), torch.mm(run, keys.T, out=block[: len(run)])


def row_argmax(scores: Tensor) -> Tensor:
    """On a CPU, NumPy's is ten times as quick as torch's."""
    if scores.is_cpu:
        return torch.from_numpy(
            (scores.float() if scores.dtype == torch.bfloat16 else scores).numpy().argmax(1)
        )
    return scores.argmax(1)


def largest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's k highest scores and their columns, as `topk` gives them, which is slow on a CPU.

    A long row is folded into piles. Its k highest lie in the k piles with the highest tops, or past the fold.
    """
    if k == 1:
        columns = row_argmax(scores)[:, None]
        return scores.gather(1, columns), columns
    piles = scores.shape[1] // FOLDS
    if not scores.is_cpu or piles < 16 * k:
        return scores.topk(k)
    tops = scores[:, : FOLDS * piles].unflatten(1, (FOLDS, piles)).amax(1)
    within = tops.topk(k, sorted=False).indices[..., None] + piles * torch.arange(FOLDS)
    past = torch.arange(FOLDS * piles, scores.shape[1]).expand(len(scores), -1)
    columns = torch.cat([within.flatten(1), past], 1)
    values, places = scores.gather(1, columns).topk(k)
    return values, columns.gather(1, places)


class NeighbourIndex:
    """Keys that go to the device once, for any number of searches and threads."""

    def __init__(self, keys: Array, device: str = "cpu") -> None:
        self._centre = keys.mean(0)  # far from the origin, float32 would lose small distances
        self._device = device
        self._keys = self._centred(keys)
        self._half_squares = self._keys.square().sum(1) / 2

    def _centred(self, vectors: Array) -> Tensor:
        return torch.from_numpy(np.asarray(vectors - self._centre, np.float32)).to(self._device)

    def nearest(
        self, queries: Array, k: int, apart: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        """Euclidean distances to each query's nearest keys, and their positions: both `[queries, k]`.

        `apart` numbers the queries and the keys. Two with one number are infinitely far apart, which keeps a
        row from finding itself or its own group. For cosine distance, pass vectors of length one.
        """
        with exclusive(self._device):
            return self._search(self._centred(queries), min(k, len(self._keys)), apart)

    def _search(self, ours: Tensor, k: int, apart: tuple[Array, Array] | None) -> tuple[Array, Array]:
        numbers = [torch.tensor(side, device=self._device) for side in apart or ()]
        closeness, positions = ours.new_empty(len(ours), k), ours.new_empty(len(ours), k, dtype=torch.int64)
        for run, block in blocks(ours, self._keys):
            block -= self._half_squares
            if numbers:
                block.masked_fill_(numbers[0][run, None] == numbers[1], -torch.inf)
            closeness[run], positions[run] = largest(block, k)
        distances = (ours.square().sum(1, keepdim=True) - 2 * closeness).clamp_min(0).sqrt()
        return distances.cpu().numpy(), positions.cpu().numpy()


def nearest(
    queries: Array, keys: Array, k: int, device: str = "cpu", apart: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """`NeighbourIndex.nearest`, for keys that are searched once."""
    return NeighbourIndex(keys, device).nearest(queries, k, apart)
