"""A part: a Parquet file of rows, and a pack that holds their media end to end."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synth.data.cache_entries import cache_entry
from synth.data.columns import (
    STORAGE,
    Array,
    Columns,
    concatenate,
    equals,
    from_rows,
    to_arrow,
    to_numpy,
    with_columns,
    with_core,
)
from synth.data.digest import ID_LENGTH, digest, file_sha256, sha256
from synth.data.keys import sha256_each
from synth.data.leases import scratch_folder
from synth.data.media import KINDS, Media
from synth.data.record import remedy
from synth.data.rows import Rows
from synth.data.storage import (
    Location,
    copy,
    draft_in,
    publish,
    read_ranges,
    whole_file,
    write_whole,
)
from synth.errors import SynthError

REPAIR = "Restore it from a copy, or run the command that made the dataset again."
PLACE = ("pack", "pack_offset", "pack_bytes", "sha256")
"""The columns that it takes to read a row's media."""
READ_AHEAD_BYTES = 16 << 20
PARQUET = {"compression": "zstd", "write_page_checksum": True, "dictionary_pagesize_limit": 32 << 10}
"""Ids, hashes and embeddings never repeat, and a small limit stops their dictionaries early."""


class Damaged(SynthError):
    """A file of a dataset is missing, or is not what was written."""


def broken(file: Location, how: str) -> Damaged:
    return Damaged(f"{file} is {how}. {remedy(file.parent.parent, REPAIR)}")


def rows_path(folder: Location, part: str) -> Location:
    return folder / "rows" / f"{part}.parquet"


def pack_path(folder: Location, pack: str) -> Location:
    return folder / "media" / f"{pack}.pack"


def write_rows(folder: Location, part: str, rows: Rows | pa.Table) -> None:
    """Each batch becomes a row group."""
    batches = map(with_core, Rows.of(rows).batches())
    first = next(batches)
    with whole_file(rows_path(folder, part)) as file, pq.ParquetWriter(file, first.schema, **PARQUET) as out:
        for batch in chain([first], batches):
            out.write_table(batch)


def add_rows(folder: Location, rows: pa.Table, **options: Any) -> tuple[str, str]:
    """Write a part that is named by its content, and so replaces no other. Gives its name and SHA-256."""
    pq.write_table(rows, stream := pa.BufferOutputStream(), Rows.of(rows).batch_rows, **PARQUET, **options)
    found = sha256(data := stream.getvalue())
    write_whole(rows_path(folder, found[:ID_LENGTH]), data)
    return found[:ID_LENGTH], found


def fetch_rows(folder: Location, part: str, expected_sha256: str | None = None) -> tuple[Path, str]:
    """A part's rows as a local file, and its SHA-256. A remote one is kept in the cache under that hash."""
    path = rows_path(folder, part)
    try:
        local, found = (
            (path, file_sha256(path)) if isinstance(path, Path) else _download(path, expected_sha256)
        )
    except (FileNotFoundError, NotADirectoryError) as error:
        raise broken(path, "missing") from error
    if expected_sha256 not in (None, found):
        raise broken(path, "damaged")
    return local, found


def _download(path: Location, expected_sha256: str | None) -> tuple[Path, str]:
    if expected_sha256:
        known = cache_entry("downloads", expected_sha256)
        if known.is_file() and file_sha256(known) == expected_sha256:
            return known, expected_sha256
    copy(path, draft := draft_in(scratch_folder()))
    found = file_sha256(draft)
    return draft.replace(cache_entry("downloads", found)), found


def local_pack(folder: Location, pack: str) -> Path:
    """A pack to map or to seek in. A remote one is kept in the cache."""
    if isinstance(path := pack_path(folder, pack), Path):
        return path
    if not (local := cache_entry("downloads", path.name)).exists():
        copy(path, local)
    return local


@contextmanager
def opened_rows(file: Path) -> Iterator[pq.ParquetFile]:
    """A page that fails its checksum, like any other damage, is a `Damaged` error."""
    try:
        with pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False) as opened:
            yield opened
    except FileNotFoundError as error:
        raise broken(file, "missing") from error
    except (PermissionError, MemoryError):
        raise
    except (pa.ArrowException, OSError) as error:
        raise broken(file, "damaged") from error


def read_rows(folder: Location, part: str, expected_sha256: str | None = None) -> pa.Table:
    with opened_rows(fetch_rows(folder, part, expected_sha256)[0]) as file:
        return file.read()


