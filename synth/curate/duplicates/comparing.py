"""What the stages that look for copies share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from synth.data.columns import Array, with_columns
from synth.data.media import require_files
from synth.data.record import Model
from synth.engine.processes import current
from synth.engine.selector import Selector
from synth.errors import SynthError
from synth.models.embedding import COLUMN, QUICK_SIDE, Embedding, Part

MEASURES = {"image": "likeness of pixels", "audio": "likeness of waves", "text": "Jaccard index of words"}
THRESHOLDS = {"image": 0.8, "audio": 0.9, "text": 0.85}
DEFAULT_COSINES = {"image": 0.95, "text": 0.95, "audio": 0.995}
"""Whisper's embeddings of any two clips are close."""
READY_COSINE = 0.95


class Comparing(Embedding, Selector):
    in_every_process = True
    small_side = QUICK_SIDE

    image_size: int | None = Field(None, ge=16, le=2048)
    """The side at which the model sees images. DINOv2 sees 112 pixels where it only proposes copies."""

    @property
    def vector_columns(self) -> list[str]:
        name = self.embedder or ""
        return [name.removeprefix(COLUMN)] if name.startswith(COLUMN) else []

    def is_semantic(self, method: str, kind: str) -> bool:
        """Whether the cosine decides. Only for images can an embedder serve to propose copies."""
        named = self.has_vectors or bool(self.embedder and kind != "image")
        return method == "embedding" or (method == "auto" and named)

    def check_comparable(self, kind: str, tables: Sequence[pa.Table], method: str) -> None:
        if method == "exact" or (method == "embedding" and self.has_vectors):
            return
        require_files(kind, "compare")
        if kind == "text" and (missing := sum(rows["text"].null_count for rows in tables)):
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
        return np.concatenate(stage.embed(parts, processes.device(self.device), processes)[0])


def with_matches(rows: pa.Table, reasons: pa.Array, matches: pa.Array, similarity: Array) -> pa.Table:
    """Reject the rows that have a reason. The others keep any values that they had in the same columns."""
    columns = {"rejected": reasons}
    for name, values in (("duplicate_of", matches), ("similarity", pa.array(similarity, pa.float64()))):
        old: Any = None
        if name in rows.column_names:
            old = rows[name]
            if old.type != values.type and not (name == "similarity" and pa.types.is_floating(old.type)):
                rows, old = rows.rename_columns({name: f"source_{name}"}), None
        columns[name] = pc.if_else(reasons.is_valid(), values, old)
    return with_columns(rows, columns)
