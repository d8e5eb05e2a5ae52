"""Where rows come from: the datasets that made them, and the graph of their ancestors."""

import json
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, among, to_numpy
from synth.data.dataset import Dataset
from synth.data.keys import KeySet, hash_keys
from synth.data.rows import Rows
from synth.errors import SynthError, some

MIN_PREFIX = 4
ANCESTOR_HASHES = "ancestor_hashes"
"""The column in which a row's descent passes through an export."""


class Link(IntEnum):
    """How an ancestor went into a row."""

    PARENT = 0
    MIXED_IN = 1
    """As a noise, a room or the like."""
    POOLED = 2
    """As a training row of an input that the row drew on as a whole. The input's fingerprint lies between."""


class KeyIndex:
    """The positions of 64-bit keys, which may repeat, at twelve bytes each."""

    def __init__(self, keys: Array) -> None:
        self._positions = np.argsort(keys).astype(np.int32)
        self._keys = keys[self._positions]

    def matches(self, keys: Array) -> tuple[Array, Array]:
        """Every match, as its position among these keys and its position in the index."""
        order = np.argsort(keys)  # a search for sorted keys is several times faster
        starts, stops = (np.searchsorted(self._keys, keys[order], side) for side in ("left", "right"))
        counts = stops - starts
        places = np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)
        return np.repeat(order, counts), self._positions[places]


class LineageGraph:
    """Who descends from whom. Rows are named by the keys of their ids, as `id_keys` gives them.

    Args:
        datasets: The graph is that of their whole lineage.
        rows: Without datasets, it is that of these rows' `parents`.
        with_rejected: Whether it includes the rows that their own makers rejected.
    """

    def __init__(
        self, datasets: Sequence[Dataset], rows: Rows | None = None, with_rejected: bool = False
    ) -> None:
        found = {maker.fingerprint: maker for dataset in datasets for maker in makers(dataset)}
        self._tables: list[tuple[Rows, Dataset | None]] = [
            (maker.stored_rows if with_rejected else maker.rows, maker) for maker in found.values()
        ]
        if not found and rows is not None:
            self._tables = [(rows, None)]

    def descendants(self, keys: KeySet) -> KeySet:
        """These rows, and all that descend from one. The links are streamed, and not kept."""
        found = [keys]

        def are_found(asked: Array) -> Array:
            return np.asarray(np.logical_or.reduce([each.contains(asked) for each in found]))

        def new_children(rows: Rows, maker: Dataset | None) -> Iterator[Array]:
            for children, ancestors, link in _links(rows, maker):
                reached = children[are_found(ancestors)]
                if link != Link.POOLED:
                    yield reached[~are_found(reached)]
                elif len(reached):
                    found.append(KeySet([reached]))

        for rows, maker in self._tables:
            while len(children := KeySet(new_children(rows, maker))):
                found.append(children)
                if maker and maker.record.kind == "generator":
                    break  # its rows' parents all lie in earlier datasets
        return KeySet(each.keys for each in found)

    def ancestors(self, keys: Array, through: Link = Link.POOLED) -> tuple[Array, Array]:
        """Each of these rows paired with itself and with each ancestor, once.

        Args:
            keys: A batch of rows. The first call indexes all the links, at 21 bytes each.
            through: The last kind of link to follow.

        Returns:
            For each pair, the row's position in `keys` and the ancestor's key.
        """
        index, ancestors, links = self._indexed
        owners, seen = np.arange(len(keys)), np.zeros(0, np.uint64)
        found: list[tuple[Array, Array]] = []
        while len(keys) or not found:
            found.append((owners, keys))
            seen = np.r_[seen, keys + owners.astype(np.uint64)]  # keys are hashes, so the sum names the pair
            asked, edges = index.matches(keys)
            followed = links[edges] <= through
            owners, keys = owners[asked[followed]], ancestors[edges[followed]]
            pairs, firsts = np.unique(keys + owners.astype(np.uint64), return_index=True)
            fresh = firsts[~KeySet([seen]).contains(pairs)] if len(pairs) else firsts
            owners, keys = owners[fresh], keys[fresh]
        return np.concatenate([pair[0] for pair in found]), np.concatenate([pair[1] for pair in found])

    @property
    def has_links(self) -> bool:
        return len(self._indexed[1]) > 0

    @cached_property
    def _indexed(self) -> tuple[KeyIndex, Array, Array]:
        children, ancestors, links = zip(*(p for table in self._tables for p in _links(*table)), strict=True)
        kinds = np.repeat(np.array(links, np.int8), [*map(len, children)])
        return KeyIndex(np.concatenate(children)), np.concatenate(ancestors), kinds


