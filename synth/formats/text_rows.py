"""The rows of a table of text, a batch at a time."""

import hashlib
import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from synth.data.columns import CORE, Array, Columns
from synth.data.digest import digest_text, sha256
from synth.formats.cell_table import Batch, is_vector, keys_of, rows_of, size_of, with_nulls
from synth.formats.embedded import media_column
from synth.formats.listing import PROBLEM, Entry
from synth.formats.readers import list_source

DEFAULTS = {"split": "train", "weight": 1.0, "origin": "real", "depth": 0}
"""For a row whose source says nothing."""


@dataclass
class TextRows:
    names: list[str]
    cells: Batch
    problems: list[str | None]
    start: int

    def listed(self) -> str:
        """Each row's name and cells, as items of a JSON list. A vector is listed by its hash."""
        types = {type(cell) for cells in self.cells.values() for cell in cells}
        if not types <= {str, int, float, bool, type(None)}:
            listed = rows_of({name: [*map(briefly, cells)] for name, cells in self.cells.items()})
            return json.dumps([*zip(self.names, listed, strict=True)], sort_keys=True, default=str)[1:-1]
        headings = sorted(self.cells)
        item = ", ".join(f"{json.dumps(heading).replace('%', '%%')}: %s" for heading in headings)
        rows = zip(_as_json(self.names), *(_as_json(self.cells[name]) for name in headings), strict=True)
        return ", ".join(map(f"[%s, {{{item}}}]".__mod__, rows))

    def columns(self, table: str, repeats: Array) -> Columns:
        """Those of a dataset. An id leaves out the row's line, so it stays when other lines come and go.

        Args:
            table: Its name within the source.
            repeats: For each of its rows, the number of earlier ones with the same text.
        """
        columns = {name: with_nulls(cells) for name, cells in self.cells.items()}
        texts = columns.get("text") or [None] * len(self.names)
        hashes = [hashlib.sha256(text.encode()).hexdigest() if text else None for text in texts]
        own = repeats[self.start : self.start + len(texts)].tolist()
        named = (f"{table}\0{hashed}\0{repeat}" for hashed, repeat in zip(hashes, own, strict=True))
        ids = [*map(digest_text, named)]
        return columns | {"id": ids, "file": self.names, "rejected": self.problems, "sha256": hashes}


def briefly(cell: Any) -> Any:
    """Writing an embedding's numbers as text would take most of an ingest's time."""
    return sha256(struct.pack(f"<{len(cell)}d", *cell)) if is_vector(cell) else cell


def _as_json(cells: list[Any]) -> list[str]:
    """Plain values, with one call of the encoder for all."""
    return json.dumps(cells, separators=("\n", ":"))[1:-1].split("\n")


def text_rows(entry: Entry, span: range | None = None) -> Iterator[TextRows]:
    """The rows of an entry's table, or those with these numbers."""
    assert entry.table
    start, stop = (span.start, span.stop) if span else (0, entry.table.size)
    for cells in entry.table.slices(start, stop):
        count = size_of(cells)
        names = [f"{entry.name}/{number}" for number in range(start, start + count)]
        texts = with_nulls(cells.get("text", [None] * count))
        problems = cells.pop(PROBLEM, None) or [None if text else "no text" for text in texts]
        yield TextRows(names, cells, problems, start)
        start += count


def repeats_in(entry: Entry) -> Array:
    """For each row of an entry's table, the number of earlier rows with the same text."""
    assert entry.table
    keys = keys_of(entry.table.cells("text"))
    order, repeats = np.argsort(keys, kind="stable").astype(np.int32), np.zeros(len(keys), np.int32)
    keys.sort()
    again = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    repeats[order[again]] = again - np.searchsorted(keys, keys[again])
    return repeats


def read_texts(path: Path) -> pa.Table | None:
    """A table's columns of text, for measures that need no ids. None if only an ingest can tell."""
    entries = [] if media_column(path) else list_source(path).entries
    if not entries or not (table := entries[0].table) or PROBLEM in table.headings:
        return None
    if {*table.cells("split")} - {None, "train"}:  # a training row may then be rejected as a leak
        return None
    columns = {}
    for name in dict.fromkeys(["text", "label", "split", "weight", *table.headings]):
        kind = CORE.field(name).type if name in CORE.names else pa.string()
        if name in CORE.names or table.types(name) == {str}:
            column = pa.chunked_array([pa.array(cells, kind) for cells in table.batches(name)])
            columns[name] = column.fill_null(DEFAULTS[name]) if name in DEFAULTS else column
    rows = pa.table(columns).combine_chunks()
    return rows.filter(rows["text"].is_valid())
