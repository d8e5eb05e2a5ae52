"""What stages that judge rows by their embeddings have in common."""

from typing import Any

import pyarrow as pa

from synth.curate.selection.pool import Pool
from synth.data.dataset import Dataset
from synth.engine.processes import current
from synth.models.embedding import Embedding


class Judging(Embedding):
    def pool(
        self, dataset: Dataset, rows: pa.Table, device: str, alone: bool = False, embedded: bool = True
    ) -> Pool:
        """Unless `alone`, every process must call this, and embeds its share of the rows."""
        settings: dict[str, Any] = {"seed": self.seed, "device": device, "workers": self.workers}
        if not embedded:
            return Pool.of(rows, alone=alone, **settings)
        [vectors], embedder = self.embed([(dataset, rows)], device, None if alone else current())
        return Pool.of(rows, vectors, embedder=embedder, alone=alone, **settings)
