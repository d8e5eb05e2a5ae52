"""Questions about where rows come from."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, among, concatenate, to_numpy
from synth.data.dataset import Dataset
from synth.errors import SynthError, some

MIN_PREFIX = 4
KINSHIP = ["id", "parents", "group", "sha256"]


def makers(dataset: Dataset) -> list[Dataset]:
    """The datasets in the lineage that made rows, as opposed to selecting them."""
    return [member for member in dataset.lineage if member.record.kind != "selector"]


def find(dataset: Dataset, sample_id: str) -> tuple[Dataset, pa.Table]:
    """The dataset that made a sample, and the row as it was made. The start of an id will do."""
    start = sample_id.strip().lower()
    found: dict[str, tuple[Dataset, pa.Table]] = {}
    for maker in makers(dataset) if len(start) >= MIN_PREFIX else ():
        rows = maker.all_rows.filter(pc.starts_with(maker.all_rows["id"], start))
        found |= {full: (maker, rows.slice(i, 1)) for i, full in enumerate(rows["id"].to_pylist())}
    if not found:
        raise SynthError(f"{dataset.name} has no sample '{sample_id}'. `synth info` shows a few ids.")
    if len(found) > 1:
        raise SynthError(f"'{sample_id}' starts several ids: {some(found)}.")
    return found.popitem()[1]


def related_to(rows: pa.Table, held_out: pa.Table, datasets: Sequence[Dataset] = ()) -> Array:
    """Which rows share an id, a group or content with a held-out row, or descend from one that does.

    `datasets` are those that the rows came from: descent is followed through their lineage.
    """
    if not len(held_out):
        return np.zeros(len(rows), bool)
    ancestors = {maker.fingerprint: maker for dataset in datasets for maker in makers(dataset)}
    family = concatenate([rows.select(KINSHIP), *(a.table.select(KINSHIP) for a in ancestors.values())])
    family = family.combine_chunks()
    related = np.logical_or.reduce([among(family[n], held_out[n]) for n in ("id", "group", "sha256")])
    parents, children = (
        pc.list_flatten(family["parents"]),
        to_numpy(pc.list_parent_indices(family["parents"])),
    )
    while True:
        reached = children[among(parents, family["id"].filter(related))]
        if related[reached].all():
            return np.asarray(related[: len(rows)])
        related[reached] = True
