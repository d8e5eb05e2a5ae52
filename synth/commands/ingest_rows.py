"""From a listing's entries to a dataset's rows."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import (
    MEASURED,
    STORAGE,
    Array,
    Columns,
    equals,
    from_rows,
    reject,
    with_columns,
    with_core,
)
from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH, digest, sha256
from synth.data.media import NOT_READ, Media, inspect
from synth.data.packs import EarlierMedia
from synth.data.parts import Damaged
from synth.data.storage import Location
from synth.errors import SynthError
from synth.formats.cell_table import Row, rows_of
from synth.formats.listing import PROBLEM, Entry, media_extension
from synth.formats.segments import Clip
from synth.formats.text_rows import DEFAULTS, briefly, repeats_in, text_rows
from synth.parallel import Once

Stored = dict[tuple[str | None, str | None], Row]
"""The storage and measured columns of media, by its hash and the ending of its file."""
Store = Callable[[Sequence[Media | Row | None]], object]
"""Takes the next rows' media, or their storage columns."""


def listing_digest(entries: list[Entry], *further: object) -> str:
    """The `digest` of a list of each row's name and columns, and of further values, without that list."""

    def items() -> Iterator[str]:
        for are_files, some in groupby(entries, lambda entry: not entry.table):
            if are_files:
                listed = [(e.name, {name: briefly(cell) for name, cell in e.columns.items()}) for e in some]
                yield json.dumps(listed, sort_keys=True, default=str)[1:-1]
            else:
                yield from (rows.listed() for entry in some for rows in text_rows(entry))

    hashed = hashlib.sha256(b"[[")
    for number, text in enumerate(items()):
        hashed.update(f"{', ' if number else ''}{text}".encode())
    hashed.update(json.dumps([[], *further], sort_keys=True, default=str).removeprefix("[[").encode())
    return hashed.hexdigest()[:ID_LENGTH]


def problems_of(entry: Entry) -> str | None:
    """An entry's problem, or a digest of those that its table states."""
    if entry.table and PROBLEM in entry.table.headings:
        return digest(*map(digest, entry.table.batches(PROBLEM)))
    return entry.problem


def stored_in(earlier: Dataset, folder: Location) -> Stored:
    """An ingest's media, with its packs linked into the folder. Format 1 measured some files otherwise."""
    media, stored = EarlierMedia(earlier.home, folder, check=False), Stored()
    with suppress(Damaged):
        usable = earlier.packs and earlier.record.synth_format > 1
        for batch in earlier.stored_rows.batches(["file", *STORAGE.names, *MEASURED]) if usable else ():
            batch = media.linked(batch.filter(media.are_usable(batch)))
            filled = [name for name in batch.column_names if batch[name].null_count < len(batch)]
            for row in rows_of(batch.select(filled).to_pydict()):
                extension = media_extension(row.pop("file"))
                if row.get("pack"):
                    stored[row["sha256"], extension] = row
    return stored


class ListedRows:
    """The rows that a listing's entries stand for, by position.

    Args:
        entries: The listing's.
        hashes: Those of the entries' files.
        stored: Media that need not be decoded and stored again.
    """

    def __init__(self, entries: list[Entry], hashes: dict[Path, str | None], stored: Stored) -> None:
        self._entries, self._hashes, self._stored = entries, hashes, stored
        self._starts = [*accumulate((entry.table.size if entry.table else 1 for entry in entries), initial=0)]
        self._once = Once()

    def __len__(self) -> int:
        return self._starts[-1]

    def read(self, span: slice, store: Store) -> pa.Table:
        """Some rows, without their storage columns. Their media goes to `store` as it is read."""
        columns: Columns = {}
        count = 0
        for piece in self._pieces(span, store):
            size = len(piece["id"])
            for name in {**columns, **piece}:
                columns.setdefault(name, [None] * count).extend(piece.get(name) or [None] * size)
            count += size
        hashes = pc.utf8_slice_codeunits(pa.array(columns.pop("sha256"), pa.string()), 0, ID_LENGTH)
        rows = with_core(with_columns(pa.table({}), columns))
        defaults = DEFAULTS | {"parents": []}
        filled = {name: rows[name].fill_null(value) for name, value in defaults.items()}
        rows = with_columns(rows, filled | {"group": pc.coalesce(rows["group"], hashes)})
        is_false = ~equals(rows["origin"], "real") & ~equals(rows["split"], "train")
        return reject(rows, is_false, "held-out rows must be real")

    def _pieces(self, span: slice, store: Store) -> Iterator[Columns]:
        numbers = range(bisect_right(self._starts, span.start) - 1, bisect_right(self._starts, span.stop - 1))
        for are_files, some in groupby(numbers, lambda number: not self._entries[number].table):
            if are_files:
                yield from_rows([self._row(self._entries[number], store) for number in some])
                continue
            for number in some:
                start = self._starts[number]
                for rows in text_rows(
                    self._entries[number], range(max(span.start - start, 0), span.stop - start)
                ):
                    yield (columns := rows.columns(self._entries[number].name, self._repeats(number)))
                    store([hashed and {"media": "text", "sha256": hashed} for hashed in columns["sha256"]])

    def _repeats(self, number: int) -> Array:
        return self._once(str(number), "", lambda _: repeats_in(self._entries[number]))

    def _row(self, entry: Entry, store: Store) -> Row:
        media: Media | Row | None
        try:
            media, found, annotations, problem = *self._media(entry), entry.problem
        except SynthError as error:
            media, found, annotations, problem = None, {}, {}, str(error)
        store([media])
        content, row = found.get("sha256"), entry.columns | annotations
        named = filter(None, [annotations, entry.further_caption and row["text"]])
        row |= {
            "id": digest(entry.key or entry.name, content, *named),
            "file": entry.name,
            "rejected": problem,
        }
        if isinstance(entry.extract, Clip) and content and (recording := self._hashes.get(entry.path)):
            row |= entry.extract.lineage(row, recording, content, found["duration"])
        return row | {"sha256": content}

    def _media(self, entry: Entry) -> tuple[Media | Row, Row, Row]:
        """What to store, its hash and measures, and its annotation columns."""
        if entry.text_only and (text := entry.columns.get("text")):
            own = {"media": "text", "sha256": sha256(text.encode())}
            return own, own, {}
        if entry.problem or not entry.is_readable:
            raise SynthError(entry.problem or NOT_READ)
        stored = self._stored.get((self._hashes.get(entry.path), entry.extension)) if self._stored else None
        if stored and not entry.extract and not entry.annotations:
            return stored, stored, {}
        content = sha256(data := entry.read())
        if stored := self._stored.get((content, entry.extension)):
            media = Media(
                data, stored["extension"], {name: stored[name] for name in MEASURED if stored.get(name)}
            )
        else:
            media = inspect(data, entry.extension)
        annotations = {}
        if entry.annotations and media.kind == "image":
            from synth.formats.fitting import fit_annotations

            annotations = fit_annotations(entry.annotations, media)
        return stored or replace(media, sha256=content), media.measured | {"sha256": content}, annotations
