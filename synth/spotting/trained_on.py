"""The list, kept beside a model, of the audio that it learned from."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, among, concatenate, equals
from synth.data.dataset import Dataset
from synth.data.lineage import ANCESTOR_HASHES, makers

FILE = "trained-on.txt"
DIGITS = 16


def listed(dataset: Dataset, rows: pa.Table) -> bytes:
    """The hashes of these rows, of all their ancestors and of the sounds that were mixed in, one a line."""
    family = concatenate(
        maker.rows.load(["id", "parents", "sha256", ANCESTOR_HASHES]) for maker in makers(dataset)
    )
    hashes: set[str] = set()
    while len(rows):
        hashes.update(_short(rows).drop_null().to_pylist())
        if ANCESTOR_HASHES in rows.column_names:
            exported = " ".join(rows[ANCESTOR_HASHES].drop_null().to_pylist())
            hashes.update(each[:DIGITS] for each in exported.split())
        rows = family.filter(among(family["id"], pc.list_flatten(rows["parents"])))
    for maker in makers(dataset):
        if maker.record.stage == "audio":
            for sounds in {*maker.record.inputs} - {maker.record.options["from"]["dataset"]}:
                mixed_in = maker.ancestor(sounds).table
                hashes.update(
                    _short(mixed_in.filter(equals(mixed_in["split"], "train"))).drop_null().to_pylist()
                )
    return "".join(f"{line}\n" for line in sorted(hashes)).encode()


def heard_before(model: Path, rows: pa.Table) -> Array:
    if not (file := model.with_name(FILE)).is_file():
        return np.zeros(len(rows), bool)
    return among(_short(rows), pa.array(file.read_text("ascii", "replace").split(), pa.string()))


def _short(rows: pa.Table) -> pa.ChunkedArray:
    return pc.utf8_slice_codeunits(rows["sha256"], 0, DIGITS)
