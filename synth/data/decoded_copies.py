"""Linking images and clips that were given as arrays to the files that they were decoded from.

An array is stored as PNG or WAV, so its bytes are not those of its file, but its decoded values are.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.cache import disk_cache, key_of
from synth.data.columns import Array, among, column_of, to_numpy
from synth.data.dataset import Dataset, Sample, lineage_of
from synth.data.digest import digest, sha256
from synth.data.keys import KeySet, hash_keys
from synth.data.parts import PLACE
from synth.parallel import thread_map

SIZE = ("width", "height", "duration")
NO_FILE_NAME = r"^rows/\d+$"
"""The `file` of a row whose media came from memory without a name."""
ROWS_A_JOB = 32


def with_decoded_copies(keys: KeySet, datasets: Sequence[Dataset]) -> KeySet:
    """The keys, and the content keys of the ingested rows that decode to the same values as one of them.

    Media is decoded only if an array and a file have the same size, and then only once.
    """
    ingests = [member for member in lineage_of(datasets) if member.record.kind == "ingest" and member.packs]
    if not len(keys) or not any(member.record.is_from_memory for member in ingests):
        return keys
    sizes = [member.rows.compute(_sizes, *SIZE) for member in ingests]
    every_size, was_array = np.concatenate(sizes), np.concatenate([*map(_were_arrays, ingests)])
    shared = np.intersect1d(every_size[was_array], every_size[~was_array])
    masks = (np.isin(own, shared) for own in sizes)
    found = [_keys(member, mask) for member, mask in zip(ingests, masks, strict=True) if mask.any()]
    if not found:
        return keys
    stored, decoded = map(np.concatenate, zip(*found, strict=True))
    return KeySet([keys.keys, stored[np.isin(decoded, decoded[keys.contains(stored)])]])


def _sizes(batch: pa.Table) -> Array:
    """One number for an image's width and height, or for a clip's length."""
    width, height, seconds = (
        to_numpy(column_of(batch, name).cast(pa.float64()).fill_null(0)) for name in SIZE
    )
    return np.asarray(width * 2**16 + height + seconds)


def _were_arrays(ingest: Dataset) -> Array:
    def in_batch(batch: pa.Table) -> Array:
        unnamed = to_numpy(pc.match_substring_regex(batch["file"], NO_FILE_NAME).fill_null(False))
        return np.asarray(unnamed & among(batch["extension"], pa.array(["png", "wav"])))

    return ingest.rows.compute(in_batch, "file", "extension")


def _keys(ingest: Dataset, which: Array) -> tuple[Array, Array]:
    """For these rows, the keys of their stored bytes and of their decoded values."""
    rows = ingest.rows.subset(which)
    stored = rows.compute(lambda batch: hash_keys(batch["sha256"]), "sha256")

    def decoded_keys(batch: pa.Table) -> Array:
        return hash_keys(pa.array([*map(_decoded_hash, ingest.samples(batch))], pa.string()))

    def compute() -> list[Array]:
        return [np.concatenate([*thread_map(decoded_keys, rows.batches([*PLACE, "media"], ROWS_A_JOB))])]

    return stored, disk_cache("hashes", digest("decoded", key_of(stored)), compute)[0]


def _decoded_hash(sample: Sample) -> str:
    """A grey image counts as its RGB copy."""
    values = sample.decode()
    return sha256((np.repeat(values[..., None], 3, 2) if values.ndim == 2 else values).tobytes())
