"""`synth log` and `synth diff`: a dataset's versions, and how two datasets differ."""

from typing import Annotated, Any

from pydantic import Field

from synth.data.changes import RowChanges, describe_option, option_changes
from synth.data.columns import Array
from synth.data.rows import Rows
from synth.data.versions import all_versions
from synth.engine.measure import Measure
from synth.engine.options import DatasetPath, Input, Role, open_stored
from synth.report.schema import Report, Table, brief

MOST_SHOWN, MOST_LISTED = 5, 100_000
"""Rows for each kind of change: in the table, and in `--json`."""
SHOWN = ("id", "file", "label", "split", "weight", "text")
COLUMN_OF = {"relabelled": "label", "moved": "split", "reweighted": "weight", "rewritten": "text"}


class Log(Measure):
    """List a dataset's versions, and what changed in each."""

    name = "log"
    uses_device = False

    source: Annotated[DatasetPath, Role.POSITIONAL] = Field(alias="from")
    """The dataset."""

    def measure(self, device: str) -> Report:
        folder = open_stored(self.source).path
        names = {"version", "created", "rows", "fingerprint", "changes"}
        versions = [
            v.record.model_dump(include=names) | {"command": v.record.command} for v in all_versions(folder)
        ]
        lines = [
            [
                f"{folder.name}@{v['version']}",
                v["created"][:16].replace("T", " "),
                f"{v['rows']:,}",
                v["changes"],
            ]
            for v in reversed(versions)
        ]
        table = Table(headings=["version", "made (UTC)", "rows", "changes"], rows=lines)
        title = f"The versions of {folder}, made by '{versions[-1]['command']}'"
        return Report(title=title, data={"path": str(folder), "versions": versions}, tables=[table])


class Diff(Measure):
    """Show the rows added, removed, relabelled and moved between splits, and the options that differ."""

    name = "diff"
    uses_device = False

    old: Annotated[Input, Role.POSITIONAL]
    """A dataset, a version such as DS@1, or anything that `synth ingest` can read."""
    new: Annotated[Input, Role.POSITIONAL]
    """The dataset or version to compare it with."""

    def measure(self, device: str) -> Report:
        old, new = self.old.rows, self.new.rows
        changes, options = RowChanges.between(old, new), option_changes(self.old, self.new)
        rows = {"added": _listed(new, changes.added), "removed": _listed(old, changes.removed)}
        for kind, positions in changes.changed.items():
            pairs = zip(_listed(new, positions), _listed(old, changes.matches[positions]), strict=True)
            rows[kind] = [after | {"before": before} for after, before in pairs]
        lines = [[kind, *_line(kind, row)] for kind in rows for row in rows[kind][:MOST_SHOWN]]
        tables = [Table(title="For example", headings=["change", "id", "sample", ""], rows=lines)] * bool(
            lines
        )
        notes = [describe_option(change) for change in options] or ["The options are the same."]
        if max(changes.counts.values()) > MOST_SHOWN:
            notes.append("--json lists the rows.")
        data = changes.counts | {"options": options, "rows": rows}
        return Report(
            title=f"{self.old.name} \u2192 {self.new.name}: {changes}", data=data, tables=tables, notes=notes
        )


def _listed(rows: Rows, positions: Array) -> list[dict[str, Any]]:
    return list(rows.take(positions[:MOST_LISTED], SHOWN).to_pylist())


def _line(kind: str, row: dict[str, Any]) -> list[str]:
    column = COLUMN_OF.get(kind, "label")
    values = [
        "" if each[column] is None else brief(each[column])[:60] for each in (row.get("before"), row) if each
    ]
    return [row["id"], row.get("file") or (row["text"] or "")[:60], " \u2192 ".join(values)]
