"""Which rows are related, and must therefore stay on one side of a split.

Ids, groups and contents are compared as 64-bit keys, and tables are read a batch at a time.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import SPLITS, Array, equals, to_numpy
from synth.data.dataset import Dataset, lineage_of
from synth.data.decoded_copies import with_decoded_copies
from synth.data.digest import ID_LENGTH, digest_text
from synth.data.keys import KeySet, Texts, hash_keys, is_hex_id
from synth.data.lineage import ANCESTOR_HASHES, KeyIndex, LineageGraph, id_keys
from synth.data.rows import Rows

IDENTITY = ("id", "group", "sha256", ANCESTOR_HASHES)
"""The columns that say who a row is."""
SHARED = IDENTITY[1:]
"""Those in which two rows can agree."""


def descendants(rows: Rows | pa.Table, ancestors: KeySet, datasets: Sequence[Dataset] = ()) -> Array:
    """Which rows have one of these keys as id, group or content, or descend from a row that has.

    Args:
        rows: The rows to ask about.
        ancestors: Keys of ids, groups and contents.
        datasets: Those that the rows came from. Descent is followed through their lineage, and without any,
            among the rows themselves.
    """
    rows = Rows.of(rows)
    matches = (
        _matching(batch, ancestors) for table in _tables(rows, datasets) for batch in table.batches(IDENTITY)
    )
    found = LineageGraph(datasets, rows).descendants(KeySet(matches))
    return rows.compute(lambda batch: found.contains(hash_keys(batch["id"])), "id")


def related_to(rows: Rows | pa.Table, held_out: Rows | pa.Table, datasets: Sequence[Dataset] = ()) -> Array:
    """Which rows share an id, a group or content with a held-out row, or descend from one that does."""
    held_out = Rows.of(held_out)
    if not len(held_out):
        return np.zeros(len(rows), bool)
    ids = KeySet(hash_keys(batch["id"]) for batch in held_out.batches(["id"]))

    def keys() -> Iterator[Array]:
        """A selector may have changed a row's group, so the lineage's records of it count too."""
        yield from (KeySet([_keys(batch)[1]]).keys for batch in held_out.batches(IDENTITY))
        for table in _tables(held_out, datasets)[1:]:
            for batch in table.batches(["id", "group", ANCESTOR_HASHES]):
                yield _keys(batch.filter(ids.contains(hash_keys(batch["id"]))).drop_columns("id"))[1]

    return descendants(rows, with_decoded_copies(KeySet(keys()), datasets), datasets)


def leaking(rows: Rows | pa.Table, datasets: Sequence[Dataset] = ()) -> Array:
    """Which rows are related to a row of a stricter split."""
    rows, found = Rows.of(rows), np.zeros(len(rows), bool)
    inside = [rows.equals("split", split) for split in SPLITS]
    for rank in range(len(SPLITS) - 1):
        stricter = np.logical_or.reduce(inside[rank + 1 :])
        if inside[rank].any() and stricter.any():
            found |= inside[rank] & related_to(rows, rows.subset(stricter), datasets)
    return found


def components(*tables: Rows | pa.Table) -> Array:
    """Number the sets of rows that share a group or content. Several tables are versions of the same rows."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    owners, keys = map(
        np.concatenate, zip(*(p for t in tables for p in _shared_keys(Rows.of(t))), strict=True)
    )
    owners = owners[np.argsort(keys)]
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    ends, size = (owners[repeats], owners[repeats + 1]), len(tables[0])
    del owners, keys
    links = sparse.coo_array((np.ones(len(repeats), bool), ends), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1])


def group_keys(batch: pa.Table) -> Array:
    """The distinct keys of the rows' groups."""
    return np.unique(_keys(batch.select(["group"]))[1])


def with_ancestor_hashes(dataset: Dataset) -> Rows:
    """Its rows, each with hashes of the groups and contents of the real rows behind it, itself included."""
    tables = [_records(member) for member in _recording_members([dataset])]
    tables = [rows.subset(rows.equals("origin", "real") | ~rows.is_null(ANCESTOR_HASHES)) for rows in tables]
    sources = [(rows, KeyIndex(id_keys(rows))) for rows in tables]
    return dataset.rows.map(partial(_ancestor_hashes, LineageGraph([dataset]), sources), *IDENTITY, "origin")


