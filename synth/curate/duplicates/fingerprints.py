"""Hashes of media and the likeness of pairs, cached by SHA-256 so that a later run decodes new rows only."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.duplicates import pictures, sounds
from synth.data.cache_entries import cache_entry
from synth.data.columns import Array
from synth.engine.executor import distributed_ranges
from synth.engine.processes import current
from synth.models.vector_cache import VectorCache

VERSION = 1
"""Raise it when the same media would give other hashes or another likeness."""
ROWS_AT_ONCE = 64


class MediaComparer:
    """All the processes of a run call its methods together, and share the work.

    Args:
        kind: image or audio.
        keys: The SHA-256 of each file.
        read: Gives the bytes of the file at a position among the keys.
        workers: Threads in each process.
    """

    def __init__(
        self, kind: str, keys: pa.ChunkedArray, read: Callable[[int], bytes], workers: int | None
    ) -> None:
        self._kind, self._keys, self._read, self._workers = kind, keys, read, workers
        self._is_image = kind == "image"

    def fingerprints(self) -> dict[str, Array]:
        """`[files, width]` for each kind of hash: phash and layout, or spectrum."""
        hashes = (pictures.perceptual_hash, pictures.layout) if self._is_image else (sounds.fingerprint,)

        def compute(files: Array) -> list[Array]:
            return [np.concatenate([each(media) for each in hashes]) for media in map(self._decoded, files)]

        found = self._cached("fingerprints", self._keys, compute, "hashing")
        if not self._is_image:
            return {"spectrum": found}
        return dict(zip(("phash", "layout"), np.hsplit(found, [pictures.FREQUENCIES**2]), strict=True))

    def likeness(self, first: Array, second: Array) -> Array:
        """Of each pair of files, where they differ most."""

        def compute(pairs: Array) -> list[Array]:
            decoded = lru_cache(2)(self._decoded)
            media = ((decoded(first[pair]), decoded(second[pair])) for pair in pairs)
            scores = [pictures.likeness(*p).worst if self._is_image else sounds.likeness(*p) for p in media]
            return [*np.c_[scores]]

        keys = pc.binary_join_element_wise(self._keys.take(first), self._keys.take(second), " ")
        return self._cached("likeness", keys, compute, "comparing").ravel()

    def _decoded(self, file: int) -> Array:
        return (pictures.decode if self._is_image else sounds.decode)(self._read(file))

    def _cached(
        self, name: str, keys: pa.ChunkedArray, compute: Callable[[Array], list[Array]], title: str
    ) -> Array:
        """The main process's cache decides which positions among the keys are computed."""
        cache, on_main = VectorCache(cache_entry(name, f"{self._kind}-{VERSION}", self)), current().on_main
        missing = on_main(lambda: np.flatnonzero(~cache.has(keys)))

        def work(run: range) -> Array:
            return np.array(compute(missing[run]), np.float32)

        if runs := distributed_ranges(work, len(missing), ROWS_AT_ONCE, self._workers, title):
            on_main(lambda: cache.add(keys.take(missing), np.concatenate(runs)))
        return on_main(lambda: cache.get(keys))
