"""Which recordings a model may be run over, and running it over them side by side."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import AfterValidator

from synth import progress
from synth.data.columns import Array, codes
from synth.data.dataset import Dataset
from synth.data.digest import file_sha256
from synth.data.parts import PLACE
from synth.data.words import holds
from synth.engine.options import LocalPath
from synth.errors import SynthError, some
from synth.parallel import thread_map
from synth.spotting.detector import KeywordDetector, model_file
from synth.spotting.recordings import Row, blocks

Found = TypeVar("Found")
ModelFile = Annotated[LocalPath, AfterValidator(model_file)]


def revision_of(model: Path) -> str:
    return file_sha256(model)


def audio_rows(dataset: Dataset) -> pa.Table:
    if not (audio := dataset.rows.equals("media", "audio")).any():
        raise SynthError(f"{dataset.name} holds no audio.")
    return dataset.rows.subset(audio).load()


def unread(dataset: Dataset) -> list[str]:
    """A remark on the files that ingest refused, since their hours would be missed without a word."""
    if dataset.record.kind != "ingest" or not dataset.record.rejected:
        return []
    listed = some(f"{row['file']} ({row['rejected']})" for row in dataset.rejected.to_pylist())
    return [f"Not read from {dataset.name}: {listed}."]


def saying(rows: pa.Table, keywords: Sequence[str]) -> Array:
    """Which rows have a keyword in their label or their text."""
    found = np.zeros(len(rows), bool)
    for column in ("label", "text"):
        which, texts = codes(rows[column])
        says = [any(holds(text or "", word) for word in keywords) for text in texts]
        found |= np.array(says, bool)[which]
    return found


def scan(
    detector: KeywordDetector,
    dataset: Dataset,
    rows: pa.Table,
    summarise: Callable[[Iterator[Array]], Found],
    workers: int | None,
    title: str,
) -> Iterator[Found]:
    """Summarise each recording's keyword scores, which come in pieces `[steps, keywords]`."""

    def hear(row: Row) -> Found:
        return summarise(scores[:, detector.columns] for scores in detector.scores(blocks(dataset, row)))

    with progress.bar(title, len(rows)) as advance:
        for found in thread_map(hear, rows.select(PLACE).to_pylist(), workers):
            advance(1)
            yield found


def highest(scores: Iterator[Array]) -> Array:
    """Each keyword's highest score in a recording."""
    return np.asarray(np.max([piece.max(0) for piece in scores], 0))
