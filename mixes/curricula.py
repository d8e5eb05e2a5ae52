"""Samplers for `synth.loader` that let rows in by difficulty, a tier at a time."""

from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from synth.data.columns import Array, rank_within, to_numpy
from synth.data.rows import Rows
from synth.engine.draws import Draws, random_keys
from synth.engine.options import Options
from synth.errors import SynthError
from synth.loading.losses import LOSS


class Curriculum(Options):
    """Each class is cut into tiers of its own, so every epoch has every class, in its usual share."""

    takes_lazy_rows: ClassVar[bool] = True

    epochs: int = Field(ge=2)
    """The last of so many epochs is the first with every row."""
    start: float = Field(0.3, gt=0, le=1)
    """The share of the rows that the first epoch has. It grows in equal steps."""
    tiers: PositiveInt = 10
    """The share is rounded up to whole tiers."""

    def tiers_at(self, epoch: int) -> int:
        share = np.interp(epoch, (0, self.epochs - 1), (self.start, 1))
        return max(int(np.ceil(share * self.tiers - 1e-9)), 1)

    def admitted(self, rows: Rows | pa.Table, lateness: Array, epoch: int) -> Array:
        """Positions in the order of the disk, which keeps reads sequential. A row with no value is last."""
        classes, ties = Rows.of(rows).codes("label")[0], random_keys(rows, "curriculum")
        ranks = rank_within(classes, np.lexsort((ties, lateness)))
        return np.flatnonzero(ranks * self.tiers // np.bincount(classes)[classes] < self.tiers_at(epoch))


class EasyFirst(Curriculum):
    """From the easiest rows to all of them."""

    direction: ClassVar[int] = 1

    by: str = "difficulty"
    """A column of numbers, higher for harder rows."""

    def epoch(self, rows: Rows | pa.Table, epoch: int, draws: Draws) -> Array:
        kind = rows.schema.field(self.by).type if self.by in rows.column_names else pa.null()
        if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
            raise SynthError(
                f"The curriculum needs a column of numbers named '{self.by}'. `synth label-errors` adds "
                "'difficulty'; name a column of your own with by=."
            )
        return self.admitted(rows, self.direction * to_numpy(rows[self.by]).astype(float), epoch)


class HardFirst(EasyFirst):
    """From the hardest rows to all of them."""

    direction = -1


class SelfPaced(Curriculum):
    """Every row once, to learn its loss. Then from the rows of least loss to all of them."""

    needs_losses: ClassVar[bool] = True

    def epoch(self, rows: Rows | pa.Table, epoch: int, draws: Draws) -> Array:
        return self.admitted(rows, to_numpy(rows[LOSS]), epoch - 1) if epoch else np.arange(len(rows))
