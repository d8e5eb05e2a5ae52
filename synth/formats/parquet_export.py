"""`data/<split>-00000-of-00001.parquet`, with the media inside, as the Hugging Face hub keeps it."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from synth.data.media import Media
from synth.formats.export_rows import ExportLayout, ExportRows

FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def write_parquet(export: ExportRows, folder: Path) -> ExportLayout:
    described, kind = export.described(export.rows.slice(0, 1)).schema, export.kind
    schema = described
    if kind != "text":  # Hugging Face sees media only where the schema declares it
        features = {"info": {"features": {kind: {"_type": kind.title()}}}}
        schema = described.insert(0, pa.field(kind, FILE)).with_metadata(
            {"huggingface": json.dumps(features)}
        )
    (folder / "data").mkdir()
    files: dict[str, list[str]] = {}
    for split, rows in export.splits.items():
        shards = export.shards(rows)
        files[split] = [
            f"data/{split}-{index:05}-of-{len(shards):05}.parquet" for index in range(len(shards))
        ]
        for name, shard in zip(files[split], shards, strict=True):
            with pq.ParquetWriter(
                folder / name, schema, write_page_index=True, write_page_checksum=True
            ) as writer:
                for batch, media in export.batches(shard):
                    writer.write_table(
                        batch if kind == "text" else batch.add_column(0, kind, files_of(batch, media))
                    )
    return ExportLayout("parquet", described, {split: f"data/{split}-*.parquet" for split in files}, files)


def files_of(rows: pa.Table, media: list[Media | None]) -> pa.Array:
    named = zip(rows["id"].to_pylist(), media, strict=True)
    return pa.array(
        [file and {"bytes": file.data, "path": f"{name}.{file.extension}"} for name, file in named], FILE
    )
