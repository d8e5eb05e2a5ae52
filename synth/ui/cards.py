"""Samples as the templates show them."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import pyarrow as pa

from synth.data.columns import MEASURED
from synth.data.dataset import Dataset, Sample
from synth.data.lineage import find
from synth.data.media import OPAQUE
from synth.report.schema import data_address
from synth.ui import pictures

SMALL, LARGE = 320, 880


@dataclass(frozen=True)
class Card:
    row: dict[str, Any]
    picture: str = ""
    sound: str = ""
    details: str = ""
    """Three addresses. A sample that is not stored has no details."""

    @classmethod
    def stored(cls, dataset: Dataset, row: dict[str, Any], large: bool = False) -> "Card":
        query, has_media = sample_query(dataset, row["id"]), bool(row["pack"])
        if row["media"] == OPAQUE:  # it has no pixels, so its parent stands for it
            parent = card_of(dataset, row["parents"][0], large)
            own = {name: value for name, value in row.items() if name not in ("media", *MEASURED)}
            return cls(parent.row | own, parent.picture, parent.sound, f"studio/sample?{query}")
        return cls(
            row,
            f"studio/picture?{query}&large={int(large)}" if has_media else "",
            f"studio/sound?{query}" if has_media and row["media"] == "audio" else "",
            f"studio/sample?{query}",
        )

    @classmethod
    def fresh(cls, sample: Sample, large: bool = False) -> "Card":
        """A sample that was just rendered, and lies nowhere."""
        if sample.data is None or sample["media"] == OPAQUE:
            return cls(sample.row)
        sound = data_address(*pictures.sound(sample)) if sample["media"] == "audio" else ""
        return cls(sample.row, data_address(*pictures.picture(sample, LARGE if large else SMALL)), sound)


def sample_query(dataset: Dataset, sample_id: str) -> str:
    return urlencode({"dataset": dataset.fingerprint, "id": sample_id})


def cards(dataset: Dataset, rows: pa.Table) -> list[Card]:
    return [Card.stored(dataset, row) for row in rows.to_pylist()]


def row_of(dataset: Dataset, sample_id: str) -> pa.Table:
    """The sample as this dataset has it or, if it is an ancestor, as it was made."""
    [place] = dataset.stored_rows.find([sample_id])
    return dataset.stored_rows.slice(place, 1) if place >= 0 else find(dataset, sample_id)[1]


def card_of(dataset: Dataset, sample_id: str, large: bool = False) -> Card:
    return Card.stored(dataset, row_of(dataset, sample_id).to_pylist()[0], large)
