"""Coreset selection: keep the share of a set that is most worth training on."""

import shlex
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from synth.curate.overlay import overlay
from synth.curate.selection.columns import SELECTION_RANK, difficulty_of
from synth.curate.selection.pool import Pool, PoolStage
from synth.data.columns import Array
from synth.data.rows import Rows
from synth.data.storage import Location
from synth.engine.options import COMMAS, Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, unknown
from synth.measure.slices import slices

if TYPE_CHECKING:
    from synth.curate.selection.ranking import Ranking

Method = Literal["herding", "k-center", "prototypes", "el2n", "grand", "forgetting", "random"]
FLOOR = 10


class Select(PoolStage, Selector):
    """Keep the share of the training rows that is most worth training on."""

    name = "select"
    libraries = ("scikit-learn",)
    in_every_process = True

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset. Its held-out rows are all kept."""
    method: Method = "herding"
    """herding: rows that match their class's distribution. k-center: rows far from each other. prototypes:
    rows far from their class's centre. el2n, grand, forgetting: rows that a linear classifier finds hard.
    random: a random sample."""
    keep: float = Field(0.5, gt=0, le=1)
    """The share of the training rows to keep."""
    floor: NonNegativeInt | None = None
    """The minimum number of rows to keep in each class and slice. By default 10, if --keep allows."""
    by: Annotated[list[str], COMMAS] = []
    """Columns, such as group, whose values each form a slice that keeps at least --floor rows."""
    screen: bool = True
    """Rank rows with a suspect label last. Otherwise the methods that prefer hard rows would pick them
    first."""

    def select(self) -> Selection:
        from synth.curate.selection.coverage import coverage

        rows = self.source.rows
        positions = np.flatnonzero(rows.equals("split", "train"))
        if not len(positions):
            raise SynthError(f"{self.source.name} has no training rows to select from.")
        training, count = rows.subset(positions), max(round(len(positions) * self.keep), 1)
        by_column = self._slices(training)
        pool = self.pool(
            self.source, training, current().device(self.device), embedded=self.method != "random"
        )
        ranking = self.ranking(pool)
        if self.floor and ranking.floor_rows > count:
            raise SynthError(
                f"A floor of {self.floor:,} takes {ranking.floor_rows:,} rows, and --keep {self.keep:g} "
                f"leaves {count:,}. Keep more, or lower the floor."
            )
        ranks = np.argsort(ranking.order)
        columns = {SELECTION_RANK: ranks + 1, **difficulty_of(self.source, ranking.difficulty)}
        rows = overlay(rows, positions, columns)
        for reason, which in (("suspect label", ranking.suspects & self.screen), ("not selected", True)):
            dropped = np.zeros(len(rows), bool)
            dropped[positions] = (ranks >= count) & which
            rows = rows.reject(dropped, reason)
        notes = [f"Selected {count:,} of {len(pool):,} training rows by '{self.method}'."]
        return Selection(rows, notes, models=pool.models, report=coverage(pool, ranking, count, by_column))

    def ranking(self, pool: Pool) -> "Ranking":
        """It does not depend on `keep`, so a larger share only ever adds rows to a smaller one."""
        from synth.curate.selection.ranking import ranked

        members = [rows for by_value in self._slices(pool.rows).values() for rows in by_value.values()]
        return ranked(pool, self.method, members, FLOOR if self.floor is None else self.floor, self.screen)

    def _slices(self, rows: Rows) -> dict[str, dict[str, Array]]:
        for column in {*self.by} - {*rows.column_names}:
            raise unknown("column", column, rows.column_names)
        return {column: slices(rows.load([column]), column) for column in ("label", *self.by)}

    def advice(self, out: Location) -> list[str]:
        return [f"synth cost {shlex.quote(str(out))} --test TEST"]
