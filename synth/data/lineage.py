"""Questions about where rows come from."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, equals, to_numpy
from synth.data.dataset import Dataset
from synth.errors import SynthError, some

MIN_PREFIX = 4
ANCESTOR_HASHES = "ancestor_hashes"
"""The column in which a row's descent passes through an export."""


def makers(dataset: Dataset) -> list[Dataset]:
    """The datasets in the lineage that made rows, as opposed to selecting them."""
    return [member for member in dataset.lineage if member.record.kind != "selector"]


def find(dataset: Dataset, sample_id: str) -> tuple[Dataset, pa.Table]:
    """The dataset that made a sample, and the row as it was made. The start of an id will do."""
    start = sample_id.strip().lower()
    found: dict[str, tuple[Dataset, pa.Table]] = {}
    for maker in makers(dataset) if len(start) >= MIN_PREFIX else ():
        stored = maker.stored_rows
        hits = stored.compute(lambda batch: to_numpy(pc.starts_with(batch["id"], start)), "id")
        rows = stored.take(np.flatnonzero(hits))
        found |= {full: (maker, rows.slice(i, 1)) for i, full in enumerate(rows["id"].to_pylist())}
    if not found:
        raise SynthError(f"{dataset.name} has no sample '{sample_id}'. `synth info` shows a few ids.")
    if len(found) > 1:
        raise SynthError(f"'{sample_id}' starts several ids: {some(found)}.")
    return found.popitem()[1]


def mixed_in(maker: Dataset, rows: pa.Table) -> tuple[Array, pa.Array]:
    """The noises, rooms and the like that went into these rows of a maker, each after its row's number.

    They are the drawn values that name a row of another input than the parents', or a whole such input.
    """
    owners, names, inputs = [np.zeros(0, int)], [pa.array([], pa.string())], further_inputs(maker)
    for column in maker.record.drawn if inputs else ():
        for own, values in _texts(rows[column].combine_chunks(), np.arange(len(rows))):
            found = [(each.rows.find(values) >= 0) | equals(values, each.fingerprint) for each in inputs]
            owners.append(own[np.logical_or.reduce(found)])
            names.append(values.filter(np.logical_or.reduce(found)))
    return np.concatenate(owners), pa.concat_arrays(names)


def further_inputs(maker: Dataset) -> list[Dataset]:
    """A generator's inputs beside its parents, if a user's files are behind them.

    Simulated noises and rooms have nothing to give away.
    """
    if maker.record.kind != "generator":
        return []
    options = json.dumps({name: value for name, value in maker.record.options.items() if name != "from"})
    inputs = [maker.ancestor(fingerprint) for fingerprint in maker.record.inputs if fingerprint in options]
    return [each for each in inputs if any(member.record.kind == "ingest" for member in each.lineage)]


def _texts(values: pa.Array, owners: Array) -> Iterator[tuple[Array, pa.Array]]:
    """Every text within a column's structs and lists, after the number of its row."""
    if pa.types.is_struct(values.type):
        for field in values.flatten():
            yield from _texts(field, owners)
    elif pa.types.is_list(values.type):
        yield from _texts(pc.list_flatten(values), owners[to_numpy(pc.list_parent_indices(values))])
    elif pa.types.is_string(values.type):
        yield owners, values
