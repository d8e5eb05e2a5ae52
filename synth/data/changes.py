"""How two datasets differ: in their rows, and in the options of the stages behind them."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, column_of, same_cells
from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH
from synth.data.keys import IdIndex
from synth.data.objects import SOFT_COLUMNS
from synth.data.record import PLACEMENT, Record
from synth.data.rows import Rows
from synth.errors import some

COMPARED = {
    "relabelled": ("label", "box_labels", *SOFT_COLUMNS),
    "moved": ("split",),
    "rewritten": ("sha256", "text", "boxes"),
    "reweighted": ("weight",),
}
"""Each way in which a row can change, and the columns that show it."""
PIN = re.compile(rf'{{"dataset": "[0-9a-f]{{{ID_LENGTH}}}"}}')


@dataclass(frozen=True)
class RowChanges:
    """Kept rows are matched by id. A real row whose file was renamed or moved is matched by its content."""

    removed: Array
    """Positions in the old rows. All others are in the new rows."""
    added: Array
    changed: dict[str, Array]
    matches: Array
    """For each new row, its position in the old rows, or -1."""

    @classmethod
    def between(cls, old: Rows, new: Rows) -> "RowChanges":
        matches = new.compute(lambda batch: old.find(batch["id"]).astype(np.int32), "id")
        _match_by_content(old, new, matches)
        both = np.flatnonzero(matches >= 0)
        names = [name for columns in COMPARED.values() for name in columns]
        changed: dict[str, list[Array]] = {kind: [both[:0]] for kind in COMPARED}
        for start in range(0, len(both), new.batch_rows):
            own = both[start : start + new.batch_rows]
            before, after = old.take(matches[own], names), new.take(own, names)
            for kind, columns in COMPARED.items():
                same = [same_cells(column_of(before, name), column_of(after, name)) for name in columns]
                changed[kind].append(own[~np.logical_and.reduce(same)])
        found = {kind: np.concatenate(pieces) for kind, pieces in changed.items()}
        return cls(_unmatched(old, matches), np.flatnonzero(matches < 0), found, matches)

    @property
    def counts(self) -> dict[str, int]:
        kinds = {"added": self.added, "removed": self.removed} | self.changed
        return {kind: len(positions) for kind, positions in kinds.items()}

    def __str__(self) -> str:
        counts = [(n, kind + " between splits" * (kind == "moved")) for kind, n in self.counts.items() if n]
        words = [f"{n:,}{(' row' + 's' * (n > 1)) * (not i)} {kind}" for i, (n, kind) in enumerate(counts)]
        return ", ".join(words) or "the same rows"


def _unmatched(old: Rows, matches: Array) -> Array:
    free = np.ones(len(old), bool)
    free[matches[matches >= 0]] = False
    return np.flatnonzero(free)


def _match_by_content(old: Rows, new: Rows, matches: Array) -> None:
    def real(rows: Rows, positions: Array) -> Array:
        some_rows = rows.subset(positions)
        return np.asarray(positions[some_rows.equals("origin", "real") & ~some_rows.is_null("sha256")])

    def contents(batch: pa.Table) -> pa.ChunkedArray:
        return pc.utf8_slice_codeunits(batch["sha256"], 0, ID_LENGTH)

    if not len(gone := real(old, _unmatched(old, matches))):
        return
    fresh = real(new, np.flatnonzero(matches < 0))
    index = IdIndex(map(contents, old.subset(gone).batches(["sha256"])))
    found = new.subset(fresh).compute(lambda batch: index.find(contents(batch)), "sha256")
    places, firsts = np.unique(found, return_index=True)
    matches[fresh[firsts[places >= 0]]] = gone[places[places >= 0]]


def option_changes(old: Dataset, new: Dataset) -> list[dict[str, Any]]:
    """Each option that differs, as its `stage`, its name as `option`, and its `old` and `new` value.

    Stages are paired by name, in order. For one that has no counterpart, `option` is None.
    """
    before, after = _options(old), _options(new)
    found: list[dict[str, Any]] = []
    for stage in before | after:
        if stage not in before or stage not in after:
            found.append({"stage": stage, "option": None, "old": stage in before, "new": stage in after})
            continue
        for name in before[stage] | after[stage]:
            values = before[stage].get(name), after[stage].get(name)
            if values[0] != values[1]:
                found.append({"stage": stage, "option": name, "old": values[0], "new": values[1]})
    return found


def _options(dataset: Dataset) -> dict[str, dict[str, Any]]:
    found, seen = {}, Counter[str]()
    for record in (member.record for member in dataset.lineage):
        seen[record.stage] += 1
        name = record.stage if seen[record.stage] == 1 else f"{record.stage} #{seen[record.stage]}"
        found[name] = own_options(record)
    return found


def own_options(record: Record) -> dict[str, Any]:
    """Without the fingerprints of its inputs, and without the options that change nothing."""
    options = json.loads(PIN.sub('"a dataset"', json.dumps(record.options)))
    return {name: value for name, value in options.items() if name not in PLACEMENT}


def describe_option(change: dict[str, Any]) -> str:
    if change["option"] is None:
        return f"{'with' if change['new'] else 'without'} {change['stage']}"
    old, new = (_shown(change[side]) for side in ("old", "new"))
    return f"{change['stage']} --{change['option'].replace('_', '-')} {old} \u2192 {new}"


def _shown(value: Any) -> str:
    text = "unset" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 80 else f"\u2026{text[-79:]}"


def describe_changes(old: Dataset, new: Dataset) -> str:
    options = [*map(describe_option, option_changes(old, new))]
    return f"{RowChanges.between(old.rows, new.rows)}" + f"; {some(options)}" * bool(options)
