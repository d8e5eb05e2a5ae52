"""Samples as the templates show them."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from synth.data.columns import MEASURED, OWN
from synth.data.dataset import Dataset, Sample
from synth.data.lineage import find
from synth.data.media import OPAQUE
from synth.data.objects import COLUMNS, SOFT_COLUMNS
from synth.report.elements import LONGEST_S, data_address

SMALL, LARGE = 320, 880
FACTS = ("split", "group", "file", "depth", "weight", "width", "height", "duration", "sample_rate")


@dataclass(frozen=True)
class Card:
    row: dict[str, Any]
    picture: str = ""
    sound: str = ""
    details: str = ""
    """Three addresses. Only a sample that the app serves has details."""
    seconds: int = LONGEST_S
    """How much of a clip is shown and played."""

    @classmethod
    def fresh(cls, sample: Sample, side: int = SMALL, seconds: int = LONGEST_S) -> "Card":
        """With the media inside the addresses."""
        from synth.report import pictures

        if sample.data is None or sample["media"] == OPAQUE:
            return cls(sample.row)
        sound = data_address(*pictures.sound(sample, seconds)) if sample["media"] == "audio" else ""
        return cls(sample.row, data_address(*pictures.picture(sample, side, seconds)), sound, seconds=seconds)

    def standing_for(self, row: dict[str, Any], details: str = "") -> "Card":
        """Opaque media has no pixels, so its parent's card stands for it."""
        own = {name: value for name, value in row.items() if name not in ("media", *MEASURED)}
        return replace(self, row=self.row | own, details=details)


def row_of(dataset: Dataset, sample_id: str) -> pa.Table:
    """The sample as this dataset has it or, if it is an ancestor, as it was made."""
    [place] = dataset.stored_rows.find([sample_id])
    return dataset.stored_rows.slice(place, 1) if place >= 0 else find(dataset, sample_id)[1]


def facts_of(dataset: Dataset, row: dict[str, Any], tree: dict[str, Any]) -> dict[str, Any]:
    """The cells of a row that neither its card nor its ancestry shows."""
    shown_elsewhere = {*OWN, *COLUMNS, *SOFT_COLUMNS, *dataset.record.drawn, *tree["drawn"]}
    names = [*FACTS, *(name for name in row if name not in shown_elsewhere)]
    return {name: row[name] for name in names if row.get(name) is not None}
