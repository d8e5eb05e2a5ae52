"""Keeping a selector's held-out rows held out, when its inputs were split along another history.

`synth update` grows the split within a dataset, and running `synth split` again grows the one in its own
folder. The two may hold out different new rows.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from synth.data.changes import own_options
from synth.data.columns import SPLITS, to_numpy
from synth.data.dataset import Dataset, lineage_of
from synth.data.leakage import leaking, related_to
from synth.data.rows import Rows


def still_held_out(rows: Rows, earlier: Dataset | None, inputs: Sequence[Dataset]) -> tuple[Rows, list[str]]:
    """The rows, and any note on them. A split with other options was asked for, and is left as it is."""
    if earlier is None or not _splits(inputs) or _splits(inputs) != _splits(earlier.inputs):
        return rows, []
    held = earlier.rows.subset(~earlier.rows.equals("split", "train"))
    is_training = rows.equals("split", "train") & rows.equals("origin", "real")
    if not (rows.subset(is_training).find(held["id"]) >= 0).any():
        return rows, []
    splits, moved = to_numpy(rows["split"]).copy(), np.zeros(len(rows), bool)
    for split in SPLITS[1:]:
        back = is_training & related_to(rows, held.subset(held.equals("split", split)), [*inputs, earlier])
        splits[back], moved = split, moved | back
    rows = rows.with_columns({"split": pa.array(splits, pa.string())})
    note = f"{moved.sum():,} training rows of an input stay held out, since the last version held them out."
    return rows.reject(leaking(rows, inputs), "descends from a held-out group"), [note]


def _splits(datasets: Sequence[Dataset]) -> set[str]:
    return {
        str(own_options(member.record)) for member in lineage_of(datasets) if member.record.stage == "split"
    }
