"""The dataset card: what an export holds, and what made it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

import pyarrow.compute as pc
import yaml

from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.formats.export_rows import ExportLayout, ExportRows

MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#]")
MAX_CLASSES = 200


def summary(export: ExportRows) -> str:
    origins = export.rows.count_by("origin")
    shares = ", ".join(f"{origin['count']:,} {origin['origin']}" for origin in sorted(origins, key=str))
    classes = f" in {len(export.labels):,} classes" if export.labels else ""
    return f"{len(export.rows):,} {export.kind} samples{classes}, made with Synth: {shares}."


def card(export: ExportRows, layout: ExportLayout, title: str, licence: str) -> str:
    dataset = export.dataset
    files = [{"split": split, "path": pattern} for split, pattern in layout.patterns.items()]
    tags = [export.kind, *["synthetic"] * ({*dataset.rows.unique("origin")} != {"real"})]
    head = {"pretty_name": title, "license": licence, "tags": tags}
    head |= {"configs": [{"config_name": "default", "data_files": files}]}  # type: ignore[list-item]
    sections = [
        f"---\n{_yaml(head)}---",
        f"# {_plain(title)}",
        f"{summary(export)} Its fingerprint is `{dataset.fingerprint}`. {' '.join(layout.notes)}".strip(),
        *[f"```python\n{layout.usage}\n```"] * bool(layout.usage),
        "## Composition",
        "`depth` counts the trained generative models in a row's ancestry, and `weight` is its sample weight "
        "for training. Validation and test rows are real.",
        _counts(export.rows, ["split", "origin", "generator", "depth"]),
        *_classes(export, layout),
        *_boxes(export, layout),
        "## Models and licences",
        _models(dataset),
        "Real samples, and whatever was made from them, stay under the terms of their sources.",
        *_results(dataset),
        "## Recipe",
        _fenced(_yaml(_without_folders(_recipe(dataset)))),
    ]
    return "\n\n".join(sections) + "\n"


def _yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True)


def _plain(value: object) -> str:
    """A user's text cannot become markup."""
    return MARKUP.sub(r"\\\g<0>", " ".join(str("" if value is None else value).split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}yaml\n{text}{fence}"


def _table(headings: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(_plain, line))} |" for line in lines)


def _counts(written: Rows, columns: list[str]) -> str:
    cells = written.count_by(*columns)
    rows = [[*(cell[column] for column in columns), f"{cell['count']:,}"] for cell in cells]
    return _table([*columns, "rows"], sorted(rows, key=lambda row: (row[0] != "train", str(row))))


def _classes(export: ExportRows, layout: ExportLayout) -> list[str]:
    if not export.labels:
        return []
    cells = export.rows.count_by("label", "split")
    counts = {(cell["label"], cell["split"]): cell["count"] for cell in cells}
    rows = [
        [number, label, *(f"{counts.get((label, split), 0):,}" for split in export.splits)]
        for number, label in enumerate(export.labels[:MAX_CLASSES])
    ]
    more = len(export.labels) - len(rows)
    number = "cls" if layout.format == "webdataset" else "number"
    return [
        _table([number, "label", *export.splits], rows),
        *[f"{more:,} more classes follow in sorted order."] * (more > 0),
    ]


def _boxes(export: ExportRows, layout: ExportLayout) -> list[str]:
    if not layout.box_classes:
        return []
    counts = [Counter(_box_labels(rows)) for rows in export.splits.values()]
    rows = [
        [number, name, *(f"{count[name]:,}" for count in counts)]
        for number, name in layout.box_classes.items()
    ]
    headings = ["number", "class", *(f"{split} boxes" for split in export.splits)]
    return [
        _table(headings, rows[:MAX_CLASSES]),
        *[f"The first {MAX_CLASSES} classes are shown."] * (len(rows) > MAX_CLASSES),
    ]


def _box_labels(rows: Rows) -> Iterator[str]:
    for batch in rows.batches(["box_labels"]):
        yield from pc.list_flatten(batch["box_labels"]).to_pylist()


def _models(dataset: Dataset) -> str:
    used = [
        (m.name, member.record.stage, m.revision, m.licence)
        for member in dataset.lineage
        for m in member.record.models
    ]
    rows = [(_without_folders(name), *rest) for name, *rest in dict.fromkeys(used)]
    return (
        _table(["model", "stage", "revision", "licence"], rows)
        if rows
        else "No trained model is recorded in the lineage of these rows."
    )


def _results(dataset: Dataset) -> list[str]:
    verdicts = [report["notes"][-1] for report in dataset.record.reports.values() if report["notes"]]
    return ["## Measured", *map(_plain, verdicts)] if verdicts else []


def _recipe(dataset: Dataset) -> dict[str, Any]:
    """As it was written, or else each stage in the lineage with the options that it ran with."""
    if dataset.record.recipe:
        return {key: value for key, value in dataset.record.recipe.items() if key != "job"}
    names = {member.fingerprint: f"{member.record.stage}-{i}" for i, member in enumerate(dataset.lineage, 1)}

    def named(value: Any) -> Any:
        if isinstance(value, dict):
            return names.get(str(value.get("dataset"))) or {key: named(item) for key, item in value.items()}
        return [named(item) for item in value] if isinstance(value, list) else value

    stages = [
        {"stage": member.record.stage, "name": names[member.fingerprint]}
        | {
            key: named(value)
            for key, value in member.record.options.items()
            if value not in (None, []) and key != "device"
        }
        for member in dataset.lineage
    ]
    return {"stages": stages}


def _without_folders(value: Any) -> Any:
    """A card is published, so it does not show where files lay on its maker's machine."""
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else value
