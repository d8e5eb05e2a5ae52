"""What a dataset holds, what made it, and what was left out on the way."""

from collections import Counter, defaultdict
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.engine.measure import Measure
from synth.engine.options import Input, Role
from synth.errors import some
from synth.report.schema import Report, Table, joined

MAX_LINES = 30
MAX_FILES = 100_000
"""Listed by name for each reason."""
Counts = dict[str, Counter[tuple[str, str]]]
"""For each class, its number in each split and origin."""


class Info(Measure):
    """Show a dataset's size, classes and splits, the models that made it, and why rows were rejected."""

    name = "info"
    uses_device = False

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """A dataset, or anything that `synth ingest` can read."""

    def measure(self, device: str) -> Report:
        return describe(self.source)


def describe(dataset: Dataset) -> Report:
    record = dataset.record
    rows = dataset.rows
    cells = rows.count_by("label", "split", "origin")
    models = {model.name: model for member in dataset.lineage for model in member.record.models}
    rejections = [entry for member in dataset.lineage for entry in _rejections(member)]
    notes = dataset.notes
    reports = {name: Report.model_validate(report) for name, report in record.reports.items()}
    data = {
        "path": dataset.name,
        "fingerprint": dataset.fingerprint,
        "version": record.version,
        "changes": record.changes,
        "rows": len(dataset),
        **{f"{column}s": _totals(cells, column) for column in ("label", "split", "origin")},
        "stages": [member.record.stage for member in dataset.lineage],
        "models": [model.model_dump() for model in models.values()],
        "rejected": rejections,
        "notes": notes,
        "first_ids": rows.slice(0, 3, ["id"])["id"].to_pylist(),
        "reports": {name: report.data for name, report in reports.items()},
    }
    tables = [_composition(cells)]
    if "box_labels" in rows.column_names:
        boxes = _boxes(rows)
        data["boxes"] = {name: counts.total() for name, counts in sorted(boxes.items())}
        tables += [_table(f"{sum(data['boxes'].values()):,} boxes", "class", boxes)] * bool(boxes)
    if models:
        lines = [[model.name, model.revision[:12], model.licence] for model in models.values()]
        tables.append(Table(headings=["model", "revision", "licence"], rows=lines))
    if rejections:
        lines = [[r["stage"], r["reason"], f"{r['count']:,}", some(r["samples"], 3)] for r in rejections]
        tables.append(
            Table(title="Left out", headings=["stage", "reason", "count", "for example"], rows=lines)
        )
    title = f"{data['path']}: {len(dataset):,} samples{_audio_summary(rows)}"
    measured = joined(title, reports)
    notes = [*notes, *measured.notes, f"First ids: {some(data['first_ids'])}"]
    if record.changes:
        notes.append(f"Version {record.version}: {record.changes}. `synth log` lists the earlier ones.")
    return Report(title=title, data=data, tables=tables + measured.tables, notes=notes)


def _totals(cells: list[dict[str, Any]], column: str) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for cell in cells:
        totals[cell[column] or ""] += cell["count"]
    return dict(sorted(totals.items()))


def _composition(cells: list[dict[str, Any]]) -> Table:
    counts: Counts = defaultdict(Counter)
    for cell in sorted(cells, key=lambda cell: cell["label"] or ""):
        counts[cell["label"] or "(no label)"][cell["split"], cell["origin"]] += cell["count"]
    return _table("", "label", counts)


def _boxes(rows: Rows) -> Counts:
    """The commonest class comes first."""
    counts: Counts = defaultdict(Counter)
    for batch in rows.subset(~rows.is_null("box_labels")).batches(["box_labels", "split", "origin"]):
        if pa.types.is_list(batch["box_labels"].type):
            owners = batch.select(["split", "origin"]).take(pc.list_parent_indices(batch["box_labels"]))
            names = pc.list_flatten(batch["box_labels"]).cast(pa.string())
            for cell in Rows.of(owners.append_column("name", names)).count_by("name", "split", "origin"):
                counts[cell["name"] or "(no class)"][cell["split"], cell["origin"]] += cell["count"]
    return dict(sorted(counts.items(), key=lambda item: (-item[1].total(), item[0])))


def _table(title: str, heading: str, counts: Counts) -> Table:
    kinds = sorted({kind for own in counts.values() for kind in own}, key=lambda k: (k[0] != "train", k))
    lines = [[name, *(f"{counts[name][kind]:,}" for kind in kinds)] for name in [*counts][:MAX_LINES]]
    if len(counts) > MAX_LINES:
        lines.append([f"({len(counts) - MAX_LINES:,} more)", *[""] * len(kinds)])
    return Table(
        title=title, headings=[heading, *(f"{split}: {origin}" for split, origin in kinds)], rows=lines
    )


def _rejections(dataset: Dataset) -> list[dict[str, Any]]:
    """Rejected rows by reason: every file by name, and the first of the other rows by id."""
    if not dataset.record.rejected:
        return []
    files = dataset.record.kind == "ingest"
    name = "file" if files else "id"
    found: dict[str, dict[str, Any]] = {}
    for batch in dataset.stored_rows.batches(["rejected", name]):
        rejected = batch.filter(batch["rejected"].is_valid())
        groups = rejected.group_by("rejected", use_threads=False).aggregate([(name, "list")])
        for reason, names in zip(groups["rejected"].to_pylist(), groups[f"{name}_list"], strict=True):
            new = {"stage": dataset.record.stage, "reason": reason, "count": 0, "samples": []}
            entry = found.setdefault(reason, new)
            entry["samples"] += names.values[
                : max((MAX_FILES if files else 1) - entry["count"], 0)
            ].to_pylist()
            entry["count"] += len(names)
    return [*found.values()]


def _audio_summary(rows: Rows) -> str:
    if "duration" not in rows.column_names:
        return ""
    seconds = sum(pc.sum(batch["duration"]).as_py() or 0 for batch in rows.batches(["duration"]))
    rates = sorted(filter(None, rows.unique("sample_rate")))
    length = f"{seconds / 60:,.1f} minutes" if seconds >= 60 else f"{seconds:.1f} seconds"
    return f", {length} of audio at {some(f'{rate / 1000:g}' for rate in rates)} kHz"
