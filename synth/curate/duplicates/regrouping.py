"""Giving rows that match one group, so that no later split separates them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from synth.curate.duplicates.candidates import Candidates
from synth.curate.duplicates.verdicts import Verdicts
from synth.data.columns import Array
from synth.data.digest import ID_LENGTH
from synth.data.keys import KeySet
from synth.data.numbering import number_keys, own_group_keys, value_keys


def joined_groups(pool: Candidates, verdicts: Verdicts) -> tuple[Array, pa.ChunkedArray]:
    """The source's rows that change group, and their new groups. Connected matches share one.

    A row that stays brings its whole group along. One that is dropped brings only its own children, or a
    stock phrase that every speaker says would join all the speakers.
    """
    rows = pool.source.rows
    if not len(verdicts.copies):
        return np.zeros(0, int), rows.slice(0, 0)["group"]
    keys = rows.compute(own_group_keys, "group", "id")
    unnamed = KeySet(map(_hash_names, rows.batches(["sha256"]))).contains(keys)
    groups = number_keys(keys)[0]
    del keys
    component, apart = _components(pool, verdicts, groups)

    # A component takes the group of its best row: one that stays, whose group has a name, of the most merit.
    ranks = (2 * apart + unnamed) << 32 | pool.source_positions
    best = np.full(component.max() + 1, ranks.max())
    np.minimum.at(best, component, ranks)
    del ranks
    representatives = pool.member[best[component] & 0xFFFFFFFF]
    moved = np.flatnonzero(groups[representatives] != groups)
    return moved, pc.coalesce(*rows.take(representatives[moved], ["group", "id"]).columns)


def _components(pool: Candidates, verdicts: Verdicts, groups: Array) -> tuple[Array, Array]:
    """A number for each set of connected rows, and a mask of the rows that leave their group."""
    size, dropped = len(groups), pool.member[verdicts.dropped]
    dropped = dropped[(dropped >= 0) & (dropped < size)]
    children, which = pool.relatives.descendants(dropped)
    children, ancestors = children[children < size], dropped[which[children < size]]
    inherited = groups[children] == groups[ancestors]
    children, ancestors = children[inherited], ancestors[inherited]
    apart = np.zeros(size, bool)
    apart[children] = True
    nodes = groups.copy()  # one for each group, and one for each row that leaves its group
    nodes[apart] = groups.max() + 1 + np.arange(apart.sum())
    first = nodes[np.r_[pool.member[verdicts.copies.later], children]]
    second = nodes[np.r_[pool.member[verdicts.copies.earlier], ancestors]]
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(nodes.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][nodes], apart


def _hash_names(batch: pa.Table) -> Array:
    """A row that was given no group has the start of its hash for one."""
    return value_keys(pc.utf8_slice_codeunits(batch["sha256"], 0, ID_LENGTH))
