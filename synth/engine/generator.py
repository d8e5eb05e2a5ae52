"""Generators: stages that plan every random choice into columns, then render those rows."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PrivateAttr, model_validator

from synth.data.columns import Array, Columns, codes, equals, rank_within, to_numpy
from synth.data.dataset import Dataset
from synth.data.media import Media, codec
from synth.data.record import Model
from synth.engine.draws import Draws
from synth.engine.once import Once
from synth.engine.options import Input, Role
from synth.engine.stage import Run, Stage
from synth.errors import SynthError, some

T = TypeVar("T")
MAX_ROWS = 100_000_000
Amount = Annotated[int, Field(gt=0, le=MAX_ROWS)]


class CannotReplay(SynthError):
    """Nothing is wrong with the rows, but what made them is not at hand."""


@dataclass
class Prepared:
    """What a generator settles once. It is stored, so a resumed run and a replay see the same."""

    values: dict[str, Any] = field(default_factory=dict)
    models: list[Model] = field(default_factory=list)
    """Hashed into ids."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Slots:
    """The samples to make. Slot `i` is the `index[i]`th child of row `base[i]` of `bases`."""

    bases: pa.Table
    """Parent rows, or one row a label when samples have no parent."""
    base: Array
    index: Array
    draws: Draws


@dataclass(frozen=True)
class Batch:
    """Planned rows, ready to render."""

    rows: pa.Table
    source: Dataset | None
    device: str
    rows_left: int = 0
    """About how many more rows this process will render, for weighing a one-off cost such as compiling."""
    stored: Sequence[bytes] = ()
    """When stored rows are rendered again: what each held."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Array:
        return to_numpy(self.rows[column])

    def parents(self, which: int = 0) -> pa.Table:
        """Each row's first parent, or its second, and so on."""
        assert self.source is not None
        ids = pc.list_element(self.rows["parents"], which).to_pylist()
        return self.source.table.take(self.source.positions(ids))

    def parent_media(self, which: int = 0) -> list[bytes]:
        assert self.source is not None
        return self.source.read(self.parents(which))


@dataclass(frozen=True)
class Rendered:
    """One row's result: media, further columns, a reason to reject it, or several of these."""

    media: Media | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    rejected: str | None = None
    text: str | None = None
    """The row's new text. With no media, the sample is this text."""


class Generator(Stage):
    """Makes samples from nothing but its options."""

    learned: ClassVar[bool] = False
    """Whether a trained model makes the samples, which adds one to their `depth`."""
    part_size: ClassVar[int] = 256
    batch_sizes: ClassVar[dict[str, int]] = {"cpu": 32, "cuda": 256}
    threaded: ClassVar[bool] = True
    """Whether `render` may be called from several threads at once."""
    tolerance: ClassVar[float] = 1e-4
    """The mean difference, as a share of full scale, that another device may give."""
    difference_name: ClassVar[str] = "mean difference"
    not_inherited: ClassVar[tuple[str, ...]] = ()
    """Columns of the first parent that are not true of its child."""
    needs_every_label: ClassVar[bool] = False
    """Whether it is an error, and not a note, that all the samples of one label were rejected."""
    may_be_blank: ClassVar[bool] = False
    """Whether silence, a flat image or an empty text is a proper child of a parent that is not blank."""

    count: Annotated[Amount | None, Role.AMOUNT] = None
    """Samples to make in all."""
    per_class: Annotated[Amount | None, Role.AMOUNT] = None
    """Samples to make for each label."""

    _prepared: Prepared = PrivateAttr(default_factory=Prepared)
    _once: Once = PrivateAttr(default_factory=Once)

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if self.count and self.per_class:
            raise SynthError("Give count or per_class, not both.")
        return self

    def prepare(self) -> Prepared:
        """Settle, once for the dataset, what planning and rendering depend on."""
        return Prepared()

    @abstractmethod
    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        """Draw every random choice. `bases` has each sample's parent row (or its `label`), its `index`,
        and as `attempt` the number of its draws that were rejected.

        A column may replace `label`, `text` or `group`, or list several ids as `parents`.
        """

    @abstractmethod
    def render(self, batch: Batch) -> Sequence[Rendered]:
        """A pure function of each row: the rest of the batch must make no difference to it."""

    def labels(self) -> Sequence[str | None]:
        """The classes among which samples are shared."""
        return [None]

    @property
    def prepared(self) -> Prepared:
        return self._prepared

    def restore(self, prepared: Prepared) -> None:
        self._prepared = prepared

    def difference(self, stored: bytes, again: Media) -> float:
        """How far a sample made again lies from the stored one, in the units of `tolerance`."""
        old, new = (codec(again.kind).decode(data) for data in (stored, again.data))
        full_scale = np.iinfo(old.dtype).max if old.dtype.kind == "u" else 1
        return (
            float(np.abs(old.astype(np.float32) - new).mean() / full_scale) if old.shape == new.shape else 1.0
        )

    def once(self, name: str, device: str, load: Callable[[str], T]) -> T:
        """`load(device)`, called the first time only."""
        return self._once(name, device, load)

    def rows_in_part(self) -> int:
        """A resumed run must get the same answer, on any machine."""
        return self.part_size

    def rows_in_batch(self, device: str) -> int:
        return self.batch_sizes[device.partition(":")[0]]

    def parent_dataset(self) -> Dataset | None:
        return None

    def slots(self) -> Slots:
        labels = self.labels()
        total = self.count or (self.per_class or 0) * len(labels)
        if not total:
            raise SynthError("Say how many samples to make, with --count or --per-class.")
        index, base = np.divmod(np.arange(total), len(labels))
        return self.labelled_slots(base, index)

    def labelled_slots(self, base: Array, index: Array) -> Slots:
        labels = self.labels()
        draws = self._own(Draws.of_names(label or "" for label in labels))[base].at(index)
        return Slots(pa.table({"label": pa.array(labels, pa.string())}), base, index, draws)

    def _own(self, draws: Draws) -> Draws:
        return draws.child(f"{self.name}/{self.seed}")

    def run(self, run: Run) -> Dataset:
        from synth.engine.generation import generate

        return generate(self, run)


