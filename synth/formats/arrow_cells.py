"""Arrow data as batches of cells: tables in memory, and the folders of Hugging Face's `save_to_disk`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from synth.errors import SynthError
from synth.formats.annotations import naming
from synth.formats.cell_table import BATCH_ROWS, Batch
from synth.formats.embedded import is_media_struct
from synth.formats.hub import class_features
from synth.formats.tables import read_json

STATE, SPLITS_FILE = "state.json", "dataset_dict.json"


@dataclass
class SplitTable:
    key: str | None
    """Its key in a dictionary of splits."""
    batches: Iterable[Batch]
    features: dict[str, Any]
    """Of the columns that hold class numbers."""


def arrow_batches(tables: Iterable[pa.Table | pa.RecordBatch], are_held: bool) -> Iterator[Batch]:
    """If the tables stay in memory or mapped, their media is pointed at and not copied."""
    for table in tables:
        if len({*table.column_names}) < table.num_columns:
            raise SynthError("The table has several columns of one name.")
        for start in range(0, len(table), BATCH_ROWS):
            rows = table.slice(start, BATCH_ROWS)
            yield {
                name: [*map(_held_file, cells)]
                if are_held and is_media_struct(cells.type)
                else cells.to_pylist()
                for name, cells in zip(rows.column_names, rows.columns, strict=True)
            }


def _held_file(cell: pa.StructScalar) -> dict[str, Any] | None:
    if not cell.is_valid:
        return None
    data = cell["bytes"].as_buffer() if cell["bytes"].is_valid else None
    return {"bytes": data, "path": cell["path"].as_py() if "path" in cell else None}


def saved_folders(root: Path) -> dict[str | None, Path]:
    """The datasets that `save_to_disk` wrote into this folder, by split."""
    if _is_saved(root):
        return {None: root}
    folders = sorted(item for item in root.iterdir() if item.is_dir() and not item.name.startswith("."))
    if (root / SPLITS_FILE).is_file():
        with naming(root / SPLITS_FILE, "is damaged"):
            return {key: root / Path(key).name for key in read_json(root / SPLITS_FILE)["splits"]}
    return {folder.name: folder for folder in folders} if all(map(_is_saved, folders)) else {}


def _is_saved(folder: Path) -> bool:
    return (folder / STATE).is_file() and (folder / "dataset_info.json").is_file()


def saved_table(key: str | None, folder: Path) -> SplitTable:
    with naming(folder / STATE, "is damaged"):
        files = [folder / Path(file["filename"]).name for file in read_json(folder / STATE)["_data_files"]]
    tables = [*map(_mapped, files)]
    return SplitTable(
        key, arrow_batches(tables, are_held=True), class_features(tables[0].schema) if tables else {}
    )


def _mapped(file: Path) -> pa.Table:
    try:
        table = pa.ipc.open_stream(pa.memory_map(str(file))).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise SynthError(f"{file} is not a readable Arrow file: {str(error).splitlines()[0]}") from error
    return table
