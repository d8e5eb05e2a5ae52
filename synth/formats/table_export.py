"""`<split>.csv` or `<split>.jsonl`, which name the media files in `<split>/`."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from synth.formats.export_rows import ExportLayout, ExportRows, to_json
from synth.formats.folder_export import write_file
from synth.formats.formulas import inert
from synth.formats.json_export import JsonRows

USAGE = 'import pandas as pd\n\nrows = pd.{}("path/to/this/folder/{}"{})'


def write_jsonl(export: ExportRows, folder: Path) -> ExportLayout:
    lines, names = JsonRows(export), {split: f"{split}.jsonl" for split in export.splits}
    for split, name in names.items():
        with (folder / name).open("w", encoding="utf-8") as file:
            file.writelines(f"{lines.line(row, files)}\n" for row, files in _written(export, folder, split))
    usage = USAGE.format("read_json", next(iter(names.values())), ", lines=True, dtype=False")
    return ExportLayout("jsonl", lines.schema, names, {split: [names[split]] for split in names}, usage=usage)


def write_csv(export: ExportRows, folder: Path) -> ExportLayout:
    """Lists and records are JSON text."""
    schema, names, guarded = JsonRows(export).schema, {split: f"{split}.csv" for split in export.splits}, 0
    for split, name in names.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            for number, (row, files) in enumerate(_written(export, folder, split)):
                own = (
                    files | {name: row[name] for name in schema.names} | {"parents": " ".join(row["parents"])}
                )
                cells = [
                    to_json(c) if isinstance(c, list | dict) else c.hex() if isinstance(c, bytes) else c
                    for c in own.values()
                ]
                safe = [inert(cell) if isinstance(cell, str) else cell for cell in cells]
                guarded += sum(old is not new for old, new in zip(cells, safe, strict=True))
                writer.writerows([[*map(inert, own)], safe] if not number else [safe])
    note = (
        f"Cells that a spreadsheet would run as formulas now start with an apostrophe: {guarded:,}. "
        "`synth ingest` takes it off again, and the format jsonl keeps all text as it is."
    )
    usage = USAGE.format("read_csv", next(iter(names.values())), ", dtype=str, keep_default_na=False")
    files_by_split = {split: [name] for split, name in names.items()}
    return ExportLayout("csv", schema, names, files_by_split, [note] * bool(guarded), usage)


def _written(export: ExportRows, folder: Path, split: str) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    """Each row, and the names of the files that were written for it."""
    for row, media in export.samples(export.splits[split]):
        stem, files = f"{split}/{row['id']}", {}
        if export.kind != "text":
            files["file_name"] = write_file(folder, f"{stem}.{media.extension}", media.data) if media else ""
        if "class_mask" in row:
            mask = row["class_mask"]
            files["mask_file"] = write_file(folder, f"{stem}.mask.png", mask) if mask else ""
        yield row, files
