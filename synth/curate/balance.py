"""Cutting every class down to one size."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from synth.data.columns import rank_within
from synth.engine.draws import random_keys
from synth.engine.options import Input, Role
from synth.engine.selector import Selection, Selector


class Balance(Selector):
    """Balance classes by dropping generated training rows, synthetic ones first. Real rows are kept."""

    name = "balance"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset."""
    per_class: PositiveInt | None = None
    """The number of training rows to keep in each class. By default, the size of the smallest class."""

    def select(self) -> Selection:
        rows = self.source.rows
        training, real = rows.equals("split", "train"), rows.equals("origin", "real")
        classes, labelled = rows.codes("label")[0], ~rows.is_null("label")
        sizes = np.bincount(classes[training & labelled])
        limit = self.per_class or min(sizes[sizes > 0], default=0)
        keys = random_keys(rows, f"balance/{self.seed}")
        order = np.lexsort((keys, rows.equals("origin", "synthetic"), ~real, ~training))
        droppable = ~real if self.per_class else ~real & labelled
        return Selection(rows.reject((rank_within(classes, order) >= limit) & droppable, "its class is full"))
