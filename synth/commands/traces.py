"""What erased rows leave outside a dataset's parts and packs: in the cache, and on labelling sheets."""

import re

import pyarrow as pa

from synth.curate.selection.sheet import FOLDER, SHEET
from synth.data.cache_entries import DATASET, CacheEntry, cache_entries, evict
from synth.data.dataset import lineage_of
from synth.data.digest import ID_LENGTH, sha256
from synth.data.garbage import files_in
from synth.data.keys import hash_keys
from synth.data.record import PENDING
from synth.data.storage import Location, write_whole
from synth.data.tombstones import are_forgotten
from synth.data.versions import all_versions
from synth.engine.erasure import Erasure
from synth.errors import SynthError
from synth.models.vector_cache import VectorCache

VECTORS = ("embeddings", "fingerprints", "measures", "sketches")
SAMPLE_ID = re.compile(rb"\b[0-9a-f]{%d}\b" % ID_LENGTH)
CSV_RECORD = re.compile(rb'(?:"[^"]*"|[^\n])*\n?')


def erase_from_cache(erasure: Erasure) -> None:
    """The rows' vectors go, and every entry that is not known to be free of them, even if it is in use."""
    contents: set[str] = set()
    for rows in map(erasure.rows_in, lineage_of(erasure.datasets)):
        contents |= {*filter(None, rows.unique("sha256"))}
        contents |= {sha256(text.encode()) for text in rows.unique("text") if text}
    entries = cache_entries()
    for entry in (entry for entry in entries if entry.kind in VECTORS):
        for folder in {shard.parent for shard in entry.path.rglob("*.arrow")}:
            VectorCache(folder).remove(pa.array(contents, pa.string()))
    evict((e for e in entries if e.kind not in VECTORS and _may_hold(e, erasure)), even_in_use=True)


def _may_hold(entry: CacheEntry, erasure: Erasure) -> bool:
    if entry.kind != "ingested":
        return entry.kind != "generated"
    try:
        versions = all_versions(entry.path / DATASET)
        found = any(are_forgotten(version.stored_rows, erasure.tombstones).any() for version in versions)
    except (SynthError, OSError):
        return True
    return found or (entry.path / DATASET / PENDING).exists()


def erase_from_sheets(dataset: Location, erasure: Erasure) -> None:
    """The other rows' answers stay."""

    def names_one(text: bytes) -> bool:
        ids = pa.array([found.decode() for found in SAMPLE_ID.findall(text)], pa.string())
        return bool(erasure.keys.contains(hash_keys(ids)).any())

    for file in (file for folder in dataset.glob(f"{FOLDER}*") for file in files_in(folder)):
        if names_one(file.name.encode()):
            file.unlink()
        elif file.name == SHEET and names_one(written := file.read_bytes()):
            write_whole(file, b"".join(line for line in CSV_RECORD.findall(written) if not names_one(line)))
