"""What a dataset holds, what made it, and what was left out on the way."""

from collections import Counter
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from synth.data.dataset import Dataset
from synth.engine.measure import Measure
from synth.engine.options import Input, Role
from synth.engine.report import Report, Table, joined
from synth.errors import some

MAX_LINES = 30
DESCRIBED = ("id", "label", "split", "origin", "duration", "sample_rate")


class Info(Measure):
    """Show what a dataset holds, what made it, and what was rejected."""

    name = "info"
    uses_device = False

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """A dataset, folder or list."""

    def measure(self, device: str) -> Report:
        return describe(self.source)


def describe(dataset: Dataset) -> Report:
    record = dataset.record
    rows = dataset.all_rows.select([name for name in DESCRIBED if name in dataset.all_rows.column_names])
    rows = rows.filter(dataset.all_rows["rejected"].is_null())
    cells = rows.group_by(["label", "split", "origin"]).aggregate([([], "count_all")]).to_pylist()
    models = {model.name: model for member in dataset.lineage for model in member.record.models}
    rejections = [entry for member in dataset.lineage for entry in _rejections(member)]
    notes = dataset.notes
    reports = {name: Report.model_validate(report) for name, report in record.reports.items()}
    data = {
        "path": dataset.name,
        "fingerprint": dataset.fingerprint,
        "rows": len(dataset),
        **{f"{column}s": _totals(cells, column) for column in ("label", "split", "origin")},
        "stages": [member.record.stage for member in dataset.lineage],
        "models": [model.model_dump() for model in models.values()],
        "rejected": rejections,
        "notes": notes,
        "first_ids": rows["id"].slice(0, 3).to_pylist(),
        "reports": {name: report.data for name, report in reports.items()},
    }
    tables = [_composition(cells)]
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
    return Report(title=title, data=data, tables=tables + measured.tables, notes=notes)


def _totals(cells: list[dict[str, Any]], column: str) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for cell in cells:
        totals[cell[column] or ""] += cell["count_all"]
    return dict(sorted(totals.items()))


def _composition(cells: list[dict[str, Any]]) -> Table:
    kinds = sorted({(cell["split"], cell["origin"]) for cell in cells}, key=lambda k: (k[0] != "train", k))
    counts = {(cell["label"] or "", cell["split"], cell["origin"]): cell["count_all"] for cell in cells}
    labels = list(_totals(cells, "label"))
    lines = [
        [label or "(no label)", *(f"{counts.get((label, *kind), 0):,}" for kind in kinds)]
        for label in labels[:MAX_LINES]
    ]
    if len(labels) > MAX_LINES:
        lines.append([f"({len(labels) - MAX_LINES:,} more)", *[""] * len(kinds)])
    return Table(headings=["label", *(f"{split}: {origin}" for split, origin in kinds)], rows=lines)


def _rejections(dataset: Dataset) -> list[dict[str, Any]]:
    """Rejected rows by reason: every file by name, and the first of the other rows by id."""
    if not dataset.record.rejected:
        return []
    files = dataset.record.kind == "ingest"
    name = "file" if files else "id"
    rows = dataset.all_rows.select(["rejected", name]).filter(pc.field("rejected").is_valid())
    groups = rows.group_by("rejected", use_threads=False).aggregate([(name, "list")])
    return [
        {
            "stage": dataset.record.stage,
            "reason": reason.as_py(),
            "count": len(names),
            "samples": (names.values if files else names.values[:1]).to_pylist(),
        }
        for reason, names in zip(groups["rejected"], groups[f"{name}_list"], strict=True)
    ]


def _audio_summary(rows: pa.Table) -> str:
    if "duration" not in rows.column_names:
        return ""
    seconds = pc.sum(rows["duration"]).as_py() or 0
    rates = sorted(rows["sample_rate"].unique().drop_null().to_pylist())
    length = f"{seconds / 60:,.1f} minutes" if seconds >= 60 else f"{seconds:.1f} seconds"
    return f", {length} of audio at {some(f'{rate / 1000:g}' for rate in rates)} kHz"
