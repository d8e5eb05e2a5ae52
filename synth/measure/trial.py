"""The options and checks of the measures that train models: validate, sweep and cost."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import PositiveInt

from synth import progress
from synth.data.columns import CORE, MEASURED, STORAGE, equals, to_numpy
from synth.data.dataset import Dataset
from synth.data.labels import with_one_spelling
from synth.data.objects import SOFT_COLUMNS
from synth.data.rows import Rows, Tabular
from synth.engine.measure import Measure
from synth.errors import SynthError, some
from synth.measure.held_out import refuse_leaks
from synth.models.embedding import Embedding, are_small, kind_of

if TYPE_CHECKING:
    from synth.measure.experiment import Experiment
    from synth.training.features import Features

NEEDED = (*CORE.names, *STORAGE.names, *MEASURED, *SOFT_COLUMNS, "file")


class Trial(Embedding, Measure):
    model: Literal["auto", "scratch", "probe"] = "auto"
    """scratch: a TC-ResNet8 for audio or a small CNN for images. probe: a linear layer on embeddings.
    auto: scratch for audio and for images of up to 64 pixels, unless an embedder is named."""
    steps: PositiveInt | None = None
    """Training steps of 64 rows, the same for every model. By default 12 passes over the largest set of
    rows, but from 200 to 4,000."""
    seeds: PositiveInt = 3
    """Models to train on each set of rows."""

    def experiment(self, sources: Sequence[tuple[Dataset, Rows]], device: str) -> "Experiment":
        """Check the rows, which come from several datasets, and compute their features."""
        parts = [(dataset, rows) for dataset, rows in sources if len(rows)]
        rows = self._checked([rows.select(NEEDED) for _, rows in parts])
        from synth.measure.experiment import Experiment

        return Experiment(
            rows, self._features(rows, parts, device), self.seed, self.seeds, device, self.workers
        )

    def _features(self, rows: Rows, parts: Sequence[tuple[Dataset, Rows]], device: str) -> "Features":
        from synth.training.features import audio_features, embedding_features, image_features

        kind, training = kind_of([rows]), rows.equals("split", "train")
        embedded = self.embedder or self.embeddings
        if self.model == "scratch" and (kind == "text" or embedded):
            raise SynthError("--model scratch learns from audio or images themselves, with no embedder.")
        suits_scratch = kind == "audio" or (kind == "image" and are_small(rows))
        if self.model == "probe" or (self.model == "auto" and (embedded or not suits_scratch)):
            vectors, embedder = self.embed([(d, self.rows_to_embed(own)) for d, own in parts], device)
            return embedding_features(np.concatenate(vectors), training, embedder)
        if kind == "image":
            return image_features(parts, self.image_size, self.batch_size, self.workers)
        return audio_features(parts, to_numpy(rows["duration"])[training], self.batch_size, self.workers)

    def _checked(self, tables: list[Rows]) -> Rows:
        """The tables end to end, if a classifier can be trained and fairly tested on them."""
        tables, remarks = with_one_spelling(tables)
        for line in remarks:
            progress.remark(line)
        rows = Rows.stack(tables)
        if unlabelled := rows.is_null("label").sum():
            raise SynthError(
                f"{unlabelled:,} rows have no label. Put files in one folder a class, "
                "or give the list a label column."
            )
        training = rows.equals("split", "train")
        trained, tested = ({*rows.subset(side).unique("label")} for side in (training, ~training))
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
        return rows


def training_rows(rows: Tabular) -> Tabular:
    """The training split, less the rows of zero weight, which are never drawn."""
    used = Rows.of(rows).compute(
        lambda batch: equals(batch["split"], "train") & (to_numpy(batch["weight"]) > 0), "split", "weight"
    )
    return rows.subset(used) if isinstance(rows, Rows) else rows.filter(used)
