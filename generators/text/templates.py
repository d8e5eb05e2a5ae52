"""Prompt templates, whose slots are filled from a row's columns."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from synth.data.columns import OWN
from synth.errors import SynthError, unknown

SLOT = re.compile(r"\{(\{\w[\w .-]*\})\}|\{(\w[\w .-]*)\}")
"""`{{name}}` stands for `{name}` itself. Other braces, such as those of JSON, are text."""


def slots_in(templates: Iterable[str]) -> list[str]:
    return [*dict.fromkeys(name for text in templates for _, name in SLOT.findall(text) if name)]


def filled(template: str, values: Mapping[str, str]) -> str:
    """Braces in the values stay as they are."""
    return SLOT.sub(lambda slot: slot[1] or values[slot[2]], template)


def column_values(rows: pa.Table, slots: Sequence[str], others: Iterable[str] = ()) -> list[dict[str, str]]:
    """Each row's text for these slots. An error for an unknown one also offers the `others`."""
    for slot in slots:
        if slot not in rows.column_names:
            offered = {*rows.column_names} - (OWN - {"label", "text"})
            raise unknown("prompt slot", slot, [*offered, *others])
        if rows[slot].null_count:
            raise SynthError(f"The prompt has the slot {{{slot}}}, and some rows have no value for it.")
    columns = {slot: [_as_text(slot, value) for value in rows[slot].to_pylist()] for slot in slots}
    return [{slot: columns[slot][row] for slot in slots} for row in range(len(rows))]


def _as_text(slot: str, value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value).replace("_", " ") if slot == "label" else str(value)
