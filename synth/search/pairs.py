"""Pairs of close vectors: proposed in the device's fastest number format, and confirmed in float32."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from synth.data.columns import Array, rank_within
from synth.devices import for_device
from synth.models.precision import fast_dtype, has_fast_int8, int8_matmul
from synth.models.vectors import ROUNDING

TILE = {"cpu": (512, 1024), "cuda": (8192, 32_768)}
"""Queries and keys that are compared at once."""
STEP = 64
"""Tiles are padded to a multiple of this, since every new shape costs a compilation."""
ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Pairs:
    """Row `later[i]` has this `similarity` to row `earlier[i]`."""

    later: Array
    earlier: Array
    similarity: Array

    def __len__(self) -> int:
        return len(self.later)

    def __getitem__(self, which: Array) -> "Pairs":
        return Pairs(self.later[which], self.earlier[which], self.similarity[which])

    @classmethod
    def joined(cls, parts: Iterable["Pairs"]) -> "Pairs":
        """Each pair once, in order."""
        none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)
        columns = zip(none, *((part.later, part.earlier, part.similarity) for part in parts), strict=True)
        every = cls(*map(np.concatenate, columns))
        return every[np.unique(every.keys, return_index=True)[1]]

    @property
    def keys(self) -> Array:
        """A number for each pair."""
        return np.asarray(self.later << 32 | self.earlier)

    def both_ways(self) -> "Pairs":
        return Pairs.joined([self, Pairs(self.earlier, self.later, self.similarity)])

    def at_least(self, threshold: float) -> "Pairs":
        return self[self.similarity >= threshold - ROUNDING]

    def closest(self, most: int) -> "Pairs":
        """Each later row's few closest."""
        return self[rank_within(self.later, np.argsort(-self.similarity, kind="stable")) < most]


def coarse_dtype(device: str) -> torch.dtype:
    if device != "cpu":
        return torch.float16
    return torch.int8 if has_fast_int8() else fast_dtype(device)


class Comparer:
    """Compares vectors of length one. Its margin bounds the coarse format's error, so it misses no pair."""

    def __init__(self, vectors: Array, threshold: float, most: int, device: str) -> None:
        self.vectors = torch.from_numpy(np.require(vectors, requirements="W")).to(device)
        self.threshold, self.most, self.dtype = threshold - ROUNDING, most, coarse_dtype(device)
        self.tile = for_device(TILE, device)
        whole = self.dtype == torch.int8
        self.scale = 127 / max(float(vectors.max()), -float(vectors.min()), ROUNDING) if whole else 1.0
        self.coarse, error = torch.empty_like(self.vectors, dtype=self.dtype), 0.0
        for exact, coarse in zip(*(x.split(ROWS_AT_ONCE) for x in (self.vectors, self.coarse)), strict=True):
            coarse.copy_(self.rounded(exact))
            error = max(error, float((exact * self.scale).sub_(coarse).norm(dim=1).max()) / self.scale)
        margin = 2 * error + error**2 + (0 if whole else torch.finfo(self.dtype).eps + ROUNDING)
        least = (self.threshold - margin) * self.scale**2
        self._least = max(int(least), 1) if whole else max(least, ROUNDING)

    def rounded(self, vectors: Tensor) -> Tensor:
        scaled = (vectors * self.scale).round_() if self.dtype == torch.int8 else vectors
        return scaled.to(self.dtype)

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Coarse inner products, times the square of `scale`."""
        return (int8_matmul if self.dtype == torch.int8 else torch.mm)(queries, keys.T)

    def pairs(self, queries: Array, keys: Array) -> Pairs:
        """Each query's closest keys among those before it. Both are positions, in rising order."""
        proposed = [*self._proposed(queries, keys)]
        if not proposed:
            return Pairs.joined([])
        later, earlier = map(np.concatenate, zip(*proposed, strict=True))
        runs = (torch.from_numpy(side).split(ROWS_AT_ONCE) for side in (later, earlier))
        cosines = [(self.vectors[a] * self.vectors[b]).sum(1) for a, b in zip(*runs, strict=True)]
        found = Pairs(later, earlier, torch.cat(cosines).clamp_max(1).cpu().numpy())
        return found[found.similarity >= self.threshold].closest(self.most)

    def _proposed(self, queries: Array, keys: Array) -> Iterator[tuple[Array, Array]]:
        height, width = self.tile
        runs = [queries[start : start + height] for start in range(0, len(queries), height)]
        ours = [self._gathered(run) for run in runs]
        for start in range(0, len(keys), width):
            others = keys[start : start + width]
            theirs = self._gathered(others)
            for run, coarse in zip(runs, ours, strict=True):
                if not (needed := int(np.searchsorted(others, run[-1]))):
                    continue
                scores = self.products(coarse, theirs[: needed + -needed % STEP])[: len(run), :needed]
                self._blank_later_keys(scores, np.searchsorted(others, run))
                if len(rows := (scores.amax(1) >= self._least).nonzero()[:, 0]):
                    row, column = self._best(scores[rows])
                    yield run[rows.cpu().numpy()[row]], others[column]

    def _gathered(self, positions: Array) -> Tensor:
        rows = self.coarse.index_select(0, torch.from_numpy(positions).to(self.coarse.device))
        return pad(rows, (0, 0, 0, -len(rows) % STEP))

    def _blank_later_keys(self, scores: Tensor, allowed: Array) -> None:
        """`allowed` counts the keys that come before each query."""
        if allowed[0] == allowed[-1]:
            return
        if (np.diff(allowed) == 1).all():
            scores.tril_(int(allowed[0]) - 1)
        else:
            columns = torch.arange(scores.shape[1], device=scores.device)
            scores.mul_(columns < torch.from_numpy(allowed).to(scores.device)[:, None])

    def _best(self, scores: Tensor) -> tuple[Array, Array]:
        """The rows and columns of the high scores. In a crowd, only the highest of each row."""
        if scores.is_cpu:  # NumPy's scan is several times quicker than a choice of the top few
            high = (scores if scores.dtype == torch.int32 else scores.float()).numpy() >= self._least
            if np.count_nonzero(high) <= len(scores) * self.most:
                return np.divmod(np.flatnonzero(high), scores.shape[1])
        best, columns = scores.topk(min(self.most, scores.shape[1]))
        row, place = (best >= self._least).nonzero().T
        return row.cpu().numpy(), columns[row, place].cpu().numpy()
