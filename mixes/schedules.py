"""Samplers for `synth.loader` that set the share of generated rows anew each epoch."""

import warnings
from abc import abstractmethod
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from synth.data.columns import Array
from synth.data.rows import Rows
from synth.engine.draws import Draws
from synth.engine.options import Options, Share
from synth.errors import SynthError

from .shares import generated_for, queue


class Schedule(Options):
    """An epoch has every real row, unless the share is 1, and a fresh choice of generated ones."""

    takes_lazy_rows: ClassVar[bool] = True

    size: PositiveInt | None = None
    """Rows in every epoch, so that all have as many steps. The real rows are then chosen afresh too."""
    repeat: bool = False
    """Use rows more than once in an epoch where there are too few. Otherwise that gives a warning."""

    @abstractmethod
    def fraction_at(self, epoch: int) -> float:
        """The share of generated rows. Epochs count from 0."""

    def epoch(self, rows: Rows | pa.Table, epoch: int, draws: Draws) -> Array:
        rows = Rows.of(rows)
        fraction, is_real = self.fraction_at(epoch), rows.equals("origin", "real")
        classes, random_keys = rows.codes("label")[0], draws.uniform("schedule")
        real, generated = np.flatnonzero(is_real), np.flatnonzero(~is_real)
        if self.size:
            counts = self.size - round(self.size * fraction), round(self.size * fraction)
        elif fraction == 1:
            counts = 0, len(generated)
        else:
            counts = len(real), int(generated_for(np.array([len(real)]), fraction)[0])
        chosen = []
        for pool, count, share, kind in zip(
            (real, generated), counts, (1 - fraction, fraction), ("real", "generated"), strict=True
        ):
            if share and not len(pool):
                raise SynthError(f"Epoch {epoch} should be {share:.0%} {kind} rows, but there are none.")
            if count > len(pool) and not self.repeat:
                warnings.warn(
                    f"The schedule has too few {kind} rows ({len(pool):,}) for its share, so each is used "
                    "once. Add more, or set repeat=True.",
                    stacklevel=2,
                )
                count = len(pool)
            chosen.append(np.resize(pool[queue(classes[pool], random_keys[pool])], count))
        return np.sort(np.concatenate(chosen))


class Constant(Schedule):
    """One share throughout."""

    fraction: Share = 0.5

    def fraction_at(self, epoch: int) -> float:
        return self.fraction


class Annealed(Schedule):
    """A share that moves in equal steps from `start` to `end`, and then stays."""

    start: Share = 0.8
    end: Share = 0.0
    epochs: int = Field(ge=2)
    """The last of so many epochs is the first at `end`."""

    def fraction_at(self, epoch: int) -> float:
        return float(np.interp(epoch, (0, self.epochs - 1), (self.start, self.end)))


class SyntheticFirst(Schedule):
    """Generated rows alone, and then real ones."""

    epochs: PositiveInt
    """Epochs of generated rows alone."""
    then: Share = 0.0
    """The share of generated rows afterwards."""

    def fraction_at(self, epoch: int) -> float:
        return 1.0 if epoch < self.epochs else self.then