def _ancestor_hashes(graph: LineageGraph, sources: list[tuple[Rows, KeyIndex]], batch: pa.Table) -> pa.Table:
    owners, ancestors = graph.ancestors(hash_keys(batch["id"]))
    found = [_real_hashes(batch, np.arange(len(batch)))]
    for rows, index in sources:
        asked, positions = index.matches(ancestors)
        found.append(_real_hashes(rows.take(positions, [*SHARED, "origin"]), owners[asked]))
    distinct = pa.concat_tables(found).group_by(["row", "hash"], use_threads=False).aggregate([])
    hashes = distinct.sort_by([("row", "ascending"), ("hash", "ascending")])
    starts = np.searchsorted(to_numpy(hashes["row"]), np.arange(len(batch) + 1)).astype(np.int32)
    listed = pa.ListArray.from_arrays(starts, hashes["hash"].combine_chunks())
    return pa.table({ANCESTOR_HASHES: pc.binary_join(listed, " ")})


def _real_hashes(rows: pa.Table, owners: Array) -> pa.Table:
    """Those of the real rows, and those that any row brought from an export."""
    real = equals(rows["origin"], "real")
    own = _hashes(rows.select(["group", "sha256"]).filter(real))
    listed = _hashes(rows.select([name for name in rows.column_names if name == ANCESTOR_HASHES]))
    numbers = np.r_[owners[real][own[0]], owners[listed[0]]]
    return pa.table({"row": numbers, "hash": pa.concat_arrays([own[1], listed[1]])})


def _recording_members(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Those that made rows, and `dedup`, which alone knows the groups of the copies that it dropped."""
    members = lineage_of(datasets)
    return [each for each in members if each.record.kind != "selector" or each.record.stage == "dedup"]


def _records(member: Dataset) -> Rows:
    return member.stored_rows if member.record.kind == "selector" else member.rows


def _tables(rows: Rows, datasets: Sequence[Dataset]) -> list[Rows]:
    return [rows, *map(_records, _recording_members(datasets))]


def _matching(batch: pa.Table, wanted: KeySet) -> Array:
    """The ids of the rows that have one of the keys."""
    owners, keys = _keys(batch)
    return hash_keys(batch["id"].take(np.unique(owners[wanted.contains(keys)])))


def _shared_keys(rows: Rows) -> Iterator[tuple[Array, Array]]:
    """A file that is its own group has one key for both, which is given once."""
    start = 0
    for batch in rows.batches(SHARED):
        owners, keys = _keys(batch)
        order = np.lexsort((keys, owners))
        owners, keys = owners[order], keys[order]
        fresh = np.r_[True, (owners[1:] != owners[:-1]) | (keys[1:] != keys[:-1])][: len(keys)]
        yield (start + owners[fresh]).astype(np.int32), keys[fresh]
        start += len(batch)


def _keys(batch: pa.Table) -> tuple[Array, Array]:
    owners, hashes = _hashes(batch)
    return owners, hash_keys(hashes)


def _hashes(batch: pa.Table) -> tuple[Array, pa.Array]:
    """Every value in the batch's `IDENTITY` columns as a hash, after the number of its row."""
    owners, hashes = [np.zeros(0, int)], [pa.array([], pa.string())]
    for name in (name for name in IDENTITY if name in batch.column_names):
        values, rows = batch[name].combine_chunks().cast(pa.string()), np.arange(len(batch))
        if name == ANCESTOR_HASHES:
            listed = pc.ascii_split_whitespace(values)
            values, rows = pc.list_flatten(listed), to_numpy(pc.list_parent_indices(listed))
        usable = is_hex_id(values) if name == ANCESTOR_HASHES else to_numpy(values.is_valid())
        values = values if usable.all() else values.filter(usable)
        owners.append(rows[usable])
        hashes.append(_group_hashes(values) if name == "group" else _shortened(values))
    return np.concatenate(owners), pa.concat_arrays(hashes)


def _shortened(hashes: Texts) -> pa.Array:
    return pc.binary_slice(hashes.cast(pa.binary()), 0, ID_LENGTH).view(pa.string())


def _group_hashes(groups: pa.Array) -> pa.Array:
    """A name is hashed, since an export must not give it away. `Ann` and `ann` are one group."""
    named = ~is_hex_id(groups)
    if not named.any():
        return groups
    names = pc.utf8_lower(groups.filter(named)).dictionary_encode()
    hashed = pa.array([*map(digest_text, names.dictionary.to_pylist())]).take(names.indices)
    return pc.replace_with_mask(groups, pa.array(named), hashed)
