"""The first half of a generator: which samples to make, and every random choice for each, as plan rows."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PrivateAttr, model_validator

from synth.data.columns import OWN, REVIEW_COLUMNS, Array, Columns, equals, to_numpy, with_columns, with_core
from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH, digest
from synth.data.keys import sha256_each
from synth.data.record import Model
from synth.data.rows import Rows
from synth.engine.draws import Draws
from synth.engine.options import Role
from synth.engine.stage import Stage
from synth.errors import SynthError

INHERITED = ("label", "text", "group", "weight")
MAX_ROWS = 100_000_000
Amount = Annotated[int, Field(gt=0, le=MAX_ROWS)]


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

    bases: Rows
    """Parent rows, or one row a label when samples have no parent."""
    base: Array
    index: Array
    draws: Draws

    @classmethod
    def of_children(cls, bases: Rows, draws: Draws, children: Array) -> Self:
        """So many slots for each of the bases, whose draws are given."""
        if children.sum() > MAX_ROWS:
            raise SynthError(
                f"That is {children.sum():,} samples; the limit for one dataset is {MAX_ROWS:,}."
            )
        base = np.repeat(np.arange(len(bases), dtype=np.int32), children)
        index = np.arange(len(base), dtype=np.int32) - (np.cumsum(children) - children).astype(np.int32)[base]
        return cls(bases, base, index, draws[base].at(index))


class Plannable(Stage):
    """What a generator does before it renders."""

    learned: ClassVar[bool] = False
    """Whether a trained model makes the samples, which adds one to their `depth`."""
    not_inherited: ClassVar[tuple[str, ...]] = ()
    """Columns of the first parent that are not true of its child."""
    reads_other_columns: ClassVar[bool] = True
    """Whether rendering may depend on more of a parent than its media, annotations, label and text."""

    count: Annotated[Amount | None, Role.AMOUNT] = None
    """The total number of samples to make."""
    per_class: Annotated[Amount | None, Role.AMOUNT] = None
    """The number of samples to make for each label."""

    _prepared: Prepared = PrivateAttr(default_factory=Prepared)

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if self.count and self.per_class:
            raise SynthError("Give --count or --per-class, not both.")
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

    def labels(self) -> Sequence[str | None]:
        """The classes among which samples are shared."""
        return [None]

    @property
    def prepared(self) -> Prepared:
        return self._prepared

    def restore(self, prepared: Prepared) -> None:
        self._prepared = prepared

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
        return Slots(Rows.of(pa.table({"label": pa.array(labels, pa.string())})), base, index, draws)

    def _own(self, draws: Draws) -> Draws:
        return draws.child(f"{self.name}/{self.seed}")


class Planner:
    def __init__(self, generator: Plannable) -> None:
        self.generator = generator
        self.slots: Slots = generator.slots()
        self.source = generator.parent_dataset()
        self._generated = [rows for rows in map(_generated_rows, generator.inputs()) if len(rows)]
        options = generator.stored(Role.INCIDENTAL, Role.AMOUNT, Role.PINNED)
        self.salt = digest(generator.name, options, [model.revision for model in generator.prepared.models])
        self._not_inherited = (OWN - {*INHERITED}) | {
            *(self.source.record.drawn if self.source else ()),
            *REVIEW_COLUMNS,
            *generator.not_inherited,
        }
        self._inherited = self.inherited_of(self.slots.bases.column_names)

    def inherited_of(self, names: Sequence[str]) -> list[str]:
        """Those of a parent's columns that its children get."""
        return [name for name in names if name not in self._not_inherited]

    def _bases(self, chosen: Array) -> pa.Table:
        return with_columns(
            self.slots.bases.take(self.slots.base[chosen]),
            {"index": self.slots.index[chosen].astype(np.int64)},
        )

    def drawn_columns(self) -> list[str]:
        first = np.arange(1)
        return [
            name for name in self._plan(self.slots.draws[first], self._bases(first), 0) if name not in OWN
        ]

    def _plan(self, draws: Draws, bases: pa.Table, attempt: int) -> Columns:
        return dict(
            self.generator.plan(draws, with_columns(bases, {"attempt": np.full(len(bases), attempt)}))
        )

    def rows(self, chosen: Array, attempt: int = 0) -> pa.Table:
        """The plan rows of the chosen slots. Each attempt at a slot draws afresh."""
        slots, generator, count = self.slots, self.generator, len(chosen)
        draws = slots.draws[chosen].at(attempt)
        bases = self._bases(chosen)
        plan = self._plan(draws, bases, attempt)
        parents = self._parents(plan.pop("parents", None), bases)
        named = (self.salt, pa.array(draws.keys).cast(pa.string()), pc.binary_join(parents, " "))
        ids = sha256_each(pc.binary_join_element_wise(*named, " "), ID_LENGTH)
        columns: Columns = {} if self.source else {"group": ids, "weight": np.ones(count)}
        columns |= {"split": pa.repeat("train", count), "generator": pa.repeat(generator.name, count)}
        columns |= {"id": ids, "parents": parents, "seed": draws.seeds, "index": bases["index"]}
        columns |= self._descent(parents)
        return with_core(with_columns(bases.select(self._inherited), columns | plan))

    def _parents(self, planned: Iterable[Iterable[str]] | None, bases: pa.Table) -> pa.ListArray:
        if planned is None and self.source:
            return pa.ListArray.from_arrays(np.arange(len(bases) + 1), bases["id"].combine_chunks())
        listed = [[]] * len(bases) if planned is None else [*map(list, planned)]
        return pa.array(listed, pa.list_(pa.string()))

    def _descent(self, parents: pa.ListArray) -> Columns:
        """A child is as deep as its deepest parent, and synthetic if a model or any parent makes it so."""
        learned = self.generator.learned
        depth, synthetic = np.zeros(len(parents), np.int32), np.full(len(parents), learned or not self.source)
        for rows in self._generated:
            positions = rows.find(pc.list_flatten(parents))
            children = to_numpy(pc.list_parent_indices(parents))[positions >= 0]
            found = rows.take(positions[positions >= 0])
            np.maximum.at(depth, children, to_numpy(found["depth"]))
            synthetic[children[equals(found["origin"], "synthetic")]] = True
        return {"depth": depth + learned, "origin": pc.if_else(synthetic, "synthetic", "augmented")}


def _generated_rows(dataset: Dataset) -> Rows:
    """The rows that hand on a depth or an origin. A parent may come from any input."""
    rows = dataset.rows.select(["id", "depth", "origin"])
    return rows.subset(rows.equals("origin", "synthetic") | ~rows.equals("depth", 0))
