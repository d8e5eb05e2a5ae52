"""The options and columns that `dedup` and `regurgitation` share."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.curate.overlay import overlay
from synth.data.columns import Array
from synth.data.media import require_files
from synth.data.record import Model
from synth.data.rows import Rows
from synth.engine.processes import current
from synth.engine.selector import Selector
from synth.errors import SynthError
from synth.models.embedding import QUICK_SIDE, Embedding, Part, kind_of

MEASURES = {"image": "likeness of pixels", "audio": "likeness of waves", "text": "Jaccard index of words"}
THRESHOLDS = {"image": 0.8, "audio": 0.9, "text": 0.85}
DEFAULT_COSINES = {"image": 0.95, "text": 0.95, "audio": 0.995}
"""Whisper's embeddings of any two clips are close."""
READY_COSINE = 0.95


class CopyFinder(Embedding, Selector):
    in_every_process = True
    small_side = QUICK_SIDE

    image_size: int | None = Field(None, ge=16, le=2048)
    """The image size for the embedding model, in pixels. By default, DINOv2 uses 112 when it only finds
    candidates, which are then compared pixel by pixel."""

    def is_semantic(self, method: str, kind: str) -> bool:
        """Whether the cosine decides. Only for images can an embedder serve to propose copies."""
        named = self.has_vectors or bool(self.embedder and kind != "image")
        return method == "embedding" or (method == "auto" and named)

    def check_comparable(self, kind: str, tables: Sequence[Rows], method: str) -> None:
        if method == "exact" or (method == "embedding" and self.has_vectors):
            return
        require_files(kind, "compare")
        if kind == "text" and (missing := sum(int(rows.is_null("text").sum()) for rows in tables)):
            raise SynthError(f"{missing:,} rows have no text to compare.")

    def models(self, kind: str, embeds: bool) -> list[Model]:
        from synth.models.embedder import Embedder

        return [Embedder(kind, self.embedder).model] if embeds and not self.has_vectors else []

    def default_cosine(self, kind: str) -> float:
        return READY_COSINE if self.has_vectors else DEFAULT_COSINES[kind]

    def vectors(self, parts: Sequence[Part], proposing: bool) -> Array:
        """The parts' embeddings, end to end. Each process computes a share."""
        processes, parts = current(), [part for part in parts if len(part[1])]
        quick = proposing and not self.embedder and not self.image_size
        stage = self.model_copy(update={"image_size": QUICK_SIDE}) if quick else self
        if not self.embedder and not self.has_vectors and kind_of([rows for _, rows in parts]) == "audio":
            from synth.models.embedder import DEFAULTS

            # Named, it runs in floating point. Clips' cosines are too close to 1 for int8's rounding.
            stage = self.model_copy(update={"embedder": DEFAULTS["audio"]})
        vectors = stage.embed(parts, processes.device(self.device), processes)[0]
        return np.concatenate(vectors) if vectors[1:] else vectors[0]


def with_matches(rows: Rows, positions: Array, reasons: pa.Array, ids: pa.Array, similarity: Array) -> Rows:
    """Reject the rows at these positions, and give each its match's id and their similarity.

    The other rows keep any values that they had in those columns. A column of another type is renamed.
    """
    for name, fits in (("duplicate_of", pa.types.is_string), ("similarity", pa.types.is_floating)):
        if name in rows.column_names and not fits(rows.schema.field(name).type):
            names = [f"source_{name}" if other == name else other for other in rows.column_names]
            rows = rows.map(partial(_renamed, name), name).select(names)
    columns = {"rejected": reasons, "duplicate_of": ids, "similarity": pa.array(similarity, pa.float64())}
    return overlay(rows, positions, columns, keep_others=True)


def _renamed(name: str, batch: pa.Table) -> pa.Table:
    return batch.rename_columns([f"source_{name}"])
