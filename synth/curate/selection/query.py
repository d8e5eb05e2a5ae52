"""Active learning: pick the next rows to label."""

import shlex
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from synth import progress
from synth.curate.overlay import overlay
from synth.curate.selection.columns import QUERY_MODEL, QUERY_POOL, QUERY_RANK
from synth.curate.selection.pool import PoolStage
from synth.curate.selection.probing import description, partly_labelled
from synth.curate.selection.sheet import SHEET, sheet_folder, write_sheet
from synth.data.dataset import Dataset
from synth.data.storage import Location
from synth.engine.options import Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.engine.stage import Run
from synth.errors import SynthError

Strategy = Literal["hybrid", "uncertainty", "committee", "change", "diversity", "random"]


class Query(PoolStage, Selector):
    """Active learning: choose the unlabelled rows that are most worth labelling next."""

    name = "query"
    libraries = ("scikit-learn",)
    in_every_process = True

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """A dataset with unlabelled rows, and any labelled ones. Pseudo-labelled rows count as unlabelled."""
    count: PositiveInt = 100
    """The number of rows to choose for labelling."""
    method: Strategy = "hybrid"
    """uncertainty: the smallest margin between the top two classes. committee: the most disagreement among
    several linear probes. change: the largest expected gradient. diversity: typical rows from regions that
    have no labels yet. hybrid: the batch that most reduces the model's variance on uncertain rows. random: a
    random sample."""
    similarity: float = Field(0.9, gt=0, le=1)
    """Rows whose centred embeddings have at least this cosine similarity are near-duplicates, and only one of
    them is chosen."""

    def select(self) -> Selection:
        from synth.curate.selection.strategies import query_batch

        positions, training = partly_labelled(self.source, "to ask about")
        pool = self.pool(self.source, training, current().device(self.device))
        # Labelling a row does not label its views, and a view is not worth a person's time.
        candidates = np.flatnonzero((pool.classes < 0) & ~training.equals("origin", "augmented"))
        if not len(candidates):
            raise SynthError(f"Only augmented rows of {self.source.name} lack a label. Query their parents.")
        batch = current().on_main(
            lambda: query_batch(pool, candidates, self.count, self.method, self.similarity)
        )
        count, model = len(batch.rows), description(pool, batch.model)
        rows = overlay(self.source.rows, positions[batch.rows], {QUERY_RANK: np.arange(1, count + 1)})
        origin = {QUERY_MODEL: pa.repeat(model, count), QUERY_POOL: pa.repeat(self.source.fingerprint, count)}
        rows = overlay(rows, positions[batch.rows], origin, keep_others=True)
        summary = [
            f"Chose {count:,} of {len(candidates):,} unlabelled rows (pool {self.source.fingerprint}) by "
            f"'{batch.strategy}', with {model}."
        ]
        if batch.strategy != self.method:
            summary.append(
                f"'{self.method}' needs labelled rows of at least two classes, so '{batch.strategy}' was "
                "used."
            )
        if count < min(self.count, len(candidates)):
            summary.append(
                "The rest are near-duplicates of these (see --similarity) or copies of labelled rows."
            )
        return Selection(rows, summary=summary, models=pool.models)

    def run(self, run: Run) -> Dataset:
        dataset = super().run(run)
        asked = dataset.rows.subset(~dataset.rows.is_null(QUERY_RANK)).load().sort_by(QUERY_RANK)
        run.processes.on_main(lambda: write_sheet(dataset, asked))
        if run.step and run.processes.is_main:
            progress.say(f"The sheet to fill in is {sheet_folder(dataset) / SHEET}.")
        return dataset

    def advice(self, out: Location) -> list[str]:
        sheet, folder = (
            shlex.quote(str(path)) for path in (out / sheet_folder(Dataset(out)).name / SHEET, out)
        )
        return [
            f"Label the rows in the Review view of `synth ui`, or fill in {sheet} and run:",
            f"synth review {folder} --decisions {sheet} --out NEW",
        ]
