"""Which rows descend from which, and which must therefore stay on one side of a split."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import SPLITS, Array, among, codes, concatenate, equals, to_numpy, with_columns
from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH, digest
from synth.data.lineage import ANCESTOR_HASHES, mixed_in, mixed_in_pools

IDENTITY = ("id", "group", "sha256")
KINSHIP = (*IDENTITY, "parents", "origin", ANCESTOR_HASHES)
HASH = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}")


class LineageGraph:
    """The rows, and every row in the lineage of the datasets that they came from.

    An id is a node. It has a record for each table that holds it, since a selector may change its group.
    """

    def __init__(self, rows: pa.Table, datasets: Sequence[Dataset] = ()) -> None:
        self._size = len(rows)
        members = {member.fingerprint: member for dataset in datasets for member in dataset.lineage}.values()
        makers = [member for member in members if member.record.kind != "selector"]
        regrouped = [member.all_rows for member in members if member.record.stage == "dedup"]
        tables = [rows, *(maker.table for maker in makers), *regrouped]
        self._records = concatenate(map(kinship, tables)).combine_chunks()
        self._mixed_in = [edges for m in makers for edges in (mixed_in(m, m.table), mixed_in_pools(m))]

    def related_to(self, held_out: pa.Table) -> Array:
        """Which rows share an id, a group or content with a held-out row, or descend from one that does."""
        records = self._records
        held_out = concatenate([kinship(held_out), records.filter(among(records["id"], held_out["id"]))])
        matches = np.logical_or.reduce([among(records[name], held_out[name]) for name in IDENTITY])
        if ANCESTOR_HASHES in held_out.column_names:
            owners, hashes = _hashes(records)
            matches[owners[among(hashes, _hashes(held_out)[1])]] = True
        nodes, children, parents, count = self._graph
        related = np.bincount(nodes[matches], minlength=count) > 0
        while not related[reached := children[related[parents]]].all():
            related[reached] = True
        return np.asarray(related[nodes[: self._size]])

    def components(self) -> Array:
        """Number the sets of rows that share, or once shared, a group or content."""
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        records = self._records.filter(among(self._records["id"], self._records["id"][: self._size]))
        nodes = codes(records["id"])[0]
        owners, values = _hashes(records) if ANCESTOR_HASHES in records.column_names else _names(records)
        values = values.dictionary_encode()
        size = len(records) + len(values.dictionary)
        ends = nodes[owners], len(records) + to_numpy(values.indices)
        links = sparse.coo_array((np.ones(len(owners), bool), ends), shape=(size, size))
        found = connected_components(links, directed=False)[1][nodes[: self._size]]
        return np.unique(found, return_inverse=True)[1]

    def ancestor_hashes(self) -> pa.Array:
        """For each row, hashes of the groups and contents of the real rows behind it, itself included."""
        from scipy import sparse

        nodes, children, parents, count = self._graph
        real = np.flatnonzero(equals(self._records["origin"], "real"))
        own, own_hashes = _own_hashes(self._records.take(real), ("group", "sha256"))
        listed, listed_hashes = _listed_hashes(self._records)
        hashes = pa.concat_arrays([own_hashes, listed_hashes])
        known = pc.unique(hashes).sort()
        ends = nodes[np.r_[real[own], listed]], to_numpy(pc.index_in(hashes, known))
        held = sparse.csr_array((np.ones(len(hashes), bool), ends), shape=(count, len(known)))
        steps = sparse.csr_array((np.ones(len(children), bool), (children, parents)), shape=(count, count))
        while (further := held + steps @ held).nnz > held.nnz:
            held = further
        held = held[nodes[: self._size]].sorted_indices()
        return pc.binary_join(pa.LargeListArray.from_arrays(held.indptr, known.take(held.indices)), " ")

    @cached_property
    def _graph(self) -> tuple[Array, Array, Array, int]:
        """Each record's node, the nodes at the two ends of each edge, and the number of nodes."""
        ids, listed = self._records["id"], self._records["parents"]
        edges = [(ids.take(pc.list_parent_indices(listed)), pc.list_flatten(listed))]
        edges += [(table["child"], table["ancestor"]) for table in self._mixed_in]
        columns = [ids, *(child for child, _ in edges), *(parent for _, parent in edges)]
        names = pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())
        numbered = names.combine_chunks().dictionary_encode()
        nodes, ends = np.split(to_numpy(numbered.indices), [len(ids)])
        children, parents = np.split(ends, 2)
        return nodes, children, parents, len(numbered.dictionary)


def kinship(rows: pa.Table) -> pa.Table:
    """The columns that say who a row is. `Ann` and `ann` are taken for one group."""
    rows = rows.select([name for name in KINSHIP if name in rows.column_names])
    return with_columns(rows, {"group": pc.utf8_lower(rows["group"])})


def related_to(rows: pa.Table, held_out: pa.Table, datasets: Sequence[Dataset] = ()) -> Array:
    """As `LineageGraph.related_to`, for one question."""
    return LineageGraph(rows, datasets).related_to(held_out) if len(held_out) else np.zeros(len(rows), bool)


def leaking(rows: pa.Table, datasets: Sequence[Dataset] = ()) -> Array:
    """Which rows are related to a row of a stricter split."""
    kin, found = kinship(rows), np.zeros(len(rows), bool)
    inside = [equals(rows["split"], split) for split in SPLITS]
    for rank in range(len(SPLITS) - 1):
        stricter = np.logical_or.reduce(inside[rank + 1 :])
        if inside[rank].any() and stricter.any():
            found[inside[rank]] = related_to(kin, kin.filter(stricter), datasets)[inside[rank]]
    return found


def _pairs(columns: Sequence[pa.ChunkedArray]) -> tuple[Array, pa.Array]:
    """The values of these columns that are not null, after the number of each one's row."""
    owners = np.concatenate([np.flatnonzero(to_numpy(column.is_valid())) for column in columns])
    return owners, pa.concat_arrays([column.drop_null().combine_chunks() for column in columns])


def _names(records: pa.Table) -> tuple[Array, pa.Array]:
    return _pairs([records["group"], records["sha256"]])


def _own_hashes(records: pa.Table, names: Sequence[str]) -> tuple[Array, pa.Array]:
    """A file that is its own group has one hash for both. A group's name is hashed, as it may be private."""
    numbers, groups = codes(records["group"])
    hashed = [group if group is None or HASH.fullmatch(group) else digest(group) for group in groups]
    columns = {
        "id": records["id"],
        "group": pa.chunked_array([pa.array(hashed, pa.string()).take(numbers)]),
        "sha256": pc.utf8_slice_codeunits(records["sha256"], 0, ID_LENGTH),
    }
    return _pairs([columns[name] for name in names])


def _listed_hashes(records: pa.Table) -> tuple[Array, pa.Array]:
    if ANCESTOR_HASHES not in records.column_names:
        return np.zeros(0, int), pa.array([], pa.string())
    listed = pc.ascii_split_whitespace(records[ANCESTOR_HASHES].cast(pa.string()).combine_chunks())
    return to_numpy(pc.list_parent_indices(listed)), pc.list_flatten(listed)


def _hashes(records: pa.Table) -> tuple[Array, pa.Array]:
    """The rows' own, and those that they brought from an export."""
    owners, hashes = zip(_own_hashes(records, IDENTITY), _listed_hashes(records), strict=True)
    return np.concatenate(owners), pa.concat_arrays(hashes)
