"""Cards whose media the page fetches from the app."""

from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

import pyarrow as pa

from synth.data.dataset import Dataset, Sample
from synth.data.media import OPAQUE
from synth.data.parts import PLACE
from synth.errors import SynthError
from synth.report.cards import Card, row_of

MATCH, SIMILARITY = "duplicate_of", "similarity"
INLINE_SIDE = 48
"""An image this small is sent with the page, since a request for it would cost more than its pixels."""


def stored_card(dataset: Dataset, row: dict[str, Any], large: bool = False) -> Card:
    query, has_media = sample_query(dataset, row["id"]), row["pack_bytes"] is not None
    details = f"studio/sample?{query}"
    if row["media"] == OPAQUE:
        return card_of(dataset, row["parents"][0], large).standing_for(row, details)
    if has_media and row["media"] == "image" and max(row["width"], row["height"]) <= INLINE_SIDE:
        with suppress(SynthError):  # a damaged one gets an address, like a larger one
            [data] = dataset.read(pa.table({name: [row[name]] for name in ("id", *PLACE)}))
            return replace(Card.fresh(Sample(row, data)), details=details)
    return Card(
        row,
        f"studio/picture?{query}&large={int(large)}" if has_media else "",
        f"studio/sound?{query}" if has_media and row["media"] == "audio" else "",
        details,
    )


def sample_query(dataset: Dataset, sample_id: str) -> str:
    return urlencode({"dataset": dataset.fingerprint, "id": sample_id})


def cards(dataset: Dataset, rows: pa.Table) -> list[Card]:
    return [stored_card(dataset, row) for row in rows.to_pylist()]


def card_of(dataset: Dataset, sample_id: str, large: bool = False) -> Card:
    return stored_card(dataset, row_of(dataset, sample_id).to_pylist()[0], large)


def match_of(dataset: Dataset, row: dict[str, Any], large: bool = False) -> Card | None:
    """The sample that this one is a copy of."""
    return card_of(dataset, row[MATCH], large) if row.get(MATCH) else None
