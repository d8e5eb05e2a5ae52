"""Questions about where rows come from."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, among, equals, to_numpy
from synth.data.dataset import Dataset
from synth.errors import SynthError, some

MIN_PREFIX = 4
ANCESTOR_HASHES = "ancestor_hashes"
"""The column in which a row's descent passes through an export."""
EDGES = pa.schema({"child": pa.string(), "ancestor": pa.string()})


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


def mixed_in(maker: Dataset, rows: pa.Table) -> pa.Table:
    """The noises, rooms and the like that went into these rows of a maker, as `child` and `ancestor`.

    They are the drawn values that name a row of another input than the parents', or a whole such input.
    """
    edges = [EDGES.empty_table()]
    if inputs := _further_inputs(maker):
        names = [pa.array([each.fingerprint for each in inputs])]
        names += [each.table["id"].combine_chunks() for each in inputs]
        for column in maker.record.drawn:
            for owners, values in _texts(rows[column].combine_chunks(), np.arange(len(rows))):
                found = among(values, pa.concat_arrays(names))
                edges.append(pa.table([rows["id"].take(owners[found]), values.filter(found)], schema=EDGES))
    return pa.concat_tables(edges)


def mixed_in_pools(maker: Dataset) -> pa.Table:
    """Edges from each such input's fingerprint to its training rows."""
    edges = [EDGES.empty_table()]
    for each in _further_inputs(maker):
        ids = each.table["id"].filter(equals(each.table["split"], "train"))
        edges.append(pa.table([pa.repeat(each.fingerprint, len(ids)), ids], schema=EDGES))
    return pa.concat_tables(edges)


def _further_inputs(maker: Dataset) -> list[Dataset]:
    """Those with a user's files behind them. Simulated noises and rooms have nothing to give away."""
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
