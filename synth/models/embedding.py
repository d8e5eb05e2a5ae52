"""The options of a stage that works on embeddings: a model, a column, or precomputed arrays."""

import hashlib
import os
import weakref
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo

from synth.data.columns import MEASURED, Array, to_numpy
from synth.data.dataset import Dataset
from synth.data.parts import PLACE
from synth.data.record import Model
from synth.data.rows import Rows
from synth.engine.options import scope_of
from synth.engine.processes import Processes
from synth.engine.stage import Stage
from synth.errors import SynthError, some, unknown
from synth.models.pins import ModelName

COLUMN = "column:"
SMALL_SIDE = 64
PROBE_SIDE, QUICK_SIDE = 168, 112
"""Sizes at which DINOv2 sees small images. A probe is far worse at 112, and little better at 224."""
Part = tuple[Dataset, pa.Table]
"""A dataset and some of its rows."""
_hashes: dict[int, str] = {}


def checked(values: Any, name: str) -> Array:
    vectors = np.asarray(values)
    if vectors.ndim != 2 or vectors.dtype.kind not in "fiu" or not vectors.size:
        raise SynthError(
            f"{name} must hold one row of numbers per sample, not {vectors.dtype} {vectors.shape}."
        )
    if not np.abs([vectors.min(), vectors.max()], dtype=float).max() < 1e6:
        raise SynthError(f"{name} holds NaN, infinite or huge values.")
    return np.ascontiguousarray(vectors, np.float32).view()


def read_vectors(given: Any, info: ValidationInfo) -> Array:
    if not isinstance(given, str | os.PathLike):
        return checked(given, "The array")
    path = scope_of(info).locate(given)
    try:
        with path.open("rb") as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise SynthError(f"{path} is not a readable .npy file of numbers.") from error
    return checked(values, str(path))


def pin_vectors(vectors: Array) -> dict[str, str]:
    """The array's hash, for a stage's stored options. It is asked for several times, and computed once."""
    if id(vectors) not in _hashes:
        _hashes[id(vectors)] = hashlib.sha256(vectors.data).hexdigest()
        weakref.finalize(vectors, _hashes.pop, id(vectors))
    return {"embeddings": _hashes[id(vectors)]}


Vectors = Annotated[Any, PlainValidator(read_vectors), PlainSerializer(pin_vectors)]
"""An array `[rows, width]`, or a .npy file of one."""


def kind_of(tables: Sequence[pa.Table]) -> str:
    kinds = sorted({kind or "text" for rows in tables for kind in pc.unique(rows["media"]).to_pylist()})
    if len(kinds) != 1:
        raise SynthError(f"The rows must be of one kind, but they are {some(kinds)}.")
    return str(kinds[0])


def are_small(images: pa.Table) -> bool:
    return bool(max(pc.max(images[side]).as_py() for side in ("width", "height")) <= SMALL_SIDE)


def usual_side(
    tables: Sequence[pa.Table], embedder: str | None, small_side: int | None = PROBE_SIDE
) -> int | None:
    """The size to scale small images to for the default embedder. None keeps the model's own input size."""
    small = not embedder and kind_of(tables) == "image" and all(map(are_small, tables))
    return small_side if small else None


class Embedding(Stage):
    small_side: ClassVar[int | None] = PROBE_SIDE

    embedder: ModelName | None = None
    """A transformers model (a hub name, NAME@REVISION or a folder), or column:NAME for a column of
    precomputed embeddings. By default DINOv2-small for images, Whisper-tiny for audio and MiniLM for text,
    which run in int8 on a CPU. A model that you name runs in floating point."""
    embeddings: list[Vectors] = []
    """Precomputed embeddings: one .npy file for each input dataset, in the order of the options above, with
    one vector per row."""
    image_size: int | None = Field(None, ge=16, le=2048)
    """The image size for the model, in pixels. By default 32 for the small CNN and 224 for DINOv2. Most
    commands use less than 224 if no image is over 64 pixels."""

    @property
    def has_vectors(self) -> bool:
        return bool(self.embeddings or self.vector_columns)

    @property
    def vector_columns(self) -> list[str]:
        """The column of ready vectors that `--embedder column:NAME` names, if it does."""
        name = self.embedder or ""
        return [name.removeprefix(COLUMN)] if name.startswith(COLUMN) else []

    def rows_to_embed(self, rows: Rows, *others: str) -> pa.Table:
        """Load the columns that `embed` reads, and those of `others` that the rows have."""
        for name in {*self.vector_columns} - {*rows.column_names}:
            raise unknown("column", name, rows.column_names)
        content = self.vector_columns if self.has_vectors else ["text", *PLACE, *MEASURED]
        return rows.load([*dict.fromkeys(["id", "media", *content, *others])])

    def embed(
        self, parts: Sequence[Part], device: str, processes: Processes | None = None
    ) -> tuple[list[Array], dict[str, Any]]:
        """Each part's embeddings, and a description of the model that made them.

        Args:
            parts: Datasets, each with the rows of it to embed.
            device: Where the model runs.
            processes: Give it if all of them call this together. Each then embeds a share.
        """
        if self.has_vectors:
            vectors = [self._given(*part) if self.embeddings else self._column(part[1]) for part in parts]
            return of_one_width(vectors), {"name": "ready embeddings"}
        from synth.models.embedder import Embedder

        tables = [rows for _, rows in parts]
        side = self.image_size or usual_side(tables, self.embedder, self.small_side)
        embedder = Embedder(kind_of(tables), self.embedder, device, side)
        vectors = [embedder.embed(*part, self.batch_size, self.workers, processes) for part in parts]
        about = embedder.model.model_dump() | ({"image_size": side} if embedder.side else {})
        return vectors, about | ({"precision": "int8"} if embedder.in_int8 else {})

    def _given(self, dataset: Dataset, rows: pa.Table) -> Array:
        values = (each for _, value in self for each in (value if isinstance(value, list) else [value]))
        datasets = [value for value in values if isinstance(value, Dataset)]
        if dataset not in datasets:
            raise SynthError(
                "--embeddings has no array for rows from the lineage. Add them with `synth mix`."
            )
        sizes = [len(vectors) for vectors in self.embeddings]
        if sizes != [len(each) for each in datasets]:
            raise SynthError(
                f"--embeddings needs one array for each dataset, of {some(map(len, datasets))} rows; "
                f"got {some(sizes)}."
            )
        vectors: Array = self.embeddings[datasets.index(dataset)]
        return vectors[dataset.rows.find(rows["id"])]

    def _column(self, rows: pa.Table) -> Array:
        [name] = self.vector_columns
        column = rows[name]
        if (
            not pa.types.is_list(column.type)
            or column.null_count
            or len(pc.unique(pc.list_value_length(column))) > 1
        ):
            raise SynthError(f"The column '{name}' must hold a list of numbers, equally long in every row.")
        return checked(to_numpy(column), f"The column '{name}'")


def models_in(description: dict[str, Any]) -> list[Model]:
    """The model that `Embedding.embed` described, unless the embeddings were given."""
    return [Model.model_validate(description)] if "revision" in description else []


def of_one_width(vectors: list[Array]) -> list[Array]:
    if len(widths := sorted({each.shape[1] for each in vectors})) > 1:
        raise SynthError(f"The embeddings must come from one model, but their widths are {some(widths)}.")
    return vectors
