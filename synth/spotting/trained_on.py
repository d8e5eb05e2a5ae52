"""The list, kept beside a model, of the audio that it learned from."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, among
from synth.data.dataset import Dataset
from synth.data.keys import KeySet
from synth.data.lineage import ANCESTOR_HASHES, LineageGraph, Link, further_inputs, id_keys, makers
from synth.data.rows import Rows

FILE = "trained-on.txt"
DIGITS = 16


def listed(dataset: Dataset, rows: pa.Table) -> bytes:
    """The hashes of these rows, of all their ancestors and of the sounds that were mixed in, one a line."""
    sources = makers(dataset)
    noises = (id_keys(each.training_rows) for maker in sources for each in further_inputs(maker))
    used = KeySet([id_keys(Rows.of(rows)), *noises])
    ancestors = KeySet([LineageGraph([dataset]).ancestors(used.keys, Link.PARENT)[1]])
    hashes: set[str] = set()
    for maker in sources:
        found = maker.rows.subset(ancestors.contains(id_keys(maker.rows)))
        for batch in found.batches(["sha256", ANCESTOR_HASHES]):
            for column in batch.columns:
                hashes.update(each[:DIGITS] for each in " ".join(column.drop_null().to_pylist()).split())
    return "".join(f"{line}\n" for line in sorted(hashes)).encode()


def heard_before(model: Path, rows: pa.Table) -> Array:
    if not (file := model.with_name(FILE)).is_file():
        return np.zeros(len(rows), bool)
    known = pa.array(file.read_text("ascii", "replace").split(), pa.string())
    return among(pc.utf8_slice_codeunits(rows["sha256"], 0, DIGITS), known)
