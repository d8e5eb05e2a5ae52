"""Counter-based random numbers: a value depends on its row's key and its own name, and on nothing else."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from synth.data.columns import Array
from synth.data.digest import ID_LENGTH, digest_text
from synth.data.rows import Rows

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
PROBES = 32
Shape = int | tuple[int, ...]


def scramble(x: Array) -> Array:
    """SplitMix64's output function."""
    x = x ^ (x >> np.uint64(30))
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return np.asarray(x)


def row_keys(numbers: Array) -> Array:
    """One 64-bit hash for each row of whole numbers."""
    keys = np.zeros(len(numbers), np.uint64)
    for column in numbers.T:
        keys = scramble(keys + GOLDEN + column.astype(np.uint64))
    return keys


@lru_cache(4096)
def _name_key(name: str) -> np.uint64:
    return np.uint64(int(digest_text(name)[:16], 16))


class Draws:
    """Random values for a batch of rows. Each method returns an array `[rows, *shape]`."""

    def __init__(self, keys: ArrayLike) -> None:
        self.keys: Array = np.asarray(keys).astype(np.uint64, copy=False)

    @classmethod
    def of_names(cls, names: Iterable[str]) -> "Draws":
        """One row for each label, group or other name."""
        return cls(np.fromiter((int(digest_text(name)[:16], 16) for name in names), np.uint64))

    @classmethod
    def of_ids(cls, ids: pa.ChunkedArray) -> "Draws":
        """One row for each sample id. Ids are hashes already, so a million take a few milliseconds."""
        packed = ids.combine_chunks().cast(pa.binary(ID_LENGTH))
        words = np.frombuffer(packed.buffers()[1] or b"", "<u4").reshape(-1, ID_LENGTH // 4)
        return cls(row_keys(words[packed.offset :][: len(ids)]))

    @classmethod
    def from_torch(cls, rows: int) -> "Draws":
        """Rows that follow from one key taken from torch's generator."""
        import torch

        key = int(torch.randint(2**63 - 1, (), device="cpu"))
        return cls(np.full(rows, key)).at(np.arange(rows))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | Array) -> "Draws":
        return Draws(self.keys[rows])

    @property
    def seeds(self) -> Array:
        """The keys as int64, to store in a column. `Draws(seeds)` gives these draws again."""
        return self.keys.view(np.int64)

    def child(self, name: str) -> "Draws":
        """An independent stream for the same rows."""
        return Draws(scramble(self.keys ^ _name_key(name)))

    def at(self, counter: ArrayLike) -> "Draws":
        """An independent stream for each value of a counter, such as a view or an epoch."""
        steps = np.atleast_1d(counter).astype(np.uint64) + np.uint64(1)
        return Draws(scramble(self.keys + steps * GOLDEN))

    def uniform(self, name: str, low: ArrayLike = 0.0, high: ArrayLike = 1.0, shape: Shape = ()) -> Array:
        shape = (shape,) if isinstance(shape, int) else shape
        steps = np.arange(1, math.prod(shape) + 1, dtype=np.uint64) * GOLDEN
        bits = scramble((self.keys ^ _name_key(name))[:, None] + steps)
        unit = ((bits >> np.uint64(11)) * 2.0**-53).reshape(len(self), *shape)
        return np.asarray(np.add(low, unit * np.subtract(high, low)))

    def log_uniform(self, name: str, low: ArrayLike, high: ArrayLike, shape: Shape = ()) -> Array:
        return np.asarray(np.exp(self.uniform(name, np.log(low), np.log(high), shape)))

    def integers(self, name: str, stop: ArrayLike, shape: Shape = ()) -> Array:
        """From 0 up to, and not including, `stop`."""
        return self.uniform(name, 0, stop, shape).astype(np.int64)

    def chance(self, name: str, probability: ArrayLike, shape: Shape = ()) -> Array:
        return np.asarray(np.less(self.uniform(name, shape=shape), probability))

    def choice(self, name: str, weights: Sequence[float] | Array, shape: Shape = ()) -> Array:
        """Indices, drawn in proportion to `weights`."""
        edges = np.cumsum(weights, dtype=np.float64)
        return np.searchsorted(edges[:-1], self.uniform(name, 0, edges[-1], shape), side="right")

    def normal(self, name: str, shape: Shape = ()) -> Array:
        radius = np.sqrt(-2 * np.log1p(-self.uniform(f"{name}/radius", shape=shape)))
        return np.asarray(radius * np.cos(self.uniform(f"{name}/angle", 0, 2 * np.pi, shape)))


def random_keys(rows: Rows | pa.Table, name: str) -> Array:
    """A uniform number for each row, which follows from its id and the name."""
    return Rows.of(rows).compute(lambda batch: Draws.of_ids(batch["id"]).uniform(name), "id")


class StableChoice:
    """A nearly uniform choice among items, which changes for only a few draws when items come or go.

    This is multi-probe consistent hashing: a draw takes the item whose key lies nearest to any of its probes.

    Args:
        keys: A 64-bit hash of each item.
    """

    def __init__(self, keys: Array) -> None:
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def pick(self, draws: Draws, other_than: Array | None = None) -> Array:
        """An item's position for each draw, optionally never that given for the draw."""
        probes = scramble(draws.keys[:, None] + np.arange(1, PROBES + 1, dtype=np.uint64) * GOLDEN)
        places = (np.searchsorted(self._keys, probes)[..., None] + np.arange(-2, 2)) % len(self._keys)
        gaps = np.abs((self._keys[places] - probes[..., None]).view(np.int64)).reshape(len(draws), 4 * PROBES)
        items = self._order[places].reshape(gaps.shape)
        if other_than is not None:
            gaps[items == other_than[:, None]] = np.iinfo(np.int64).max
        return np.asarray(items[np.arange(len(draws)), gaps.argmin(1)])