def read_all_media(folder: Location, rows: pa.Table) -> Iterator[bytes]:
    """Each row's media, checked against its hash. A row that has none gives no bytes."""
    waiting, size = [], 0
    for place in zip(*(rows[name].to_pylist() for name in PLACE), strict=True):
        waiting.append(place)
        size += place[2] or 0
        if size >= READ_AHEAD_BYTES:
            yield from _read_media(folder, waiting)
            waiting, size = [], 0
    yield from _read_media(folder, waiting)


def verify_media(folder: Location, rows: pa.Table) -> None:
    """Raise `Damaged` unless each row's media matches its hash."""
    for _ in read_all_media(folder, rows.filter(rows["pack"].is_valid())):
        pass


def _read_media(folder: Location, places: list[tuple[Any, ...]]) -> list[bytes]:
    by_pack, media = defaultdict(list), [b""] * len(places)
    for number, (pack, *_) in enumerate(places):
        if pack:
            by_pack[pack].append(number)
    for pack, numbers in by_pack.items():
        path = pack_path(folder, pack)
        try:
            found = read_ranges(path, [places[number][1:3] for number in numbers])
        except FileNotFoundError as error:
            raise broken(path, "missing") from error
        for number, data in zip(numbers, found, strict=True):
            if sha256(data) != places[number][3]:
                raise broken(path, "damaged")
            media[number] = data
    return media


def stored_as(media: Media | str | None) -> dict[str, Any]:
    """The columns that say what a row's media is."""
    if not isinstance(media, Media):
        return {} if media is None else {"media": "text", "sha256": sha256(media.encode())}
    hashed = media.sha256 or sha256(media.data)
    return {"media": media.kind, "extension": media.extension, "sha256": hashed} | media.measured


def stored_lazily(extension: str, key: str, **measured: Any) -> dict[str, Any]:
    """The columns of a row whose media is rendered when it is read.

    Args:
        extension: Of that media.
        key: A SHA-256 of all that the media follows from, which stands in for that of its bytes.
        measured: What its codec will measure.
    """
    place = {"sha256": key, "pack": None, "pack_bytes": 0}
    return {"media": KINDS[extension], "extension": extension} | place | measured


def are_lazy(rows: pa.Table) -> Array:
    """Which rows `stored_lazily` describes."""
    return np.asarray(equals(rows["pack_bytes"], 0) & to_numpy(rows["pack"].is_null()))


class PartWriter:
    """Streams media to a pack. The part exists once `finish` has written its rows."""

    def __init__(self, folder: Location, part: str) -> None:
        self._folder, self._part = folder, part
        self._draft = draft_in(folder / "media")
        self._stored: list[dict[str, Any] | str] = []

    def __enter__(self) -> Self:
        self._pack = self._draft.open("wb")
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            self._pack.close()
        finally:
            self._draft.unlink(missing_ok=True)

    def add(self, media: Media | str | dict[str, Any] | None) -> None:
        """Store the next row's media. Text lies in the row itself.

        For media that is stored already, give the row's storage and measured columns.
        """
        if isinstance(media, Media):
            place = {"pack_offset": self._pack.tell(), "pack_bytes": len(media.data)}
            self._stored.append(stored_as(media) | place)
            self._pack.write(media.data)
        else:
            self._stored.append({} if media is None else media)

    def finish(self, rows: pa.Table, order: Any = None, reused: Sequence[pa.Table] = ()) -> None:
        """Write the rows.

        Args:
            rows: One for each call of `add`.
            order: The positions of the rows to write, in their order.
            reused: Further rows, whose media lies in the folder's packs already.
        """
        columns, absent = self._published(), pa.nulls(len(rows))
        storage = {field.name: to_arrow(columns.pop(field.name, absent), field.type) for field in STORAGE}
        rows = with_columns(rows, columns | storage)
        rows = concatenate([table for table in (rows, *reused) if len(table)] or [rows])
        write_rows(self._folder, self._part, rows if order is None else rows.take(order))

    def _published(self) -> Columns:
        """Give the pack its name, and return the columns of all that was added."""
        if {*map(type, self._stored)} == {str}:
            texts = pa.array(self._stored, pa.string())
            return {"media": pa.repeat("text", len(texts)), "sha256": sha256_each(texts)}
        rows = [each if isinstance(each, dict) else stored_as(each) for each in self._stored]
        if new := [stored for stored in rows if "pack_bytes" in stored and "pack" not in stored]:
            pack = digest([stored.get("sha256") for stored in new])
            self._pack.close()
            publish(self._draft, pack_path(self._folder, pack))
            for stored in new:
                stored["pack"] = pack
        return from_rows(rows)
