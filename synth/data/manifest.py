"""Completing a record from its rows: their parts, their counts and their fingerprint."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import CORE, concatenate
from synth.data.deltas import DeltaWriter
from synth.data.digest import digest
from synth.data.mirror import TRANSFERS
from synth.data.parts import fetch_rows, opened_rows
from synth.data.record import FORMAT, Record
from synth.data.rows import Rows
from synth.data.storage import Location
from synth.parallel import thread_map

CONTENT = ("id", "sha256", "label", "split", "group", "weight", "rejected")
"""The columns that a fingerprint covers."""
PART_ROWS, PART_BYTES = 1 << 18, 256 << 20


def hashed_parts(folder: Location, parts: Iterable[str]) -> dict[str, str]:
    """Each part's name and the SHA-256 of its rows, as a record lists them."""
    return dict(thread_map(lambda part: (part, fetch_rows(folder, part)[1]), parts, TRANSFERS))


def list_parts(record: Record, folder: Location, parts: Mapping[str, str], identity: str) -> None:
    """Complete a record from parts that hold whole rows.

    Args:
        record: It is changed in place.
        folder: Where the parts are.
        parts: As `hashed_parts` gives them, in row order.
        identity: What the fingerprint depends on beside the rows.
    """
    packs: set[str] = set()

    def read(part: tuple[str, str]) -> pa.Table:
        with opened_rows(fetch_rows(folder, *part)[0]) as file:
            rows = file.read([*CONTENT, "pack"], use_threads=False)
        packs.update(pc.unique(rows["pack"]).drop_null().to_pylist())
        return rows

    _count(record, thread_map(read, parts.items(), workers=1), identity)
    record.parts, record.packs, record.columns = dict(parts), sorted(packs), ""


def write_selection(
    record: Record, folder: Location, rows: Rows, inputs: Sequence[Rows], identity: str
) -> None:
    """Write what differs between these rows and the inputs' kept rows, and complete the record from it."""
    absent = {
        field.name: pa.scalar(None, field.type) for field in CORE if field.name not in rows.column_names
    }
    rows = rows.with_columns(absent).select(dict.fromkeys([*CORE.names, *rows.column_names]))
    writer, parts = DeltaWriter(rows.schema, inputs), dict[str, str]()
    size = max(1, min(PART_ROWS, int(PART_BYTES // max(rows.row_bytes, 1))))

    def written() -> Iterator[pa.Table]:
        for start in range(0, len(rows) or 1, size):
            contents, stop = [], min(start + size, len(rows))
            for first in range(start, stop or 1, rows.batch_rows):
                writer.add(batch := rows.slice(first, min(rows.batch_rows, stop - first)))
                contents.append(batch.select(CONTENT))
            parts.update([writer.write(folder)])
            yield concatenate(contents)

    _count(record, written(), identity)
    record.parts, record.packs, record.columns = parts, sorted(writer.packs), writer.columns


def _count(record: Record, parts: Iterable[pa.Table], identity: str) -> None:
    content, kept, total = hashlib.sha256(), 0, 0
    for rows in parts:
        for column in CONTENT:
            content.update(_joined(rows[column]))
        kept, total = kept + rows["rejected"].null_count, total + len(rows)
    record.synth_format, record.rows, record.rejected = FORMAT, kept, total - kept
    record.fingerprint = digest(identity, content.hexdigest())


def _joined(column: pa.ChunkedArray) -> pa.Buffer:
    text = pc.cast(column, "large_string").fill_null("").combine_chunks()
    one_list = pa.LargeListArray.from_arrays([0, len(text)], text)
    return pc.binary_join(one_list, pa.scalar("\0", "large_string"))[0].as_buffer()
