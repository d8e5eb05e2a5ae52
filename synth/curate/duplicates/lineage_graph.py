"""Who descends from whom, through a dataset's whole lineage."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from synth.data.columns import Array, among, concatenate, to_numpy
from synth.data.dataset import Dataset
from synth.data.lineage import further_inputs, makers, mixed_in


class LineageGraph:
    """Its members are numbered: first the dataset's rows, then the other rows of its lineage."""

    def __init__(self, dataset: Dataset, columns: list[str]) -> None:
        rows = dataset.table
        tables = [rows]
        if len(pc.list_flatten(rows["parents"])):
            tables += [maker.table.filter(~among(maker.table["id"], rows["id"])) for maker in makers(dataset)]
        self.members = concatenate(only(table, [*columns, "parents"]) for table in tables).combine_chunks()
        parents, size = self.members["parents"], len(self.members)
        children = to_numpy(pc.list_parent_indices(parents))
        ancestors = to_numpy(pc.index_in(pc.list_flatten(parents), self.members["id"]).fill_null(-1))
        children, ancestors = children[ancestors >= 0], ancestors[ancestors >= 0]
        depths = to_numpy(self.members["depth"])
        augmented = depths[children] == depths[ancestors]
        hosts, sounds = np.hstack([self._mixed_in(maker) for maker in makers(dataset)])
        self.ancestors = _reach(np.r_[children, hosts], np.r_[ancestors, sounds], size)
        """`[members, members]`: true where the column is the row itself, an ancestor, or mixed into one."""
        self._unlearned = _reach(children[augmented], ancestors[augmented], size)

    def _mixed_in(self, maker: Dataset) -> Array:
        """`[2, edges]`: members, and the members that were mixed into them."""
        rows = (
            maker.rows.load(["id", *maker.record.drawn]) if further_inputs(maker) else maker.rows.slice(0, 0)
        )
        hosts, sounds = mixed_in(maker, rows)
        names = (rows["id"].take(hosts), sounds)
        ends = np.array([to_numpy(pc.index_in(end, self.members["id"]).fill_null(-1)) for end in names])
        return ends[:, (ends >= 0).all(0)]

    def are_views(self, first: Array, second: Array) -> Array:
        """Whether one is an augmentation of the other, or both are of a third. What a model makes is not."""
        return np.asarray(self._unlearned[first].multiply(self._unlearned[second]).sum(1) > 0)

    def are_in_line(self, first: Array, second: Array) -> Array:
        """Whether one descends from the other."""
        return np.asarray(self.ancestors[first, second] | self.ancestors[second, first])

    def heirs(self, members: Array) -> tuple[Array, Array]:
        """Those who are or descend from one of these members, and the place of that one in `members`."""
        links = self.ancestors[:, members].tocoo()
        heirs, first = np.unique(links.row, return_index=True)
        return heirs, links.col[first]


def only(rows: pa.Table, columns: list[str]) -> pa.Table:
    return rows.select([name for name in dict.fromkeys(columns) if name in rows.column_names])


def _reach(children: Array, parents: Array, size: int) -> sparse.csr_array:
    reached = sparse.csr_array((np.ones(len(children), bool), (children, parents)), shape=(size, size))
    reached += sparse.eye_array(size, dtype=bool, format="csr")
    while (further := reached @ reached).nnz > reached.nnz:
        reached = further
    return reached
