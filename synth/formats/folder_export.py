"""`<split>/<label>/<id>.<ext>`, with the metadata that Hugging Face's folder loaders read."""

from pathlib import Path

from synth.formats.export_rows import ExportLayout, ExportRows
from synth.formats.folder_names import folder_names
from synth.formats.json_export import JsonRows


def write_folder(export: ExportRows, folder: Path) -> ExportLayout:
    """Text has no files, so its rows go to `<split>/data.jsonl`."""
    lines, text, table = JsonRows(export), export.kind == "text", export.rows
    tables = {split: f"{split}/{'data' if text else 'metadata'}.jsonl" for split in export.splits}
    masked, folders = "class_mask" in table.column_names, folder_names(export.labels)
    # Hugging Face opens the file in every `*_file_name` cell, and fails on an empty one.
    mask_column = "mask_file" if masked and table.is_null("class_mask").any() else "mask_file_name"
    for split, rows in export.splits.items():
        (folder / split).mkdir()
        with (folder / tables[split]).open("w", encoding="utf-8") as metadata:
            for row, file in export.samples(rows):
                stem, files = f"{folders.get(row['label'], '')}/{row['id']}".lstrip("/"), {}
                if file:
                    files["file_name"] = write_file(folder / split, f"{stem}.{file.extension}", file.data)
                if masked:
                    mask = row["class_mask"]
                    files[mask_column] = write_file(folder / split, f"{stem}.mask.png", mask) if mask else ""
                metadata.write(lines.line(row, files) + "\n")
    patterns = tables if text else {split: f"{split}/**" for split in tables}
    return ExportLayout("folder", lines.schema, patterns, {split: [name] for split, name in tables.items()})


def write_file(folder: Path, name: str, data: bytes) -> str:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(data)
    return name
