"""The dataset and the sample that Python's functions return."""

import operator
import os
from dataclasses import dataclass, field
from typing import Any, overload

import pyarrow as pa

from synth.commands.info import describe
from synth.data import dataset as stored
from synth.data.storage import locate
from synth.data.view import DatasetView
from synth.engine import views
from synth.engine.stage import Run
from synth.errors import SynthError
from synth.notebook import conversions, display
from synth.option_names import as_keyword, errors_spelt
from synth.report.schema import Report


@dataclass(frozen=True, repr=False)
class Sample(stored.Sample):
    """One row and its stored media. In a notebook, it shows itself beside its parents."""

    dataset: stored.Dataset = field(compare=False)

    def __repr__(self) -> str:
        shown = {name: self.row.get(name) for name in ("id", "label", "text", "split", "origin")}
        return (
            f"Sample({', '.join(f'{name}={value!r}' for name, value in shown.items() if value is not None)})"
        )

    def _repr_html_(self) -> str:
        return display.sample_html(self.dataset, self)


class Dataset(stored.Dataset):
    """A finished dataset, or a view of one. A view copies nothing, and is an input anywhere."""

    _opened: stored.Dataset

    @staticmethod
    def of(dataset: stored.Dataset) -> "Dataset":
        """The same dataset with these methods.

        Args:
            dataset: As a stage made it. It is kept, since its lease ends with it.
        """
        if isinstance(dataset, Dataset):
            return dataset
        own = object.__new__(View if isinstance(dataset, DatasetView) else Dataset)
        vars(own).update(vars(dataset), _opened=dataset)
        return own

    @overload
    def __getitem__(self, key: int | str) -> Sample: ...

    @overload
    def __getitem__(self, key: slice) -> "Dataset": ...

    def __getitem__(self, key: int | str | slice) -> "stored.Sample | Dataset":
        """A sample by position or by id, or a view of a slice."""
        if isinstance(key, slice):
            ends = (None if end is None else operator.index(end) for end in (key.start, key.stop, key.step))
            return self.of(views.sliced(self, *ends))
        if isinstance(key, str) and key in self.rows.column_names:
            raise SynthError(f"'{key}' is a column, and no sample's id. `ds.rows['{key}']` gives its values.")
        return super().__getitem__(key if isinstance(key, str) else operator.index(key))

    def samples(self, rows: pa.Table) -> list[stored.Sample]:
        return [Sample(sample.row, sample.data, self) for sample in super().samples(rows)]

    @errors_spelt(as_keyword)
    def where(self, condition: str) -> "Dataset":
        """A view of the rows for which a condition is true.

        Args:
            condition: SQL on the columns, such as "label = 'cat' and width > 200".
        """
        if not isinstance(condition, str):
            raise SynthError("The condition must be SQL text, such as \"label = 'cat' and width > 200\".")
        return self.of(views.filtered(self, condition))

    def sample(self, n: int, seed: int = 0) -> "Dataset":
        """A view of rows that are drawn at random, in the dataset's order.

        Args:
            n: How many. If the dataset has fewer, all of them.
            seed: The same seed draws the same rows.
        """
        return self.of(views.sampled(self, operator.index(n), operator.index(seed)))

    def describe(self) -> Report:
        """What `synth info` reports: the rows by label, split and origin, and what was left out."""
        return describe(self)

    def save(self, out: str | os.PathLike[str]) -> "Dataset":
        """Give the dataset or the view a folder of its own, without making any sample again.

        Args:
            out: The folder or address.
        """
        return self.of(views.save(self, Run(locate(out))))

    def to_pandas(self, media: bool = True) -> Any:
        """The rows as a `pandas.DataFrame`, with `label` as a categorical.

        Args:
            media: Whether to add the column `image`, of Pillow images, or `audio`, of mono float32 arrays.
        """
        return conversions.to_pandas(self, media)

    def to_hf(self, split: str | None = None) -> Any:
        """The rows as a Hugging Face `DatasetDict`, with `Image`, `Audio` and `ClassLabel` features.

        Args:
            split: train, validation or test, to get that `datasets.Dataset` alone.
        """
        return conversions.to_hugging_face(self, split)

    def _repr_html_(self) -> str:
        return display.dataset_html(self)


class View(Dataset, DatasetView):
    """Some of a dataset's rows."""
