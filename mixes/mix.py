"""Combining real and generated rows at a chosen share."""

import shlex
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from synth.curate.corrections import Corrections
from synth.data.columns import Array, to_numpy
from synth.data.condition import NOT_SELECTED, Condition
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.keys import KeySet, hash_keys
from synth.data.labels import with_one_spelling
from synth.data.leakage import leaking
from synth.data.record import Record
from synth.data.rows import Rows
from synth.data.storage import Location
from synth.engine.options import ONE_OR_MANY, Input
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some
from synth.measure.held_out import as_generated, as_held_out, refuse_leaks
from synth.measure.weights import effective_size

from .shares import MixPool, generated_for, queue

Inputs = Annotated[list[Input], ONE_OR_MANY]


class Mix(Selector):
    """Combine real and generated rows at a chosen share. A row's own origin says which it is."""

    name = "mix"
    applies_where = True

    real: Inputs = []
    """Datasets of real rows. Their held-out rows come along."""
    synthetic: Inputs = []
    """Datasets of augmented or synthetic rows. Plain files given here count as synthetic."""
    test: Inputs = []
    """Real rows to add as the test split: a dataset's held-out rows if it has some, else all."""
    fraction: float | None = Field(None, ge=0, le=1)
    """The share of the training rows that is not real. With no fraction or floor, every row is kept."""
    by_class: bool = False
    """Meet the fraction in every class, not only overall."""
    floor: PositiveInt | None = None
    """Fill each class up to this many training rows with generated ones."""
    ratio: list[PositiveFloat] = []
    """How the generated rows are drawn from the synthetic inputs, one number each. By default, by size."""
    when_short: Literal["keep", "drop-real", "reweight", "fail"] = "keep"
    """With too few generated rows: keep every row and say so, drop-real rows to meet the fraction,
    reweight the generated rows so that they carry that share of the weight, or fail."""
    max_depth: NonNegativeInt = 1
    """Leave out rows with more learned generators than this behind them."""
    drop_leaks: bool = False
    """Leave out rows that are kin to held-out rows, where the default is to stop."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.real and not self.synthetic:
            raise SynthError("There is nothing to mix. Give --real, --synthetic or both.")
        if self.fraction is None and (self.by_class or self.when_short in ("drop-real", "reweight")):
            raise SynthError(f"--{'by-class' if self.by_class else 'when-short'} needs a --fraction.")
        if self.ratio and len(self.ratio) != len(self.synthetic):
            raise SynthError(
                f"--ratio needs one number for each of the {len(self.synthetic)} synthetic inputs."
            )
        if self.ratio and self.fraction is None and not self.floor:
            raise SynthError("--ratio needs a --fraction or a --floor.")
        return self

    def advice(self, out: Location) -> list[str]:
        return [f"synth validate {shlex.quote(str(out))}"]

    def job(self) -> str:
        """The condition is asked of the rows once they are corrected, so it is no part of the inputs."""
        return digest(super().job(), self.where) if self.where else super().job()

    def is_current(self, latest: Record, earlier: Dataset | None) -> bool:
        """A mix of format 1 has no corrections applied."""
        return latest.synth_format > 1 and super().is_current(latest, earlier)

    def select(self) -> Selection:
        generated = [as_generated(dataset) for dataset in self.synthetic]
        tables = [
            *(d.rows for d in self.real),
            *(rows for rows, _ in generated),
            *map(as_held_out, self.test),
        ]
        corrections = Corrections(self.synthetic, [*self.real, *self.test])
        tables = [*map(corrections.applied, [*self.real, *self.synthetic, *self.test], tables)]
        tables, notes = with_one_spelling(tables)
        if self.where:
            masks = Condition(self.where).masks(tables)
            tables = [rows.reject(~mask, NOT_SELECTED) for rows, mask in zip(tables, masks, strict=True)]
            notes.append(f"Only the rows where {self.where}.")
        notes += [note for _, remarks in generated for note in remarks] + corrections.notes
        rows = _stack(tables)
        numbers = [*range(len(self.synthetic), len(tables) - len(self.test)), *range(len(self.synthetic))]
        numbers += [0] * len(self.test)
        sources = np.repeat(np.array(numbers, np.int16), [*map(len, tables)])  # synthetic first
        if self.drop_leaks:
            rows = rows.reject(leaking(rows, self.inputs()), "leak: kin to a held-out row")
        else:
            refuse_leaks(rows, self.inputs(), "Split before you generate, or add --drop-leaks.")
        rows = rows.reject(_repeats(rows), "an earlier input has the same row")
        rows = self._shallow(rows, notes)
        if self.fraction is not None or self.floor:
            rows = self._thinned(rows, sources, notes)
        if not _training(rows).any():
            raise SynthError("The mix would have no training rows.")
        return Selection(rows, notes, _summary(rows))

    def _shallow(self, rows: Rows, notes: list[str]) -> Rows:
        deep = rows.compute(lambda batch: to_numpy(batch["depth"]) > self.max_depth, "depth")
        if deep.any():
            why = "Models that learn from models' output lose the rare cases; --max-depth lets such rows in."
            if deep[~rows.equals("origin", "real")].all():
                raise SynthError(f"Every generated row has a depth over {self.max_depth}. {why}")
            notes.append(f"Refused {deep.sum():,} rows with a depth over {self.max_depth}. {why}")
        return rows.reject(deep, f"depth over {self.max_depth}")

    def _thinned(self, rows: Rows, sources: Array, notes: list[str]) -> Rows:
        """Reject the rows that the fraction and the floor leave no room for."""
        pool = MixPool.of(rows, _training(rows), self.by_class, self.seed)
        if self.fraction not in (None, 1) and not len(pool.real):
            raise SynthError("A fraction under 1 needs real training rows, and the inputs have none.")
        kept = pool.choose(self._order(pool, sources), self.fraction or 0, self.floor or 0)
        spare = _marks(pool.generated, len(rows)) & ~_marks(kept, len(rows))
        rows = rows.reject(spare, "not needed for the share")
        had, sizes = (pool.by_label(np.r_[pool.real, generated]) for generated in (pool.generated, kept))
        if len(under := np.flatnonzero((had > 0) & (sizes < (self.floor or 0)))):
            listed = some(f"{pool.labels[i]} ({sizes[i]:,})" for i in under)
            self._fall_short(f"Too few generated rows to reach the floor of {self.floor:,}: {listed}.", notes)
        if emptied := [pool.labels[i] for i in np.flatnonzero((had > 0) & (sizes == 0))]:
            notes.append(f"No room for these classes, which have no real rows: {some(emptied)}.")
        if self.ratio:
            drawn = np.bincount(sources[kept], minlength=len(self.ratio))[: len(self.ratio)]
            notes.append(f"Rows taken from each synthetic input: {', '.join(f'{n:,}' for n in drawn)}.")
        return rows if self.fraction is None else self._mended(rows, pool, kept, self.fraction, notes)

    def _mended(self, rows: Rows, pool: MixPool, kept: Array, fraction: float, notes: list[str]) -> Rows:
        """Deal with the units, classes or the whole mix, that miss the fraction."""
        reals, got = pool.by_unit(pool.real), pool.by_unit(kept)
        wanted, names = generated_for(reals, fraction), pool.labels if self.by_class else ["the mix"]
        if (got > wanted).any():
            notes.append(f"The floor takes the share above {fraction:.1%}.")
        short = (got < wanted) & (reals > 0)
        mended = short & (got > 0) & (self.when_short in ("drop-real", "reweight"))
        if len(unmet := np.flatnonzero(short & ~mended)):
            listed = some(f"{names[i]} has {got[i] / (got[i] + reals[i]):.1%}" for i in unmet)
            fix = "Generate more rows, or see --when-short."
            self._fall_short(f"A share of {fraction:.1%} cannot be met: {listed}. {fix}", notes)
        if not mended.any():
            return rows
        if self.when_short == "reweight" and fraction < 1:
            notes.append(f"Generated rows are weighted up to carry {fraction:.1%} of the weight.")
            weights = pool.reweighted(to_numpy(rows["weight"]), kept[mended[pool.units[kept]]], fraction)
            return rows.with_columns({"weight": weights})
        spare = pool.real_beyond(np.where(mended, generated_for(got, 1 - fraction), np.inf))
        notes.append(f"Dropped {len(spare):,} real rows to meet the share.")
        return rows.reject(_marks(spare, len(rows)), "real, but dropped to meet the share")

    def _order(self, pool: MixPool, sources: Array) -> Array:
        """The order in which generated rows are taken: even across classes, and across inputs."""
        count, keys = len(self.synthetic) + len(self.real), pool.random_keys(pool.generated)
        strata = pool.classes[pool.generated].astype(np.int32) * count + sources[pool.generated]
        if not self.ratio:
            return queue(strata, keys)
        sizes = np.bincount(strata, minlength=len(pool.labels) * count).reshape(-1, count)
        ratio = np.r_[self.ratio, [min(self.ratio)] * len(self.real)]
        return queue(strata, keys, (sizes * ratio / np.maximum(sizes.sum(0), 1)).ravel())

    def _fall_short(self, line: str, notes: list[str]) -> None:
        if self.when_short == "fail":
            raise SynthError(line)
        notes.append(line)


def _stack(tables: list[Rows]) -> Rows:
    """A column that is text in one input becomes text in all."""
    texts = {field.name for table in tables for field in table.schema if field.type == pa.string()}

    def as_text(batch: pa.Table) -> pa.Table:
        return batch.cast(pa.schema(dict.fromkeys(batch.column_names, pa.string())))

    others = ([f.name for f in table.schema if f.name in texts and f.type != pa.string()] for table in tables)
    try:
        rows = Rows.stack(
            t.map(as_text, *names) if names else t for t, names in zip(tables, others, strict=True)
        )
    except pa.ArrowException as error:
        raise SynthError(
            f"The inputs disagree on a column's type; rename it in one of them. {error}"
        ) from error
    if len(kinds := {kind or "text" for kind in rows.unique("media")}) > 1:
        raise SynthError(f"A mix holds one kind of media, but the inputs have {some(sorted(kinds))}.")
    return (
        rows
        if "rejected" in rows.column_names
        else rows.with_columns({"rejected": pa.scalar(None, pa.string())})
    )


def _training(rows: Rows) -> Array:
    return np.asarray(rows.equals("split", "train") & rows.is_null("rejected"))


def _marks(positions: Array, size: int) -> Array:
    marked = np.zeros(size, bool)
    marked[positions] = True
    return marked


def _repeats(rows: Rows) -> Array:
    """Rows whose id came earlier in the same split."""
    keys = rows.compute(lambda batch: hash_keys(batch["id"]), "id")
    keys.sort()
    repeated = KeySet([keys[1:][keys[1:] == keys[:-1]]])
    del keys
    if not len(repeated):
        return np.zeros(len(rows), bool)
    found = rows.compute(lambda batch: repeated.contains(hash_keys(batch["id"])), "id")
    twins = rows.subset(found)
    keys = twins.compute(lambda batch: hash_keys(batch["id"]), "id") + twins.codes("split")[0].astype(
        np.uint64
    )
    found[np.flatnonzero(found)[np.unique(keys, return_index=True)[1]]] = False
    return found


def _summary(rows: Rows) -> list[str]:
    training = rows.subset(_training(rows))
    is_real = training.equals("origin", "real")
    total, real = len(training), int(is_real.sum())
    depths = sorted((cell["depth"], cell["count"]) for cell in training.count_by("depth"))
    notes = [
        f"Training rows: {real:,} real and {total - real:,} generated, a share of {1 - real / total:.1%}; "
        f"{', '.join(f'{count / total:.1%} at depth {depth}' for depth, count in depths)}."
    ]
    if not training.equals("weight", training.slice(0, 1)["weight"][0]).all():
        weights = to_numpy(training["weight"])
        generated = weights[~is_real].sum() / weights.sum()
        notes.append(
            f"By weight, the share is {generated:.1%}, and the rows count as {effective_size(weights):,.0f}."
        )
    contents = training.compute(lambda batch: hash_keys(batch["sha256"].drop_null()), "sha256")
    contents.sort()
    if copies := int((contents[1:] == contents[:-1]).sum()):
        notes.append(f"Training rows with exactly the content of another: {copies:,}.")
    return notes
