"""`synth similar`: the rows that are most like one sample."""

from typing import Annotated

import numpy as np
from pydantic import Field

from synth.data.columns import Array
from synth.data.lineage import find
from synth.engine.measure import Measure
from synth.engine.options import Input, Role
from synth.errors import SynthError
from synth.measure.exhibits import exhibit
from synth.models.embedding import QUICK_SIDE, Embedding
from synth.models.vectors import unit
from synth.report.schema import Gallery, Report, Table

MOST_SHOWN, TITLE = 24, "The nearest rows"


class Similar(Embedding, Measure):
    """Find a sample's nearest neighbours, by the cosine of their embeddings."""

    name = "similar"
    small_side = QUICK_SIDE

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset to search."""
    id: Annotated[str, Role.POSITIONAL]
    """The id of one of its samples, or the start of it."""
    count: int = Field(MOST_SHOWN, gt=0, le=10_000)
    """The number of rows to list."""

    def measure(self, device: str) -> Report:
        sample_id = find(self.source, self.id)[1]["id"][0].as_py()
        if (position := self.source.rows.find([sample_id])[0]) < 0:
            raise SynthError(
                f"{sample_id} is rejected or an ancestor, so it is not a row of {self.source.name}."
            )
        rows = self.source.rows
        own = self.rows_to_embed(rows.subset(np.array([position])))

        def cosines_from(start: int) -> Array:
            some = self.rows_to_embed(rows.subset(np.arange(start, min(start + rows.batch_rows, len(rows)))))
            parts = [(self.source, own), (self.source, some)]
            query, vectors = map(unit, self.embed(parts, device)[0])
            return np.asarray(vectors @ query[0])

        cosines = np.concatenate([*map(cosines_from, range(0, len(rows), rows.batch_rows))])
        order = np.argsort(-cosines, kind="stable")
        order = order[order != position][: self.count]
        found = rows.take(order, ["id", "label", "file"]).to_pylist()
        nearest = [row | {"cosine": float(value)} for row, value in zip(found, cosines[order], strict=True)]
        lines = [[row["id"], row["label"] or "", f"{row['cosine']:.3f}"] for row in nearest[:MOST_SHOWN]]
        samples = self.source.samples(rows.take(order[:MOST_SHOWN]))
        return Report(
            title=f"Rows like {sample_id}",
            data={"id": sample_id, "nearest": nearest},
            tables=[Table(title=TITLE, headings=["id", "label", "cosine"], rows=lines)],
            galleries=[Gallery(title=TITLE, exhibits=[*map(exhibit, samples, (line[2] for line in lines))])],
        )
