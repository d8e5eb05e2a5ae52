"""What measures that train a model have in common."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveInt

from synth import progress
from synth.data.columns import CORE, MEASURED, STORAGE, concatenate, equals, to_numpy
from synth.data.labels import with_one_spelling
from synth.data.objects import SOFT_COLUMNS
from synth.engine.measure import Measure
from synth.errors import SynthError, some
from synth.measure.held_out import refuse_leaks
from synth.models.embedding import Embedding, Part

if TYPE_CHECKING:
    from synth.measure.experiment import Experiment

NEEDED = {*CORE.names, *STORAGE.names, *MEASURED, *SOFT_COLUMNS, "file"}


class Trial(Embedding, Measure):
    model: Literal["auto", "scratch", "probe"] = "auto"
    """scratch: a DS-CNN for audio or a small CNN for images. probe: a linear layer on embeddings.
    auto: scratch for audio and for images of up to 64 pixels, unless an embedder is named."""
    steps: PositiveInt | None = None
    """Training steps of 64 rows, the same for every model. By default 12 passes over the largest set of
    rows, but from 200 to 4,000."""
    seeds: PositiveInt = 3
    """Models to train on each set of rows."""

    def experiment(self, parts: Sequence[Part], device: str) -> "Experiment":
        """Check the rows, which come from several datasets, and compute their features."""
        parts = [(dataset, rows) for dataset, rows in parts if len(rows)]
        needed = [rows.select([c for c in rows.column_names if c in NEEDED]) for _, rows in parts]
        tables, remarks = with_one_spelling(needed)
        for line in remarks:
            progress.remark(line)
        rows = concatenate(tables)
        if rows["label"].null_count:
            raise SynthError(
                f"{rows['label'].null_count:,} rows have no label. Put files in one folder a class, "
                "or give the list a label column."
            )
        training = equals(rows["split"], "train")
        trained, tested = (set(pc.unique(rows["label"].filter(m)).to_pylist()) for m in (training, ~training))
        if len(trained) < 2:
            raise SynthError(
                f"A classifier needs training rows of two classes or more; these have {some(trained)}."
            )
        if not trained & tested:
            raise SynthError(
                f"The training rows ({some(sorted(trained))}) and the held-out rows ({some(sorted(tested))}) "
                "have no class in common."
            )
        refuse_leaks(rows, self.inputs(), "Test on other rows, or run `synth mix --drop-leaks` first.")
        from synth.measure.experiment import Experiment

        return Experiment(self, rows, parts, device)


def training_rows(rows: pa.Table) -> pa.Table:
    """A row of no weight is never drawn."""
    return rows.filter(equals(rows["split"], "train") & (to_numpy(rows["weight"]) > 0))
