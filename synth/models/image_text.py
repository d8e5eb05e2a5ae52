"""How well images and texts go together, by a model such as CLIP or SigLIP."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.errors import SynthError
from synth.models.embedder import Embedder
from synth.models.pretrained import Pretrained
from synth.models.vectors import embedded, unit

ROWS_AT_ONCE = 50_000


class ImageText:
    """A dataset's rows go through the embedding cache, so another threshold or description costs little."""

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        model = pretrained.model
        if not {"text_config", "vision_config"} <= {*pretrained.config()}:
            raise SynthError(f"{model.name} is not an image-text model, as CLIP and SigLIP are.")
        name = model.name if Path(model.name).is_dir() else f"{model.name}@{model.revision}"
        self.images, self.texts = (Embedder(kind, name, device) for kind in ("image", "text"))

    def of_texts(self, texts: Sequence[str]) -> Array:
        """Vectors of length one."""
        return unit(embedded(self.texts.encoder, texts))

    def scores(self, images: Sequence[Array], texts: Sequence[str]) -> Array:
        """The cosine between each decoded image and its text."""
        distinct, which = np.unique(texts, return_inverse=True)
        seen = unit(embedded(self.images.encoder, images))
        return np.asarray(np.vecdot(seen, self.of_texts(distinct.tolist())[which]))

    def agreement(
        self, dataset: Dataset, rows: pa.Table, batch_size: int | None = None, workers: int | None = None
    ) -> Array:
        """The cosine between each row's image and its caption."""
        found = []
        for start in range(0, len(rows), ROWS_AT_ONCE):
            piece, sides = rows.slice(start, ROWS_AT_ONCE), (self.images, self.texts)
            found.append(np.vecdot(*(unit(s.embed(dataset, piece, batch_size, workers)) for s in sides)))
        return np.concatenate(found)
