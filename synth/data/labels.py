"""One spelling for each class, where several sources meet."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from synth.data.rows import Rows, Tabular
from synth.errors import SynthError, some

UNKNOWN, SILENCE = "_unknown_", "_silence_"
"""The classes of a keyword dataset that are not keywords."""
CLASS_COLUMNS = (("label", "soft_labels"), ("box_labels",))
"""Columns that name the same classes stand together."""
WORD_BREAK = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W\d_])")


def class_key(label: str) -> str:
    """Equal for `Golden Retriever` and `golden_retriever`. A lone letter's case is what tells it apart."""
    text = unicodedata.normalize("NFC", label).replace("\u2019", "'").strip()
    return text if len(text) == 1 else WORD_BREAK.sub(" ", text.lower())


def respellings(sources: Sequence[Collection[str]]) -> list[dict[str, str]]:
    """For each source, its labels that an earlier source spells otherwise, and that spelling.

    Spellings that one source has side by side are different classes.
    """
    known: dict[str, set[str]] = defaultdict(set)
    changes = []
    for labels in sources:
        own: dict[str, set[str]] = defaultdict(set)
        for label in labels:
            own[class_key(label)].add(label)
        changed = {}
        for key, spellings in own.items():
            earlier = known[key]
            if earlier <= spellings or spellings <= earlier:
                earlier |= spellings
            elif len(earlier) == len(spellings) == 1:
                changed[min(spellings)] = min(earlier)
            else:
                raise SynthError(
                    f"One input has the labels {some(sorted(earlier))} and another "
                    f"{some(sorted(spellings))}. It is unclear which are one class: spell each one way."
                )
        changes.append(changed)
    return changes


def describe_respellings(changes: Sequence[dict[str, str]]) -> list[str]:
    pairs = sorted({f"'{old}' as '{new}'" for changed in changes for old, new in changed.items()})
    return [f"Labels that differ only in spelling were merged: {some(pairs)}."] if pairs else []


def with_one_spelling(tables: Sequence[Tabular]) -> tuple[list[Tabular], list[str]]:
    """The tables with each class spelled as in the first that has it, and any remark on that."""
    tables, notes = list(tables), []
    for columns in CLASS_COLUMNS:
        changes = respellings([labels_in(table, *columns) for table in tables])
        tables = [respelled(table, changed, *columns) for table, changed in zip(tables, changes, strict=True)]
        notes += describe_respellings(changes)
    return tables, notes


def labels_in(rows: Rows | pa.Table, *columns: str) -> set[str]:
    """The names in those of the columns that there are, which may hold lists."""
    found = set()
    for batch in Rows.of(rows).batches(columns) if {*columns} & {*rows.column_names} else ():
        for values in batch.columns:
            flat = pc.list_flatten(values) if pa.types.is_list(values.type) else values
            found.update(pc.unique(flat).drop_null().cast(pa.string()).to_pylist())
    return found


def respelled(rows: Tabular, changes: dict[str, str], *columns: str) -> Tabular:
    if not changes:
        return rows
    lazy = Rows.of(rows).map(partial(_respelled, changes), *columns)
    return lazy if isinstance(rows, Rows) else lazy.load()


def _respelled(changes: dict[str, str], batch: pa.Table) -> pa.Table:
    old, new = pa.array(changes), pa.array(changes.values())

    def changed(values: pa.Array) -> pa.Array:
        if pa.types.is_list(values.type):
            return pa.ListArray.from_arrays(values.offsets, changed(values.values), mask=values.is_null())
        if pa.types.is_null(values.type):
            return values
        return pc.coalesce(new.take(pc.index_in(values.cast(pa.string()), old)), values.cast(pa.string()))

    copies = (pa.concat_arrays(column.chunks or [pa.array([], column.type)]) for column in batch.columns)
    return pa.table([*map(changed, copies)], names=batch.column_names)
