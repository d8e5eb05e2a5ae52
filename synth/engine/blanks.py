"""Rejecting a blank child of a parent that was not blank: it would keep a label with nothing behind it."""

from collections.abc import Sequence
from dataclasses import replace

from synth.data.dataset import Dataset
from synth.data.media import OPAQUE, Media, codec
from synth.engine.rendering import Batch, Rendered

FAINT = {"audio": 1e-3, "image": 1 / 255, "text": 1.0}
"""A sample with less contrast is blank."""
CAUSES = {"audio": "blank: silent", "image": "blank: one flat colour", "text": "blank: no text"}
LEAST_KEPT = 0.1
"""The child of a parent that is faint itself is blank only with less than this share of its contrast."""


def without_blanks(batch: Batch, rendered: Sequence[Rendered], inputs: Sequence[Dataset]) -> list[Rendered]:
    """The batch's results, with the blank ones rejected. `inputs` hold their parents."""
    results = list(rendered)
    for row, result in enumerate(results):
        if result.media is None and result.text and result.text[0].isalnum():  # nearly every text
            continue
        if result.rejected or not (measured := _measured(result)):
            continue
        kind, contrast = measured
        if contrast < FAINT[kind]:
            before = _of_parent(inputs, batch.rows["parents"][row].as_py(), kind)
            if before >= FAINT[kind] or contrast < LEAST_KEPT * before:
                results[row] = replace(result, rejected=CAUSES[kind])
    return results


def _measured(result: Rendered) -> tuple[str, float] | None:
    """Beside a new text, media that no codec has just encoded is the parent's own."""
    media, text = result.media, result.text
    if text is not None and (media is None or media.contrast is None):
        return "text", _of_text(text)
    return (media.kind, _of_media(media)) if media and media.kind != OPAQUE else None


def _of_text(text: str) -> float:
    return float(any(letter.isprintable() and not letter.isspace() for letter in text))


def _of_media(media: Media) -> float:
    if media.contrast is not None:
        return media.contrast
    return codec(media.kind).contrast(codec(media.kind).decode(media.data))


def _of_parent(inputs: Sequence[Dataset], parents: list[str], kind: str) -> float:
    """The first parent gives the label. It is read only when its child is faint."""
    for dataset in inputs if parents else ():
        if (place := int(dataset.rows.find(parents[:1])[0])) < 0:
            continue
        parent = dataset[place]
        if kind == "text" and parent["text"] is not None:
            return _of_text(parent["text"])
        if parent["media"] == kind and parent.data:
            return _of_media(Media(parent.data, parent["extension"]))
        return FAINT[kind]
    return 0
