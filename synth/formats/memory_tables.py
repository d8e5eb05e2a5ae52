"""Each kind of data in memory as batches of cells."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import pyarrow as pa

from synth.errors import SynthError, some
from synth.formats.archives import ARCHIVE_SUFFIXES
from synth.formats.arrow_cells import SplitTable, arrow_batches
from synth.formats.cell_table import BATCH_ROWS, Batch, batch_of
from synth.formats.hub import class_features
from synth.formats.in_memory import InMemory, is_a, is_array, is_arrow, is_column, is_pair
from synth.formats.listing import has_media_ending
from synth.formats.sample_rows import row_of_sample, torch_rows
from synth.formats.split_names import split_mentioned
from synth.formats.tables import TABLE_SUFFIXES

DECODED_ROWS = 32
"""Samples that are held at once, since each may be a whole photo."""
Note = Callable[[str], object]


def is_file_name(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    is_table = item.lower().endswith((*TABLE_SUFFIXES, *ARCHIVE_SUFFIXES, ".tar"))
    return has_media_ending(item) or is_table or (("/" in item or os.sep in item) and os.path.exists(item))  # noqa: PTH110


def listed_paths(data: Any) -> list[Path] | None:
    """The files of a list that holds paths alone. Text that only now and then looks like one is text."""
    if not isinstance(data, list | tuple | set) or not all(isinstance(i, str | os.PathLike) for i in data):
        return None
    if not data or 2 * sum(map(is_file_name, data)) <= len(data):
        return None
    return [Path(os.path.abspath(Path(item).expanduser())) for item in data]  # noqa: PTH100


def unpacked(data: Any) -> Any:
    """An iterator of paths or texts, as `Path.glob` gives, becomes a list, as does a lone column of them."""
    if not isinstance(data, Iterator) and (not is_column(data) or is_a(data, "pandas", "Series")):
        return data
    if is_a(data, "pyarrow", "RecordBatchReader"):
        return data
    data = _cells(data)
    first = [*islice(rest := iter(data), 1)]
    if first and isinstance(first[0], str | os.PathLike):
        return [*first, *rest]
    return chain(first, rest) if isinstance(data, Iterator) else data


def tables_of(data: Any, note: Note) -> list[SplitTable]:
    """One table, or one for each entry of a `DatasetDict` or of a dictionary of splits."""
    if isinstance(data, Mapping) and data and _holds_splits(data):
        return [SplitTable(str(key), *_table(unpacked(value), note)) for key, value in data.items()]
    return [SplitTable(None, *_table(data, note))]


def _holds_splits(data: Mapping[Any, Any]) -> bool:
    if is_a(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        return True
    is_named = all(split_mentioned(str(key)) for key in data)
    return all(InMemory.of(value) and (is_named or not is_column(value)) for value in data.values())


def _table(data: Any, note: Note) -> tuple[Iterable[Batch], dict[str, Any]]:
    """The batches, and the features of the columns that hold class numbers."""
    if is_a(data, "datasets", "Dataset", "IterableDataset"):
        return _hugging_face(data, note)
    if is_a(data, "pandas", "DataFrame"):
        return _frame(data), {}
    if is_a(data, "pandas", "Series"):
        return _frame(data.to_frame(_heading_of(data))), {}
    if is_a(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_a(data, "pyarrow", "Dataset", "Scanner"):
        return arrow_batches(data.to_batches(), are_held=False), {}
    if is_arrow(data) and not is_column(data):
        reader = pa.RecordBatchReader.from_stream(data)
        return arrow_batches(reader, not isinstance(data, pa.RecordBatchReader)), class_features(
            reader.schema
        )
    if isinstance(data, Mapping):
        return _columns(data), {}
    if is_pair(data):
        _check_lengths({"samples": data[0], "labels": data[1]})
        return _batches(map(row_of_sample, zip(*map(_cells, data), strict=True))), {}
    if is_a(data, "torch", "DataLoader"):
        raise SynthError("A DataLoader gives batches. Pass its samples instead, as `loader.dataset`.")
    if is_a(data, "torch", "IterableDataset") or isinstance(data, Iterable):
        return _batches(map(row_of_sample, data)), {}
    return _batches(torch_rows(data)), {}


def _hugging_face(data: Any, note: Note) -> tuple[Iterable[Batch], dict[str, Any]]:
    is_whole = is_a(data, "datasets", "Dataset")
    if is_whole and data.format["type"] == "custom":
        note("The dataset's transform is not applied: its rows are read as they are stored.")
    features = class_features(data.features.arrow_schema) if data.features else {}
    return arrow_batches(data.with_format("arrow").iter(BATCH_ROWS), are_held=is_whole), features


def _frame(frame: Any) -> Iterator[Batch]:
    """An index becomes a column, unless it only counts the rows."""
    import pandas as pd

    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        repeated = [name for name in frame.index.names if name in frame.columns]
        frame = frame.reset_index(drop=len(repeated) == frame.index.nlevels, allow_duplicates=True)
    if frame.columns.has_duplicates:
        raise SynthError(
            f"The DataFrame has several columns named {some(frame.columns[frame.columns.duplicated()])}."
        )
    columns = {str(name): _without_nan(column) for name, column in frame.items()}
    for start in range(0, len(frame), BATCH_ROWS):
        yield {name: cells[start : start + BATCH_ROWS].tolist() for name, cells in columns.items()}


def _without_nan(column: Any) -> Any:
    """pandas turns whole numbers into floats where some are missing, and class 1 would become 1.0."""
    column = column.convert_dtypes() if column.dtype.kind == "f" and column.hasnans else column
    return column.astype(object).where(column.notna(), None).to_numpy()


def _heading_of(column: Any) -> str:
    return next(iter(row_of_sample(next(iter(column.dropna()), ""))))


def _cells(column: Any) -> Any:
    if is_a(column, "pandas", "Series", "Index"):
        return _without_nan(column)
    return column.to_pylist() if is_a(column, "pyarrow", "Array", "ChunkedArray") else column


def _columns(data: Mapping[Any, Any]) -> Iterator[Batch]:
    """A single value, such as a sample rate, stands for every row."""
    columns = {name: value for name, value in data.items() if is_column(value) or isinstance(value, tuple)}
    _check_lengths(columns)
    cells = {name: iter(_cells(column)) for name, column in columns.items()}
    is_decoded = any(is_a(column, "datasets", "Column") for column in columns.values())
    total, size = max(map(len, columns.values()), default=0), DECODED_ROWS if is_decoded else BATCH_ROWS
    for start in range(0, total, size):
        count = min(size, total - start)
        yield {str(name): [*islice(cells.get(name, repeat(value)), count)] for name, value in data.items()}


def _check_lengths(columns: Mapping[str, Any]) -> None:
    if len({*map(len, columns.values())}) > 1:
        lengths = some(f"{name} has {len(column):,}" for name, column in columns.items())
        raise SynthError(f"The columns must have a value for every row, but {lengths}.")


def _batches(rows: Iterable[dict[str, Any]]) -> Iterator[Batch]:
    rest = iter(rows)
    for first in rest:
        is_decoded = any(is_array(cell) or is_a(cell, "PIL", "Image") for cell in first.values())
        yield batch_of([first, *islice(rest, (DECODED_ROWS if is_decoded else BATCH_ROWS) - 1)])
