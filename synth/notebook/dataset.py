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
    """One row of a dataset, with its media.

    `sample["label"]` reads a column, `sample.data` is the stored file, and `sample.decode()` gives an array.
    A notebook shows the sample beside its parents.
    """

    dataset: stored.Dataset = field(compare=False)

    def __repr__(self) -> str:
        shown = {name: self.row.get(name) for name in ("id", "label", "text", "split", "origin")}
        return (
            f"Sample({', '.join(f'{name}={value!r}' for name, value in shown.items() if value is not None)})"
        )

    def _repr_html_(self) -> str:
        return display.sample_html(self.dataset, self)


class Dataset(stored.Dataset):
    """A dataset on disk or in an object store, as `synth.open` and the other functions return it.

    `len(ds)` counts its samples, and iterating yields each `Sample`. `ds[0]` and `ds["ID"]` give one sample.
    A slice, `where` and `sample` give a view, which copies nothing and can be used wherever a dataset can.
    """

    _opened: stored.Dataset

    @staticmethod
    def of(dataset: stored.Dataset) -> "Dataset":
        """Wrap a plug-in's or a stage's dataset, to give it the methods of this class.

        Args:
            dataset: The dataset to wrap. A reference is kept, so that `synth gc` leaves its files alone.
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
        """Return the sample at a position or with an id, or a view of a slice."""
        if isinstance(key, slice):
            ends = (None if end is None else operator.index(end) for end in (key.start, key.stop, key.step))
            return self.of(views.sliced(self, *ends))
        if isinstance(key, str) and key in self.rows.column_names:
            raise SynthError(f"'{key}' is a column, not a sample id. `ds.rows['{key}']` gives its values.")
        return super().__getitem__(key if isinstance(key, str) else operator.index(key))

    def samples(self, rows: pa.Table) -> list[stored.Sample]:
        """Return the rows of a table, such as a batch of `rows`, as samples with their media."""
        return [Sample(sample.row, sample.data, self) for sample in super().samples(rows)]

    @errors_spelt(as_keyword)
    def where(self, condition: str) -> "Dataset":
        """Return a view of the rows for which a SQL condition is true.

        Args:
            condition: A condition on the columns, such as "label = 'cat' and width > 200".
        """
        if not isinstance(condition, str):
            raise SynthError("The condition must be SQL text, such as \"label = 'cat' and width > 200\".")
        return self.of(views.filtered(self, condition))

    def sample(self, n: int, seed: int = 0) -> "Dataset":
        """Return a view of randomly chosen rows. They keep the dataset's order.

        Args:
            n: The number of rows. If the dataset has fewer, the view has all of them.
            seed: The random seed. With the same seed, a larger sample includes a smaller one.
        """
        return self.of(views.sampled(self, operator.index(n), operator.index(seed)))

    def describe(self) -> Report:
        """Return the report of `synth info`: row counts by label, split and origin, and rejected rows."""
        return describe(self)

    def save(self, out: str | os.PathLike[str]) -> "Dataset":
        """Save the dataset or view to a folder of its own, and return the saved dataset.

        No sample is generated again. On the same disk, media files are hard links and take no more space.

        Args:
            out: The folder or URL to write to.
        """
        return self.of(views.save(self, Run(locate(out))))

    def to_pandas(self, media: bool = True) -> Any:
        """Return the rows as a `pandas.DataFrame`, with `label` as a categorical.

        Args:
            media: Whether to load all the media, into a column `image` of Pillow images or a column `audio`
                of mono float32 arrays.
        """
        return conversions.to_pandas(self, media)

    def to_hf(self, split: str | None = None) -> Any:
        """Return the rows as a Hugging Face `DatasetDict`, with `Image`, `Audio` and `ClassLabel` features.

        Args:
            split: "train", "validation" or "test", to get only that split, as a `datasets.Dataset`.
        """
        return conversions.to_hugging_face(self, split)

    def _repr_html_(self) -> str:
        return display.dataset_html(self)


class View(Dataset, DatasetView):
    """A subset of a dataset's rows, from a slice, `where` or `sample`. It has all of `Dataset`'s methods."""
