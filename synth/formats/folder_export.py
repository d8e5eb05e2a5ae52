"""`<split>/<label>/<id>.<ext>`, with the metadata that Hugging Face's folder loaders read."""

import re
from pathlib import Path

from synth.data.digest import digest
from synth.formats.export_rows import ExportRows, Layout
from synth.formats.json_export import JsonRows

UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^\.|[. ]$')
MAX_NAME_BYTES = 200


def folder_name(label: str) -> str:
    """A label as one path component. Its true spelling is in the metadata."""
    name = UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", label)
    return name if len(name.encode()) <= MAX_NAME_BYTES else f"{name[:40]}-{digest(label)}"


def write_folder(export: ExportRows, folder: Path) -> Layout:
    """Text has no files, so its rows go to `<split>/data.jsonl`."""
    lines, text, table = JsonRows(export), export.kind == "text", export.dataset.table
    tables = {split: f"{split}/{'data' if text else 'metadata'}.jsonl" for split in export.splits}
    masked = "class_mask" in table.column_names
    # Hugging Face opens the file in every `*_file_name` cell, and fails on an empty one.
    mask_column = "mask_file" if masked and table["class_mask"].null_count else "mask_file_name"
    for split, rows in export.splits.items():
        (folder / split).mkdir()
        with (folder / tables[split]).open("w", encoding="utf-8") as metadata:
            for batch, media in export.batches(rows):
                for row, file in zip(batch.to_pylist(), media, strict=True):
                    stem, files = f"{folder_name(row['label'] or '')}/{row['id']}".lstrip("/"), {}
                    if file:
                        files["file_name"] = write_file(folder / split, f"{stem}.{file.extension}", file.data)
                    if masked:
                        mask = row["class_mask"]
                        files[mask_column] = (
                            write_file(folder / split, f"{stem}.mask.png", mask) if mask else ""
                        )
                    metadata.write(lines.line(row, files) + "\n")
    patterns = tables if text else {split: f"{split}/**" for split in tables}
    return Layout("folder", lines.schema, patterns, {split: [name] for split, name in tables.items()})


def write_file(folder: Path, name: str, data: bytes) -> str:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(data)
    return name
