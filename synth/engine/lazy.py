"""Rendering the rows of a lazy dataset, which stores no media, when they are read."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH
from synth.engine.rendering import Batch
from synth.engine.replay import generator_of
from synth.errors import SynthError

ROWS_AT_ONCE = 256


def render_lazy(dataset: Dataset, hashes: pa.ChunkedArray) -> list[bytes]:
    """The media of the lazy rows that have these hashes, in the dataset or behind it."""
    media, keys = [b""] * len(hashes), pc.utf8_slice_codeunits(hashes, 0, ID_LENGTH)
    pending = np.arange(len(hashes))
    for maker in (member for member in reversed(dataset.lineage) if member.record.is_lazy):
        positions = maker.hash_index.find(keys.take(pending)) if len(pending) else pending
        distinct, which = np.unique(positions[positions >= 0], return_inverse=True)
        made = _rendered(maker, maker.stored_rows.take(distinct)) if len(distinct) else []
        for place, number in zip(pending[positions >= 0].tolist(), which.tolist(), strict=True):
            media[place] = made[number]
        pending = pending[positions < 0]
    if len(pending):
        raise SynthError(f"These rows store no media, and no generator in {dataset.name} can render them.")
    return media


def _rendered(maker: Dataset, rows: pa.Table) -> list[bytes]:
    generator, media = generator_of(maker), []
    for start in range(0, len(rows), ROWS_AT_ONCE):
        batch = Batch(rows.slice(start, ROWS_AT_ONCE), generator.parent_dataset(), "cpu")
        for row, result in zip(batch.rows.to_pylist(), generator.render(batch), strict=True):
            if not result.media or any(row[name] != value for name, value in result.media.measured.items()):
                raise SynthError(
                    f"Sample {row['id']} no longer renders as it did. "
                    f"Install the library versions that {maker.path / 'dataset.json'} lists."
                )
            media.append(result.media.data)
    return media
