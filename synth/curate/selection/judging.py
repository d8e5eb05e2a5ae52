"""What stages that judge rows by their embeddings have in common."""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.curate.selection.pool import Pool
from synth.data.dataset import Dataset
from synth.engine.processes import Processes, current
from synth.models.embedding import Embedding, are_small, kind_of

SIDE = 168
"""For small images. A probe on DINOv2 does far worse at 112 pixels, and little better at 224."""


class Judging(Embedding):
    small_side = SIDE

    image_size: int | None = Field(None, ge=16, le=2048)
    """The side at which the embedder sees images. By default its own, or 168 for DINOv2 if no image is over
    64 pixels."""

    def pool(
        self, dataset: Dataset, rows: pa.Table, device: str, alone: bool = False, embedded: bool = True
    ) -> Pool:
        """Unless `alone`, every process must call this, and embeds its share of the rows."""
        from synth.models.embedder import DEFAULTS

        settings: dict[str, Any] = {
            "seed": self.seed,
            "device": device,
            "workers": self.workers,
            "alone": alone,
        }
        if not embedded:
            return Pool.of(rows, **settings)
        processes, sized = current(), self
        if not (self.image_size or self.embedder or self.embeddings) and kind_of([rows]) == "image":
            # A share of the images may be small though the whole is not.
            sized = self if are_small(rows) else self.model_copy(update={"embedder": DEFAULTS["image"]})
        if alone or self.has_vectors or len(rows) < processes.count:
            processes = Processes()
        share = rows.take(np.arange(processes.rank, len(rows), processes.count))
        shares = processes.on_each(lambda: sized.embed([(dataset, share)], device))
        vectors = np.empty((len(rows), shares[0][0][0].shape[1]), np.float32)
        for rank, (parts, _) in enumerate(shares):
            vectors[rank :: processes.count] = parts.pop()
        return Pool.of(rows, vectors, embedder=shares[0][1], **settings)
