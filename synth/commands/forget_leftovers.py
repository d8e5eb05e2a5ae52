"""What erased rows leave outside parts and packs: in the cache, on sheets, and in other results."""

import re
from contextlib import suppress

import pyarrow as pa

from synth.curate.selection.sheet import FOLDER, SHEET
from synth.data.cache_entries import DATASET, CacheEntry, cache_entries, evict
from synth.data.dataset import lineage_of
from synth.data.digest import ID_LENGTH, sha256
from synth.data.garbage import files_in
from synth.data.keys import hash_keys
from synth.data.leases import Leases
from synth.data.record import PENDING, holds_record
from synth.data.results import KnownResult, known_results
from synth.data.storage import Location, locate, write_whole
from synth.data.tombstones import are_forgotten
from synth.data.versions import all_versions
from synth.engine.erasure import Erasure
from synth.engine.measure import PAGE, REPORT
from synth.errors import SynthError
from synth.models.vector_cache import VectorCache

VECTORS = ("embeddings", "fingerprints", "measures", "sketches")
SAMPLE_ID = re.compile(rb"\b[0-9a-f]{%d}\b" % ID_LENGTH)
CSV_RECORD = re.compile(rb'(?:"[^"]*"|[^\n])*\n?')


def erase_from_cache(erasure: Erasure) -> list[str]:
    """The rows' vectors go, and every entry that is not known to be free of them. Gives any note.

    An entry that another process is using stays, unless it is known to hold one of the rows.
    """
    contents: set[str] = set()
    for rows in map(erasure.rows_in, lineage_of(erasure.datasets)):
        contents |= {*filter(None, rows.unique("sha256"))}
        contents |= {sha256(text.encode()) for text in rows.unique("text") if text}
    entries = cache_entries()
    for entry in (entry for entry in entries if entry.kind in VECTORS):
        for folder in {shard.parent for shard in entry.path.rglob("*.arrow")}:
            VectorCache(folder).remove(pa.array(contents, pa.string()))
    holding = {entry: _holds_one(entry, erasure) for entry in entries if entry.kind not in VECTORS}
    others = Leases(own=False)
    busy = [entry for entry, holds in holding.items() if holds is None and entry.is_in_use(others)]
    evict(
        (entry for entry, holds in holding.items() if holds is not False and entry not in busy),
        even_in_use=True,
    )
    note = "Another program is using cache entries that may hold these rows. Run this again once it ends."
    return [note] * bool(busy)


def _holds_one(entry: CacheEntry, erasure: Erasure) -> bool | None:
    """None if that cannot be told."""
    if entry.kind != "ingested":
        return False if entry.kind == "generated" else None
    try:
        versions = all_versions(entry.path / DATASET)
        found = any(are_forgotten(version.stored_rows, erasure.tombstones).any() for version in versions)
    except (SynthError, OSError):
        return None
    return found or (None if (entry.path / DATASET / PENDING).exists() else False)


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


def is_only_a_report(folder: Location) -> bool:
    """Its galleries show samples. A model or an export is the user's to replace."""
    return {item.name for item in folder.iterdir() if not item.name.startswith(".")} <= {REPORT, PAGE}


def made_from(erasure: Erasure, handled: list[Location], stages: list[Location]) -> dict[str, str]:
    """The paths of results that hold the rows, or rows that were erased before, each with its command.

    Where a result's input is not at hand, it is enough that an ancestor of it held one.

    Args:
        erasure: The rows.
        handled: Results that are erased from, or deleted.
        stages: The models and exports within the datasets' own folders.
    """
    members = lineage_of(erasure.datasets)
    holds = {name: True for member in members for name in member.record.former_fingerprints}
    holds |= {member.fingerprint: bool(erasure.mask(member.rows).any()) for member in members}

    def is_made_from(result: KnownResult) -> bool:
        behind = any(holds.get(fingerprint, False) for fingerprint in result.lineage)
        with suppress(SynthError, OSError):
            if behind and holds_record(locate(result.path)):
                return True
        return any(holds.get(fingerprint, behind) for fingerprint in result.inputs)

    known, skipped = known_results(), {*map(str, handled)}
    unknown = {*map(str, stages)} - {result.path for result in known} if any(holds.values()) else ()
    found = {
        result.path: result.stage for result in known if result.path not in skipped and is_made_from(result)
    }
    return found | dict.fromkeys(sorted(unknown), "a recipe")
