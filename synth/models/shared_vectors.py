"""Embeddings that several processes computed in shares, joined into one array on each machine."""

import logging
import uuid
import zlib
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from synth.data.cache import discard
from synth.data.columns import Array
from synth.engine.processes import Processes
from synth.models.vector_cache import Keys, Lookup, VectorCache

BLOCK_BYTES = 32 << 20
ABSENT = -1
"""The checksum of a vector that a cache does not hold."""
log = logging.getLogger(__name__)


def join_shares(cache: VectorCache, keys: Keys, shares: Sequence[range], processes: Processes) -> Array:
    """The vectors of all the keys, in a file that the processes which share a cache map together.

    Of the processes that share a cache, the first (their leader) writes the file. Vectors that its cache
    lacks come from the leader of the process that computed them, a block at a time. So do those of which it
    has another rounding, since all processes must work on the same numbers.

    Args:
        cache: This process's cache, which holds the vectors of its share.
        keys: The same in every process, all of which call this together.
        shares: For each process, the positions among `keys` that it has embedded.
        processes: The launch.
    """
    leaders = _leaders(cache, processes)
    leads, path = processes.rank in leaders, cache.folder / f"{processes.on_main(uuid.uuid4)}.joined"
    try:
        lookup = processes.together(lambda: cache.find(keys if leads else keys[:0]))
        width = processes.on_main(lambda: lookup.shards[0].shape[1])

        def fill(source: int, block: slice) -> None:
            vectors = processes.together(lambda: _cached(lookup, block, width) if leads else None)
            if len({*leaders}) > 1:
                checksums = processes.on_each(lambda: _checksums(vectors, lookup.found(block)))
                processes.together(lambda: _exchange(vectors, checksums, source, processes))
            processes.together(lambda: None if vectors is None else save(block, vectors))

        def save(block: slice, vectors: Array) -> None:
            with path.open("ab") as file:
                file.write(vectors.data)
            if len(new := np.flatnonzero(~lookup.found(block))):
                cache.add(keys[block].take(new), vectors[new])

        for source, share in zip(leaders, shares, strict=True):
            for block in _blocks(share, max(BLOCK_BYTES // (4 * width), 1)):
                fill(source, block)
        return np.asarray(
            processes.together(partial(np.memmap, path, np.float32, "c", 0, (len(keys), width)))
        )
    finally:
        discard(path)


def _leaders(cache: VectorCache, processes: Processes) -> list[int]:
    """For each process, the first one whose cache folder is the same: it can see a file that one made."""
    marker = cache.folder / f"{uuid.uuid4()}.marker"
    try:
        processes.together(marker.touch)
        names = processes.on_each(lambda: marker.name)
        return processes.on_each(lambda: [(cache.folder / name).exists() for name in names].index(True))
    finally:
        discard(marker)


def _blocks(share: range, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, share.stop)) for start in share[::size])


def _cached(lookup: Lookup, block: slice, width: int) -> Array:
    """A block's vectors, with zeros for those that the cache lacks."""
    vectors = np.zeros((block.stop - block.start, width), np.float32)
    if len(found := np.flatnonzero(lookup.found(block))):
        vectors[found] = lookup.read(found + block.start)
    return vectors


def _checksums(vectors: Array | None, found: Array) -> Array | None:
    if vectors is None:
        return None
    return np.where(found, [zlib.crc32(vector.data) for vector in vectors], np.int64(ABSENT))


def _exchange(
    vectors: Array | None, checksums: list[Array | None], source: int, processes: Processes
) -> None:
    """The source sends each other leader the rows whose checksums differ from its own."""
    for target, held in enumerate(checksums):
        if vectors is None or held is None or not len(rows := np.flatnonzero(held != checksums[source])):
            continue
        if processes.rank == source:
            processes.send(vectors[rows], target)
        elif processes.rank == target:
            vectors[rows] = processes.receive(source)
            log.debug("Received %d embeddings from process %d", len(rows), source)
