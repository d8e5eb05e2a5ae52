"""Generators: stages that plan every random choice into columns, then render those rows."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PrivateAttr

from synth import progress
from synth.data.columns import Array, rank_within, to_numpy
from synth.data.dataset import Dataset
from synth.data.digest import digest, sha256
from synth.data.keys import KeySet
from synth.data.manifest import hashed_parts, list_parts
from synth.data.media import Media, codec
from synth.data.objects import SOFT_COLUMNS
from synth.data.packs import EarlierMedia, Repacker
from synth.data.parts import Damaged
from synth.data.record import Record
from synth.data.rows import Rows
from synth.data.shards import StoredRows
from synth.data.storage import Location
from synth.devices import for_device
from synth.engine.blanks import without_blanks
from synth.engine.claim import claimed
from synth.engine.draws import Draws
from synth.engine.erasure import without_forgotten
from synth.engine.executor import cut, missing_parts, write_parts
from synth.engine.held_out_inputs import without_held_out
from synth.engine.options import Input, Role
from synth.engine.output import adopt, begin, begun, commit
from synth.engine.planning import Amount, Plannable, Planner, Prepared, Slots
from synth.engine.rendering import ATTEMPTS, Batch, PartRenderer, Rendered
from synth.engine.repeats import without_repeats
from synth.engine.reuse import EarlierRows
from synth.engine.stage import Run
from synth.errors import SynthError, some
from synth.parallel import Once

__all__ = ["Amount", "Augmenter", "Batch", "CannotReplay", "Generator", "Prepared", "Rendered", "Slots"]

T = TypeVar("T")
SHORTFALL = f"of the samples asked for are missing: each was rejected {ATTEMPTS} times."
log = logging.getLogger(__name__)


class CannotReplay(SynthError):
    """Nothing is wrong with the rows, but what made them is not at hand."""


class Generator(Plannable):
    """Makes samples from nothing but its options. A subclass writes `plan` and `render`."""

    part_size: ClassVar[int] = 256
    batch_sizes: ClassVar[dict[str, int]] = {"cpu": 32, "cuda": 256}
    threaded: ClassVar[bool] = True
    """Whether `render` may be called from several threads at once."""
    tolerance: ClassVar[float] = 1e-4
    """The mean difference, as a share of full scale, that another device may give."""
    difference_name: ClassVar[str] = "mean difference"
    needs_every_label: ClassVar[bool] = False
    """Whether it is an error, and not a note, that all the samples of one label were rejected."""
    may_be_blank: ClassVar[bool] = False
    """Whether silence, a flat image or an empty text is a proper child of a parent that is not blank."""

    rejects_repeats: ClassVar[bool] = False
    """Whether the rows that `repeats` finds are rejected and drawn again."""

    _once: Once = PrivateAttr(default_factory=Once)

    @abstractmethod
    def render(self, batch: Batch) -> Sequence[Rendered]:
        """A pure function of each row: the rest of the batch must make no difference to it."""

    def render_checked(self, batch: Batch) -> Sequence[Rendered]:
        """`render`, with blank children rejected."""
        results = self.render(batch)
        return (
            results
            if batch.source is None or self.may_be_blank
            else without_blanks(batch, results, self._inputs)
        )

    @property
    def is_lazy(self) -> bool:
        """Whether it has an option `lazy` that is set. It then stores what `render_lazily` gives."""
        return False

    def render_lazily(self, batch: Batch) -> Sequence[Rendered]:
        """Each row's columns, without its media. `render` makes that, on the CPU, whenever it is read."""
        raise NotImplementedError

    @cached_property
    def _inputs(self) -> list[Dataset]:
        return self.inputs()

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
        return for_device(self.batch_sizes, device)

    def rows_at_once(self, device: str) -> int:
        """The rows that `render` is given, with `batch_size` taken into account."""
        return self.batch_size or self.rows_in_batch(device)

    def pools(self) -> list[Dataset]:
        """The inputs on whose every training row each sample may depend, without naming it as an ancestor."""
        return []

    def settled(self, prepared: dict[str, Any]) -> object:
        """The prepared values that must stay the same for an earlier version's rows to be kept."""
        return prepared

    def relabel(self, rows: pa.Table, parents: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
        """The label columns that stored rows get from these parents. By default, those of the first."""
        return first_parents_labels(parents)

    def repeats(self, rows: Rows) -> Array:
        """Which of these kept rows repeat another. Of each set, that which the least amount makes stays."""
        raise NotImplementedError

    def summary(self, rows: Rows) -> list[str]:
        """Remarks on the finished rows, rejected ones included."""
        return []

    def run(self, run: Run) -> Dataset:
        generator = without_held_out(self, self.inputs())
        generator.slots()  # a request that cannot be met fails before the folder is touched
        with (
            claimed(run, self.name) as latest,
            without_forgotten(generator, run, run.tombstones(latest)) as own,
        ):
            _generate(own, run, latest)
        return Dataset(run.folder)


class Augmenter(Generator):
    """Makes children of a dataset's training rows."""

    media: ClassVar[str]
    """The kind of media that parents must have."""

    source: Annotated[Input, Role.PINNED] = Field(alias="from")
    """The dataset to augment. Only its training rows are used as parents of new samples."""
    views: Annotated[Amount | None, Role.AMOUNT] = None
    """The number of samples to make from each parent. By default 1, or as many as --count or --per-class
    needs. Together with one of those, parents are taken in order until that number is reached."""

    def parent_dataset(self) -> Dataset:
        return self.source

    @cached_property
    def training_rows(self) -> Rows:
        """The rows that get children."""
        return self.all_training_rows(self.media)

    def all_training_rows(self, media: str) -> Rows:
        rows = self.source.training_rows
        if not len(rows):
            raise SynthError("The source has no training rows, and held-out rows are never augmented.")
        if others := {*rows.unique("media")} - {media}:
            raise SynthError(f"'{self.name}' works on {media}, but the source holds {some(others)}.")
        return rows

    def slots(self) -> Slots:
        rows = self.training_rows
        draws = Draws(rows.compute(lambda batch: self._own(Draws.of_ids(batch["id"])).keys, "id"))
        return Slots.of_children(rows, draws, self.children_of(rows, draws))

    def views_of(self, rows: Rows) -> Array:
        return np.full(len(rows), self.views or 1)

    def children_of(self, rows: Rows, draws: Draws) -> Array:
        """How many children each parent gets. A larger amount only ever adds some."""
        amount = self.count or self.per_class
        views = self.views_of(rows)
        if not amount:
            return views
        classes = rows.codes("label")[0] if self.per_class else np.zeros(len(rows), int)
        if self.views:
            used = rank_within(classes, np.arange(len(rows))) * views
            return np.asarray(np.clip(amount - used, 0, views))
        each, spare = np.divmod(amount, np.bincount(classes)[classes])
        return np.asarray(each + (rank_within(classes, np.argsort(draws.keys)) < spare))


def first_parents_labels(parents: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    return [{name: first.get(name) for name in ("label", *SOFT_COLUMNS)} for first, *_ in parents]


def _generate(generator: Generator, run: Run, latest: Record | None) -> None:
    """Prepare once, then plan, render and write each missing part."""
    processes, folder, earlier = run.processes, run.folder, run.earlier_or(latest)
    if latest and generator.is_in(latest) and not missing_parts(run, [*latest.parts], run.check_media):
        log.debug("%s already holds this result", folder)
        processes.on_main(lambda: adopt(folder, generator.inputs()))
        return
    forgotten = sorted(run.tombstones(latest))
    record = processes.on_main(lambda: _begin(generator, folder, forgotten))
    generator.restore(Prepared(record.prepared, record.models))
    planner = Planner(generator)
    keys, size = planner.slots.draws.keys, generator.rows_in_part()
    parts = cut(len(keys), size, lambda span: digest(record.job, planner.salt, sha256(keys[span].tobytes())))

    def renderer() -> PartRenderer:
        device = processes.device("cpu" if generator.is_lazy else generator.device)
        render = generator.render_lazily if generator.is_lazy else generator.render_checked
        own_rows = len(keys) // processes.count
        size = generator.rows_at_once(device)
        reuse = _earlier_rows(earlier, record, planner, folder)
        own_rows = max(own_rows - len(earlier or ()) // processes.count, 0) if reuse else own_rows
        erased = pa.array(forgotten, pa.string())
        return PartRenderer(planner, render, folder, device, size, own_rows, reuse, erased)

    def end() -> None:
        hashed, record.drawn = hashed_parts(folder, parts), planner.drawn_columns()
        rows = StoredRows(folder, hashed)
        shortfall = _shortfall(rows, planner.slots, generator.needs_every_label)
        record.notes = [note for note in record.notes if SHORTFALL not in note] + shortfall
        record.summary = generator.summary(rows)
        list_parts(
            record,
            folder,
            hashed if earlier is None else Repacker(folder, [rows]).moved_parts(hashed),
            record.job,
        )
        commit(folder, record, generator.inputs())

    threads = generator.workers if generator.threaded else 1
    write_parts(run, generator.name, parts, lambda: renderer().write, threads)
    if generator.rejects_repeats:
        parts = without_repeats(run, parts, generator.repeats, renderer, threads)
    processes.on_main(end)


def _begin(generator: Generator, folder: Location, forgotten: list[str]) -> Record:
    """A job is prepared once, however often it is resumed or asked for more."""
    if record := begun(folder, generator.job()):
        record.options, record.fingerprint = generator.recorded(), ""
    else:
        prepared = generator.prepare()
        for note in prepared.notes:
            progress.remark(note)
        fields = {"prepared": prepared.values, "models": prepared.models, "notes": prepared.notes}
        record = Record.model_validate_json(generator.new_record("generator", **fields).model_dump_json())
    record.forgotten = forgotten
    return begin(folder, record)


def _earlier_rows(
    earlier: Dataset | None, record: Record, planner: Planner, folder: Location
) -> EarlierRows | None:
    """The same job is run again to repair it, so only then is the earlier media hashed."""
    generator = planner.generator
    assert isinstance(generator, Generator)
    if earlier is None or generator.settled(earlier.record.prepared) != generator.settled(record.prepared):
        return None
    if any(pool.fingerprint not in earlier.record.inputs for pool in generator.pools()):
        return None
    try:
        return EarlierRows(
            earlier, EarlierMedia(earlier.home, folder, earlier.record.job == record.job), planner
        )
    except Damaged:
        return None


def _shortfall(rows: Rows, slots: Slots, needs_every_label: bool) -> list[str]:
    """A note on the samples that are missing. Having none at all is an error."""
    (classes, labels), kept = rows.codes("label"), rows.is_null("rejected")
    lost = np.flatnonzero(np.bincount(classes[kept], minlength=len(labels)) == 0)
    if len(lost) and (needs_every_label or len(lost) == len(labels)):
        [last] = rows.take(np.flatnonzero(classes == lost[0])[-1:]).to_pylist()
        of = f" of '{last['label']}'" if last["label"] else ""
        raise SynthError(f"Every sample{of} was rejected. The last reason was: {last['rejected']}.")
    names = [labels[number] for number in lost if labels[number]]
    last = KeySet([slots.draws.at(ATTEMPTS - 1).keys] if not kept.all() else ())
    missing = (
        rows.subset(~kept).compute(lambda b: last.contains(Draws(to_numpy(b["seed"])).keys), "seed").sum()
    )
    note = f"{missing:,} {SHORTFALL}" + (f" These classes have no samples: {some(names)}." if names else "")
    return [note] if missing else []