def id_keys(rows: Rows) -> Array:
    return rows.compute(lambda batch: hash_keys(batch["id"]), "id")


def have_parent_in(rows: pa.Table, keys: KeySet) -> Array:
    parents = rows["parents"].combine_chunks()
    children = to_numpy(pc.list_parent_indices(parents))[keys.contains(hash_keys(pc.list_flatten(parents)))]
    return np.asarray(np.bincount(children, minlength=len(rows)) > 0)


def _links(rows: Rows, maker: Dataset | None) -> Iterator[tuple[Array, Array, Link]]:
    """Batches of links into these rows, as keys of children and of their ancestors. Pools come first."""
    inputs = further_inputs(maker) if maker else []
    for pool in inputs:
        members = id_keys(pool.training_rows)
        for name in hash_keys(_names_of(pool)):
            yield name.repeat(len(members)), members, Link.POOLED
    for batch in rows.batches(["id", "parents", *(maker.record.drawn if maker and inputs else ())]):
        keys, parents = hash_keys(batch["id"]), batch["parents"].combine_chunks()
        yield (
            keys[to_numpy(pc.list_parent_indices(parents))],
            hash_keys(pc.list_flatten(parents)),
            Link.PARENT,
        )
        if maker and inputs:
            hosts, sounds = mixed_in(maker, batch)
            yield keys[hosts], hash_keys(sounds), Link.MIXED_IN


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
        raise SynthError(f"'{sample_id}' is the start of several ids: {some(found)}.")
    return found.popitem()[1]


def mixed_in(maker: Dataset, rows: pa.Table, simulated: bool = False) -> tuple[Array, pa.Array]:
    """The noises, rooms and the like that went into these rows of a maker, each after its row's number.

    They are the drawn values that name a row of another input than the parents', or a whole such input.
    """
    owners, names, inputs = [np.zeros(0, int)], [pa.array([], pa.string())], further_inputs(maker, simulated)
    for column in maker.record.drawn if inputs else ():
        for own, values in _texts(rows[column].combine_chunks(), np.arange(len(rows))):
            found = [(each.rows.find(values) >= 0) | among(values, _names_of(each)) for each in inputs]
            owners.append(own[np.logical_or.reduce(found)])
            names.append(values.filter(np.logical_or.reduce(found)))
    return np.concatenate(owners), pa.concat_arrays(names)


def _names_of(dataset: Dataset) -> pa.Array:
    return pa.array([dataset.fingerprint, *dataset.record.former_fingerprints])


def further_inputs(maker: Dataset, simulated: bool = False) -> list[Dataset]:
    """A generator's inputs beside its parents, if a user's files are behind them.

    Simulated noises and rooms have nothing to give away, so they count only with `simulated`.
    """
    if maker.record.kind != "generator":
        return []
    options = json.dumps({name: value for name, value in maker.record.options.items() if name != "from"})
    inputs = [maker.ancestor(fingerprint) for fingerprint in maker.record.inputs if fingerprint in options]
    return [each for each in inputs if simulated or any(m.record.kind == "ingest" for m in each.lineage)]


def _texts(values: pa.Array, owners: Array) -> Iterator[tuple[Array, pa.Array]]:
    """Every text within a column's structs and lists, after the number of its row."""
    if pa.types.is_struct(values.type):
        for field in values.flatten():
            yield from _texts(field, owners)
    elif pa.types.is_list(values.type):
        yield from _texts(pc.list_flatten(values), owners[to_numpy(pc.list_parent_indices(values))])
    elif pa.types.is_string(values.type):
        yield owners, values
