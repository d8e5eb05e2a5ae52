"""Ids and hashes as 64-bit numbers, so that sets and indexes of millions of rows stay small."""

import binascii
import hashlib
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, to_numpy
from synth.data.digest import ID_LENGTH

HEX_ID = f"^[0-9a-f]{{{ID_LENGTH}}}$"
ID_PARTS = np.dtype([("key", ">u8"), ("rest", ">u2")])
Texts: TypeAlias = pa.Array | pa.ChunkedArray


def is_hex_id(texts: Texts) -> Array:
    return to_numpy(pc.match_substring_regex(texts, HEX_ID).fill_null(False))


def sha256_each(texts: Texts, digits: int = 64) -> Texts:
    """The first hex digits of each text's SHA-256. None may be null."""
    new = hashlib.sha256
    hashes = b"".join([new(text).digest() for text in texts.cast(pa.binary()).to_numpy(zero_copy_only=False)])
    whole = pa.array(np.frombuffer(binascii.hexlify(hashes), "S64"), pa.binary())
    return pc.binary_slice(whole, 0, digits).cast(pa.string())


def _decoded(hashes: Texts) -> Array:
    hashes = hashes.combine_chunks() if isinstance(hashes, pa.ChunkedArray) else hashes
    packed = pc.binary_slice(hashes.cast(pa.binary()), 0, ID_LENGTH).cast(pa.binary(ID_LENGTH))
    digits = memoryview(packed.buffers()[1] or b"")[packed.offset * ID_LENGTH :][: len(packed) * ID_LENGTH]
    return np.frombuffer(binascii.unhexlify(digits), ID_PARTS)


def hash_keys(hashes: Texts) -> Array:
    """The first 64 bits of each id or SHA-256. None may be null."""
    return _decoded(hashes)["key"].astype(np.uint64)


def _search(ordered: Array, keys: Array) -> Array:
    """`np.searchsorted` is several times faster on keys that are in order."""
    order, places = np.argsort(keys), np.empty(len(keys), np.int64)
    places[order] = np.searchsorted(ordered, keys[order])
    return np.minimum(places, len(ordered) - 1)


class KeySet:
    """A set of keys at eight bytes each."""

    def __init__(self, pieces: Iterable[Array] = ()) -> None:
        keys = np.concatenate([np.zeros(0, np.uint64), *pieces])
        keys.sort()
        self.keys = keys[np.r_[True, keys[1:] != keys[:-1]][: len(keys)]]

    def __len__(self) -> int:
        return len(self.keys)

    def contains(self, keys: Array) -> Array:
        if not len(self):
            return np.zeros(len(keys), bool)
        return np.asarray(self.keys[_search(self.keys, keys)] == keys)


class IdIndex:
    """The positions of ids, at fourteen bytes each."""

    def __init__(self, batches: Iterable[Texts]) -> None:
        ids = np.concatenate([np.zeros(0, ID_PARTS), *map(_decoded, batches)])
        keys, rests = ids["key"].astype(np.uint64), ids["rest"].astype(np.uint16)
        del ids
        self._positions = np.argsort(keys).astype(np.int32)
        self._keys, self._rests = keys[self._positions], rests[self._positions]

    def find(self, ids: Texts) -> Array:
        """Each id's position, or -1."""
        found, valid = np.full(len(ids), -1), np.flatnonzero(is_hex_id(ids))
        wanted = _decoded(ids.take(valid))
        keys, rests = wanted["key"].astype(np.uint64), wanted["rest"]
        places, pending = _search(self._keys, keys), np.arange(len(keys) if len(self._keys) else 0)
        while len(pending := pending[self._keys[places[pending]] == keys[pending]]):
            hit = self._rests[places[pending]] == rests[pending]
            found[valid[pending[hit]]] = self._positions[places[pending[hit]]]
            places[pending] += 1
            pending = pending[~hit & (places[pending] < len(self._keys))]
        return found
