"""Taking rows from a generator's last version in place of rendering them again.

An id covers the options, the models, the draw and the parents' ids. It does not cover what a selector may
have changed in a parent since, so that is compared here.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, choose, column_of, same_cells, to_numpy, with_columns
from synth.data.dataset import Dataset
from synth.data.objects import SOFT_COLUMNS
from synth.data.packs import EarlierMedia
from synth.data.rows import Rows
from synth.engine.planning import Planner

RENDERED_FROM = ("sha256", "label", "text", "box_labels", *SOFT_COLUMNS)
"""The columns of a parent that can change what is made from it. With several parents, weights can too."""


class EarlierRows:
    """The rows of the last version.

    Args:
        earlier: That version.
        media: Its media.
        planner: Of the next version.
    """

    def __init__(self, earlier: Dataset, media: EarlierMedia, planner: Planner) -> None:
        self._rows, self._media, self._planner = earlier.stored_rows, media, planner
        self._drawn = planner.drawn_columns()
        self._old = [dataset.rows for dataset in earlier.inputs]
        self._new = [dataset.rows for dataset in planner.generator.inputs()]
        source = earlier.record.options.get("from")
        self._old_source = earlier.ancestor(source["dataset"]).rows if source and planner.source else None

    def take(self, planned: pa.Table) -> tuple[Array, pa.Table]:
        """Which of these plan rows were rendered before, and those rows as they are to be stored now."""
        positions = self._rows.find(planned["id"])
        found = positions >= 0
        planned, stored = planned.filter(found), self._rows.take(positions[found])
        valid = self._same_parents(planned) & self._media.are_usable(stored)
        for name in (*self._drawn, "origin", "depth"):
            valid &= same_cells(planned[name], column_of(stored, name))
        if self._old_source is not None and len(planned):
            stored, refreshed = self._refreshed(planned, stored, self._old_source)
            valid &= refreshed
        found[found] = valid
        return found, self._media.linked(stored.filter(valid))

    def _same_parents(self, planned: pa.Table) -> Array:
        parents = planned["parents"].combine_chunks()
        ids, children = pc.list_flatten(parents), to_numpy(pc.list_parent_indices(parents))
        names, same = [*RENDERED_FROM, "weight"], np.zeros(len(ids), bool)
        lone = np.bincount(children)[children] == 1
        for old, new in zip(self._old, self._new, strict=False) if len(ids) else ():
            before, after = old.find(ids), new.find(ids)
            both = (before >= 0) & (after >= 0)
            first, second = old.take(before[both], names), new.take(after[both], names)
            cells = [same_cells(column_of(first, name), column_of(second, name)) for name in names]
            same[both] |= np.logical_and.reduce(cells[:-1]) & (cells[-1] | lone[both])
        return np.asarray(np.bincount(children[~same], minlength=len(planned)) == 0)

    def _refreshed(self, planned: pa.Table, stored: pa.Table, old: Rows) -> tuple[pa.Table, Array]:
        """The rows with what they inherit from their first parents now, and where that could be done.

        It cannot where rendering gave the row its own value, and the parent's has changed.
        """
        assert self._planner.source is not None
        new, firsts = self._planner.source.rows, pc.list_element(planned["parents"], 0)
        places = old.find(firsts)
        names = self._planner.inherited_of([*dict.fromkeys([*new.column_names, *old.column_names])])
        before, after = old.take(np.maximum(places, 0), names), new.take(new.find(firsts), names)
        valid, columns = places >= 0, {}
        for name in (name for name in names if name not in self._drawn) if before != after else ():
            inherited = same_cells(column_of(stored, name), column_of(before, name))
            changed = ~same_cells(column_of(before, name), column_of(after, name))
            valid &= ~changed | (inherited & (not self._planner.generator.reads_other_columns))
            if name not in planned.column_names and inherited.all():
                stored = stored.drop_columns(name) if name in stored.column_names else stored
            elif inherited.all() and (changed.any() or column_of(stored, name).type != planned[name].type):
                columns[name] = planned[name]
            elif changed.any():
                columns[name] = choose(changed, column_of(planned, name), column_of(stored, name))
        return with_columns(stored, columns), valid
