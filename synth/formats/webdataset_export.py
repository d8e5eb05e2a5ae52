"""`<split>/<split>-00000.tar`, in which a sample is `<id>.<ext>`, `<id>.json`, `<id>.cls` and `<id>.txt`."""

import io
import tarfile
from pathlib import Path
from typing import Any

import numpy as np

from synth.data.keys import hash_keys
from synth.data.media import Media
from synth.data.rows import Rows
from synth.data.spill import for_random_access
from synth.formats.export_rows import LOSSLESS, ExportLayout, ExportRows
from synth.formats.json_export import JsonRows


def write_webdataset(export: ExportRows, folder: Path) -> ExportLayout:
    """Rows are sorted by id, which shuffles them. `index/<split>.jsonl` lists them with their shards."""
    lines, table = JsonRows(export), export.rows
    classes = {} if table.is_null("label").any() else {label: i for i, label in enumerate(export.labels)}
    # Readers expect the same keys throughout.
    mixed = len(table.unique("extension")) > 1
    if export.kind == "audio":
        mixed = not export.sample_rate and (mixed or export.converts_some_audio())
    captioned = export.kind == "text" or not table.is_null("text").any()
    files = {split: [f"index/{split}.jsonl"] for split in export.splits}
    (folder / "index").mkdir()
    for split, rows in export.splits.items():
        (folder / split).mkdir()
        with (folder / files[split][0]).open("w", encoding="utf-8") as index:
            for number, shard in enumerate(export.shards(_in_order_of_ids(rows))):
                files[split].append(name := f"{split}/{split}-{number:05}.tar")
                with tarfile.open(folder / name, "w", format=tarfile.USTAR_FORMAT) as tar:
                    for row, file in export.samples(shard, one_format=mixed):
                        _add(tar, row, file, lines.line(row, {}), classes.get(row["label"]), captioned)
                        index.write(lines.line(row, {"shard": name}) + "\n")
    notes = (
        [f"The files were of several formats, so all are now {LOSSLESS[export.kind].upper()}."]
        if mixed
        else []
    )
    return ExportLayout(
        "webdataset", lines.schema, {split: f"{split}/*.tar" for split in files}, files, notes
    )


def _in_order_of_ids(rows: Rows) -> Rows:
    return for_random_access(rows).subset(
        np.argsort(rows.compute(lambda batch: hash_keys(batch["id"]), "id"))
    )


def _add(
    tar: tarfile.TarFile,
    row: dict[str, Any],
    file: Media | None,
    line: str,
    number: int | None,
    captioned: bool,
) -> None:
    members = {file.extension: file.data} if file else {}
    if captioned:
        members["txt"] = (row["text"] or "").encode()
    members["json"] = line.encode()
    if number is not None:
        members["cls"] = str(number).encode()
    if row.get("class_mask"):
        members["mask.png"] = row["class_mask"]
    for suffix, data in members.items():
        member = tarfile.TarInfo(f"{row['id']}.{suffix}")
        member.size = len(data)
        tar.addfile(member, io.BytesIO(data))
