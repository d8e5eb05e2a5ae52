"""Keeping held-out rows out of the noises, rooms and backgrounds that go into training samples."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar, cast

from synth.data.dataset import Dataset
from synth.data.leakage import IDENTITY, related_to
from synth.data.rows import Rows
from synth.data.view import DatasetView
from synth.engine.options import replace_inputs
from synth.errors import SynthError

T = TypeVar("T")
NOT_HELD_OUT = "not-held-out"


def without_held_out(value: T, datasets: Sequence[Dataset]) -> T:
    """Options or transforms whose own datasets lack whatever these datasets, or any behind them, hold out.

    What is left is a dataset of its own, so ids, replay and provenance all follow from it.
    """

    @cache
    def held_out() -> Rows:
        tables = (
            member.rows.select([*IDENTITY, "split"]) for dataset in datasets for member in dataset.lineage
        )
        return Rows.stack(rows.subset(~rows.equals("split", "train")) for rows in tables)

    @cache
    def narrowed(dataset: Dataset) -> Dataset:
        training = dataset.rows.equals("split", "train")
        dropped = training & related_to(dataset.rows, held_out(), [dataset, *datasets])
        if not dropped.any():
            return dataset
        if dropped[training].all():
            raise SynthError(
                f"Every row of {dataset.name} is held out for testing, or shares a group with a row that is, "
                "so none may be mixed into training samples. Give other files."
            )
        return DatasetView(dataset, dropped, NOT_HELD_OUT, "held out, so not mixed into samples")

    changed: Any = replace_inputs(value, narrowed)
    return cast(T, changed)
