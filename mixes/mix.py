"""Combining real and generated rows at a chosen share."""

import shlex
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from synth.data.columns import Array, codes, concatenate, equals, reject, to_numpy, with_columns
from synth.data.labels import with_one_spelling
from synth.data.lineage_graph import leaking
from synth.engine.options import ONE_OR_MANY, Input
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some
from synth.measure.held_out import as_generated, as_held_out, refuse_leaks
from synth.measure.weights import effective_size

from .shares import Pool, generated_for, queue

Inputs = Annotated[list[Input], ONE_OR_MANY]


class Mix(Selector):
    """Combine real and generated rows at a chosen share. A row's own origin says which it is."""

    name = "mix"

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

    def advice(self, out: Path) -> list[str]:
        return [f"synth validate {shlex.quote(str(out))}"]

    def select(self) -> Selection:
        generated = [as_generated(dataset) for dataset in self.synthetic]
        tables = [
            *(d.table for d in self.real),
            *(rows for rows, _ in generated),
            *map(as_held_out, self.test),
        ]
        tables, notes = with_one_spelling(tables)
        rows, notes = _stack(tables), notes + [note for _, remarks in generated for note in remarks]
        numbers = [*range(len(self.synthetic), len(tables) - len(self.test)), *range(len(self.synthetic))]
        sources = np.repeat(
            [*numbers, *[0] * len(self.test)], [len(table) for table in tables]
        )  # synthetic first
        if self.drop_leaks:
            rows = reject(rows, leaking(rows, self.inputs()), "leak: kin to a held-out row")
        else:
            refuse_leaks(rows, self.inputs(), "Split before you generate, or add --drop-leaks.")
        rows = reject(rows, _repeats(rows), "an earlier input has the same row")
        rows = self._shallow(rows, notes)
        if self.fraction is not None or self.floor:
            rows = self._thinned(rows, sources, notes)
        if not _training(rows).any():
            raise SynthError("The mix would have no training rows.")
        return Selection(rows, notes, _summary(rows))

    def _shallow(self, rows: pa.Table, notes: list[str]) -> pa.Table:
        deep = to_numpy(rows["depth"]) > self.max_depth
        if deep.any():
            why = "Models that learn from models' output lose the rare cases; --max-depth lets such rows in."
            if deep[~equals(rows["origin"], "real")].all():
                raise SynthError(f"Every generated row has a depth over {self.max_depth}. {why}")
            notes.append(f"Refused {deep.sum():,} rows with a depth over {self.max_depth}. {why}")
        return reject(rows, deep, f"depth over {self.max_depth}")

    def _thinned(self, rows: pa.Table, sources: Array, notes: list[str]) -> pa.Table:
        """Reject the rows that the fraction and the floor leave no room for."""
        pool = Pool.of(rows, _training(rows), self.by_class, self.seed)
        if self.fraction not in (None, 1) and not len(pool.real):
            raise SynthError("A fraction under 1 needs real training rows, and the inputs have none.")
        kept = pool.choose(self._order(pool, sources), self.fraction or 0, self.floor or 0)
        spare = _marks(pool.generated, len(rows)) & ~_marks(kept, len(rows))
        rows = reject(rows, spare, "not needed for the share")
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

    def _mended(self, rows: pa.Table, pool: Pool, kept: Array, fraction: float, notes: list[str]) -> pa.Table:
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
            return with_columns(rows, {"weight": weights})
        spare = pool.real_beyond(np.where(mended, generated_for(got, 1 - fraction), np.inf))
        notes.append(f"Dropped {len(spare):,} real rows to meet the share.")
        return reject(rows, _marks(spare, len(rows)), "real, but dropped to meet the share")

    def _order(self, pool: Pool, sources: Array) -> Array:
        """The order in which generated rows are taken: even across classes, and across inputs."""
        count, luck = len(self.synthetic) + len(self.real), pool.luck[pool.generated]
        strata = pool.classes[pool.generated].astype(np.int64) * count + sources[pool.generated]
        if not self.ratio:
            return queue(strata, luck)
        sizes = np.bincount(strata, minlength=len(pool.labels) * count).reshape(-1, count)
        ratio = np.r_[self.ratio, [min(self.ratio)] * len(self.real)]
        return queue(strata, luck, (sizes * ratio / np.maximum(sizes.sum(0), 1)).ravel())

    def _fall_short(self, line: str, notes: list[str]) -> None:
        if self.when_short == "fail":
            raise SynthError(line)
        notes.append(line)


def _stack(tables: list[pa.Table]) -> pa.Table:
    """A column that is text in one input becomes text in all."""
    texts = {field.name for table in tables for field in table.schema if field.type == pa.string()}
    try:
        rows = concatenate(
            table.cast(pa.schema(f.with_type(pa.string()) if f.name in texts else f for f in table.schema))
            for table in tables
        )
    except pa.ArrowException as error:
        raise SynthError(
            f"The inputs disagree on a column's type; rename it in one of them. {error}"
        ) from error
    if len(kinds := pc.unique(rows["media"]).fill_null("text").to_pylist()) > 1:
        raise SynthError(f"A mix holds one kind of media, but the inputs have {some(sorted(kinds))}.")
    return with_columns(rows, {"rejected": pa.nulls(len(rows), pa.string())})


def _training(rows: pa.Table) -> Array:
    return np.asarray(equals(rows["split"], "train") & to_numpy(rows["rejected"].is_null()))


def _marks(positions: Array, size: int) -> Array:
    return np.bincount(positions, minlength=size) > 0


def _repeats(rows: pa.Table) -> Array:
    """Rows whose id came earlier in the same split."""
    ids = rows["id"].combine_chunks().dictionary_encode()
    if len(ids.dictionary) == len(rows):
        return np.zeros(len(rows), bool)
    keys = to_numpy(ids.indices).astype(np.int64) * 3 + codes(rows["split"])[0]
    return ~_marks(np.unique(keys, return_index=True)[1], len(rows))


def _summary(rows: pa.Table) -> list[str]:
    training = rows.select(["origin", "depth", "sha256", "weight"]).filter(_training(rows))
    total, real = len(training), int(equals(training["origin"], "real").sum())
    depths = enumerate(np.bincount(to_numpy(training["depth"])))
    notes = [
        f"Training rows: {real:,} real and {total - real:,} generated, a share of {1 - real / total:.1%}; "
        f"{', '.join(f'{count / total:.1%} at depth {depth}' for depth, count in depths if count)}."
    ]
    if np.ptp(weights := to_numpy(training["weight"])):
        generated = weights[~equals(training["origin"], "real")].sum() / weights.sum()
        notes.append(
            f"By weight, the share is {generated:.1%}, and the rows count as {effective_size(weights):,.0f}."
        )
    contents = training["sha256"].drop_null()
    if copies := len(contents) - len(pc.unique(contents)):
        notes.append(f"Training rows with exactly the content of another: {copies:,}.")
    return notes
