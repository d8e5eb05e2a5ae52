"""Rows as JSON from which a reader infers the same types in every split."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa

from synth.formats.export_rows import ExportRows, to_json

FIRST_ROWS = 1000


class JsonRows:
    """Hugging Face types a column by the first rows of each split, and stops if the splits disagree.

    So missing text is written as "", and a column whose type those rows do not show, as JSON text.
    """

    def __init__(self, export: ExportRows, without: Collection[str] = ("class_mask",)) -> None:
        heads = [export.described(rows.slice(0, FIRST_ROWS)) for rows in export.splits.values()]
        fields = [field for field in heads[0].schema if field.name not in without]
        self.texts = {field.name for field in fields if field.type == pa.string()} | {"parents"}
        self.encoded = {
            field.name
            for field in fields
            if field.name not in self.texts and not all(_shows_type(head[field.name]) for head in heads)
        }
        self.texts |= self.encoded
        self.schema = pa.schema(f.with_type(pa.string()) if f.name in self.texts else f for f in fields)

    def line(self, row: dict[str, Any], first: dict[str, str]) -> str:
        values = {name: row[name] for name in self.schema.names} | {"parents": " ".join(row["parents"])}
        values |= {name: to_json(values[name]) for name in self.encoded if values[name] is not None}
        return to_json(first | values | {name: "" for name in self.texts if values[name] is None})


def _shows_type(column: pa.ChunkedArray) -> bool:
    if pa.types.is_list(column.type):
        return _shows_type(
            pa.chunked_array([chunk.flatten() for chunk in column.chunks], column.type.value_type)
        )
    if pa.types.is_struct(column.type) and {*column.type.names} == {"role", "content"}:  # a chat's turn
        return all(map(_shows_type, column.flatten()))
    plain = column.type in (pa.string(), pa.bool_()) or pa.types.is_integer(column.type)
    return bool((plain or pa.types.is_floating(column.type)) and column.null_count < len(column))
