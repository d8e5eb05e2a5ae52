"""From slots to plan rows: a generator's draws, with each row's identity and lineage."""

import numpy as np
import pyarrow as pa

from synth.data.columns import OWN, Array, Columns, equals, to_numpy, with_columns, with_core
from synth.data.dataset import Dataset
from synth.data.digest import digest, digest_text
from synth.engine.draws import Draws
from synth.engine.generator import Generator, Slots
from synth.engine.options import Role

INHERITED = ("label", "text", "group", "weight")


class Planner:
    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self.slots: Slots = generator.slots()
        self.source = generator.parent_dataset()
        self._generated = _generated_rows(generator.inputs())
        options = generator.stored(Role.INCIDENTAL, Role.AMOUNT, Role.PINNED)
        self.salt = digest(generator.name, options, [model.revision for model in generator.prepared.models])
        not_inherited = (OWN - {*INHERITED}) | {
            *(self.source.record.drawn if self.source else ()),
            *generator.not_inherited,
        }
        self._inherited = [name for name in self.slots.bases.column_names if name not in not_inherited]

    def _bases(self, chosen: Array) -> pa.Table:
        return with_columns(
            self.slots.bases.take(self.slots.base[chosen]), {"index": self.slots.index[chosen]}
        )

    def drawn_columns(self) -> list[str]:
        first = np.arange(1)
        return [
            name for name in self._plan(self.slots.draws[first], self._bases(first), 0) if name not in OWN
        ]

    def _plan(self, draws: Draws, bases: pa.Table, attempt: int) -> Columns:
        return dict(
            self.generator.plan(draws, with_columns(bases, {"attempt": np.full(len(bases), attempt)}))
        )

    def rows(self, chosen: Array, attempt: int = 0) -> pa.Table:
        """The plan rows of the chosen slots. Each attempt at a slot draws afresh."""
        slots, generator, count = self.slots, self.generator, len(chosen)
        draws = slots.draws[chosen].at(attempt)
        bases = self._bases(chosen)
        plan = self._plan(draws, bases, attempt)
        first_parents = [[parent] for parent in bases["id"].to_pylist()] if self.source else [[]] * count
        parents = [list(ids) for ids in plan.pop("parents", first_parents)]
        keys = zip(draws.keys.tolist(), parents, strict=True)
        ids = [digest_text(f"{self.salt} {key} {' '.join(ids)}") for key, ids in keys]
        columns: Columns = {} if self.source else {"group": ids, "weight": np.ones(count)}
        columns |= {"id": ids, "split": ["train"] * count, "generator": [generator.name] * count}
        columns |= {"parents": parents, "seed": draws.seeds, "index": bases["index"]}
        columns |= self._descent(parents)
        return with_core(with_columns(bases.select(self._inherited), columns | plan))

    def _descent(self, parents: list[list[str]]) -> Columns:
        """A child is as deep as its deepest parent, and synthetic if a model or any parent makes it so."""
        learned = self.generator.learned
        depth, synthetic = np.zeros(len(parents), np.int32), np.full(len(parents), learned or not self.source)
        for child, ids in enumerate(parents if self._generated else ()):
            for parent_depth, parent_origin in filter(None, map(self._generated.get, ids)):
                depth[child] = max(depth[child], parent_depth)
                synthetic[child] |= parent_origin == "synthetic"
        return {"depth": depth + learned, "origin": np.where(synthetic, "synthetic", "augmented").tolist()}


def _generated_rows(inputs: list[Dataset]) -> dict[str, tuple[int, str]]:
    """The depth and origin of the rows that hand either on. A parent may come from any input."""
    found: dict[str, tuple[int, str]] = {}
    for dataset in inputs:
        rows = dataset.table.select(["id", "depth", "origin"])
        rows = rows.filter(equals(rows["origin"], "synthetic") | (to_numpy(rows["depth"]) > 0)).to_pydict()
        found |= zip(rows["id"], zip(rows["depth"], rows["origin"], strict=True), strict=True)
    return found
