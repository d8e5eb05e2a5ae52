"""Telling data in memory from paths. No library is imported to ask whether an object is one of its own."""

import os
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

from synth.data.dataset import Dataset
from synth.data.record import IN_MEMORY
from synth.data.remote import RemotePath
from synth.formats.listing import has_media_ending


@dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    """A table, a Hugging Face or torch dataset, arrays or a list, as the source of an ingest."""

    data: Any

    @property
    def name(self) -> str:
        return f"{type(self.data).__name__}{IN_MEMORY}"

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return reprlib.repr(self.data)

    @classmethod
    def of(cls, given: Any) -> "InMemory | None":
        """None for a path, a dataset of ours, or what cannot hold rows."""
        if isinstance(given, cls):
            return given
        if isinstance(given, str | bytes | Number | os.PathLike | RemotePath | Dataset):
            return None
        holds_rows = isinstance(given, Iterable) or hasattr(given, "__getitem__") or is_arrow(given)
        return cls(given) if holds_rows else None


def is_a(value: object, package: str, *names: str) -> bool:
    """Whether its class, or one above it, is one of these classes of a package."""
    classes = type(value).__mro__
    return any(kind.__module__.partition(".")[0] == package and kind.__name__ in names for kind in classes)


def is_arrow(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or is_a(value, "pyarrow", "Dataset", "Scanner")


def is_array(value: object) -> bool:
    return is_a(value, "numpy", "ndarray") or is_a(value, "torch", "Tensor")


def is_column(value: object) -> bool:
    is_series = is_a(value, "pandas", "Series", "Index") or is_a(value, "polars", "Series")
    is_arrow_array = is_a(value, "pyarrow", "Array", "ChunkedArray") or is_a(value, "datasets", "Column")
    return isinstance(value, list | range) or is_array(value) or is_series or is_arrow_array


def is_pair(value: object) -> bool:
    """Whether it is `(samples, labels)`."""
    return isinstance(value, tuple) and len(value) == 2 and all(map(is_column, value))


def is_one_dataset(value: Any) -> bool:
    """Where an option takes several datasets: whether this is one in memory, and not a list of them."""
    if not isinstance(value, list | tuple) or is_pair(value):
        return InMemory.of(value) is not None
    return bool(value) and all(map(_is_sample, value))


def _is_sample(item: Any) -> bool:
    if isinstance(item, str | os.PathLike):
        return has_media_ending(os.fspath(item))
    if isinstance(item, Mapping | tuple):
        cells = item.values() if isinstance(item, Mapping) else item
        return any(
            isinstance(cell, str | int | os.PathLike) or _is_sample(cell) for cell in cells
        ) and not is_pair(item)
    return is_a(item, "PIL", "Image") or (is_array(item) and item.ndim < 4)
