"""Giving rows that match one group, so that no later split parts them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from synth.curate.duplicates.candidates import Candidates
from synth.curate.duplicates.verdicts import Verdicts
from synth.data.columns import Array, among, codes
from synth.data.digest import ID_LENGTH


def joined_groups(pool: Candidates, verdicts: Verdicts) -> pa.ChunkedArray:
    """The group of each row of the source. Rows that match, directly or through others, get the same.

    A row that stays brings its whole group along. One that is dropped brings only its own children, or a
    stock phrase that every speaker says would join all the speakers.
    """
    rows, size = pool.source.table, len(pool.source)
    groups = rows["group"].fill_null(rows["id"])
    numbers = codes(groups)[0]
    gone = pool.member[verdicts.dropped]
    apart = np.zeros(size, bool)
    heirs, ancestors = _children_in_group(pool, numbers, gone[(gone >= 0) & (gone < size)])
    apart[heirs] = True
    staying = np.flatnonzero(~apart)
    first = np.r_[pool.member[verdicts.copies.later], heirs, staying]
    second = np.r_[pool.member[verdicts.copies.earlier], ancestors, size + numbers[staying]]
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(2 * size, 2 * size))
    component = connected_components(links, directed=False)[1][:size]

    merit = np.empty(size, int)
    own = np.flatnonzero((pool.member >= 0) & (pool.member < size))
    merit[pool.member[own]] = own
    unnamed = among(groups, pc.utf8_slice_codeunits(rows["sha256"], 0, ID_LENGTH))
    order = np.lexsort((merit, unnamed, apart))
    _, firsts = np.unique(component[order], return_index=True)
    lenders = np.zeros(2 * size, int)
    lenders[component[order[firsts]]] = order[firsts]
    return groups.take(lenders[component])


def _children_in_group(pool: Candidates, groups: Array, dropped: Array) -> tuple[Array, Array]:
    """The dropped rows and those that have their group from one, each with that row."""
    links = pool.graph.ancestors[: len(groups)][:, dropped].tocoo()
    inherited = groups[links.row] == groups[dropped[links.col]]
    return links.row[inherited], dropped[links.col[inherited]]
