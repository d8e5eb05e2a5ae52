"""Keeping held-out rows out of the noises, rooms and backgrounds that go into training samples."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import PrivateAttr

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.digest import digest, sha256
from synth.data.leakage import IDENTITY, related_to
from synth.data.rows import Rows
from synth.engine.cached import cached
from synth.engine.options import Input, replace_inputs
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError

T = TypeVar("T")


class NotHeldOut(Selector):
    """Drop the rows that another input holds out."""

    name = "not-held-out"

    source: Input
    _dropped: Array = PrivateAttr()

    def job(self) -> str:
        return digest(super().job(), sha256(self._dropped.tobytes()))

    def select(self) -> Selection:
        return Selection(self.source.rows.reject(self._dropped, "held out, so not mixed into samples"))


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
        stage = NotHeldOut(source=dataset)
        stage._dropped = dropped
        return cached(stage, f"not-held-out/{digest(dataset.name, datasets[0].name)}", stage.name)

    changed: Any = replace_inputs(value, narrowed)
    return cast(T, changed)
