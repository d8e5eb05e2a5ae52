"""A part: a Parquet file of rows, and a pack that holds their media end to end."""

from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from synth.data.columns import STORAGE, from_rows, to_arrow, with_columns, with_core
from synth.data.digest import digest, sha256
from synth.data.files import draft_in, publish, remedy, whole_file
from synth.data.media import Media
from synth.errors import SynthError

REPAIR = "Restore it from a copy, or run the command that made the dataset again."


def broken(file: Path, how: str) -> SynthError:
    return SynthError(f"{file} is {how}. {remedy(file.parent.parent, REPAIR)}")


def rows_path(folder: Path, part: str) -> Path:
    return folder / "rows" / f"{part}.parquet"


def pack_path(folder: Path, pack: str) -> Path:
    return folder / "media" / f"{pack}.pack"


def write_rows(folder: Path, part: str, rows: pa.Table) -> None:
    with whole_file(rows_path(folder, part)) as file:
        pq.write_table(with_core(rows), file, compression="zstd", write_page_checksum=True)


def read_rows(folder: Path, part: str, expected_sha256: str | None = None) -> pa.Table:
    path = rows_path(folder, part)
    if not path.is_file():
        raise broken(path, "missing")
    data = path.read_bytes()
    try:
        if expected_sha256 in (None, sha256(data)):
            return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
    except (pa.ArrowException, OSError) as error:
        raise broken(path, "damaged") from error
    raise broken(path, "damaged")


def _read_media(folder: Path, pack: str, offset: int, size: int, expected_sha256: str) -> bytes:
    path = pack_path(folder, pack)
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(offset)
            data = file.read(size)
    except FileNotFoundError as error:
        raise broken(path, "missing") from error
    if sha256(data) != expected_sha256:
        raise broken(path, "damaged")
    return data


def read_all_media(folder: Path, rows: pa.Table) -> Iterator[bytes]:
    """Each row's media. A row that has none gives no bytes."""
    places = zip(
        *(rows[name].to_pylist() for name in ("pack", "pack_offset", "pack_bytes", "sha256")), strict=True
    )
    return (_read_media(folder, *place) if place[0] else b"" for place in places)


class PartWriter:
    """Streams media to a pack. The part exists once `finish` has written its rows."""

    def __init__(self, folder: Path, part: str) -> None:
        self._folder, self._part = folder, part
        self._draft = draft_in(folder / "media")
        self._stored: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        self._pack = self._draft.open("wb")
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            self._pack.close()
        finally:
            self._draft.unlink(missing_ok=True)

    def add(self, media: Media | str | None) -> None:
        """Store the next row's media. Text lies in the row itself."""
        if not isinstance(media, Media):
            self._stored.append({} if media is None else {"media": "text", "sha256": sha256(media.encode())})
            return
        place = {"pack_offset": self._pack.tell(), "pack_bytes": len(media.data)}
        kind = {"media": media.kind, "extension": media.extension}
        self._stored.append(kind | place | {"sha256": sha256(media.data)} | media.measured)
        self._pack.write(media.data)

    def finish(self, rows: pa.Table, order: Any = None) -> None:
        """Write the rows, one for each call of `add`, optionally rearranged."""
        pack = digest([stored.get("sha256") for stored in self._stored])
        if any("pack_bytes" in stored for stored in self._stored):
            publish(self._pack, pack_path(self._folder, pack))
        columns = from_rows([s | {"pack": pack} if "pack_bytes" in s else s for s in self._stored])
        absent = [None] * len(rows)
        storage = {field.name: to_arrow(columns.pop(field.name, absent), field.type) for field in STORAGE}
        rows = with_columns(rows, columns | storage)
        write_rows(self._folder, self._part, rows if order is None else rows.take(order))