class Augmenter(Generator):
    """Makes children of a dataset's training rows."""

    media: ClassVar[str]
    """The kind of media that parents must have."""

    source: Annotated[Input, Role.PINNED] = Field(alias="from")
    """The dataset whose training rows are the parents."""
    views: Annotated[Amount | None, Role.AMOUNT] = None
    """Children of each parent: one, unless a count is given. With both, parents are used up in order."""

    def parent_dataset(self) -> Dataset:
        return self.source

    @cached_property
    def training_rows(self) -> pa.Table:
        """The rows that get children."""
        return self.all_training_rows(self.media)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each id is in `training_rows`."""
        return {sample_id: place for place, sample_id in enumerate(self.training_rows["id"].to_pylist())}

    def all_training_rows(self, media: str) -> pa.Table:
        rows = self.source.table
        rows = rows.filter(equals(rows["split"], "train"))
        if not len(rows):
            raise SynthError("The source has no training rows, and held-out rows never feed a generator.")
        if others := set(pc.unique(rows["media"]).to_pylist()) - {media}:
            raise SynthError(f"'{self.name}' works on {media}, but the source holds {some(others)}.")
        return rows

    def slots(self) -> Slots:
        rows = self.training_rows
        draws = self._own(Draws.of_ids(rows["id"]))
        views = self.children_of(rows, draws)
        if views.sum() > MAX_ROWS:
            raise SynthError(f"That is {views.sum():,} samples; the limit for one dataset is {MAX_ROWS:,}.")
        base = np.repeat(np.arange(len(rows)), views)
        index = np.arange(len(base)) - np.repeat(np.cumsum(views) - views, views)
        return Slots(rows, base, index, draws[base].at(index))

    def views_of(self, rows: pa.Table) -> Array:
        return np.full(len(rows), self.views or 1)

    def children_of(self, rows: pa.Table, draws: Draws) -> Array:
        """How many children each parent gets. A larger amount only ever adds some."""
        amount = self.count or self.per_class
        views = self.views_of(rows)
        if not amount:
            return views
        classes = codes(rows["label"])[0] if self.per_class else np.zeros(len(rows), int)
        if self.views:
            used = rank_within(classes, np.arange(len(rows))) * views
            return np.asarray(np.clip(amount - used, 0, views))
        each, spare = np.divmod(amount, np.bincount(classes)[classes])
        return np.asarray(each + (rank_within(classes, np.argsort(draws.keys)) < spare))
