"""Samples small enough to show inside a page."""

from synth.data import audio
from synth.data.dataset import Sample
from synth.report.schema import Exhibit, data_address

SIDE, SECONDS, RATE, CHARACTERS = 160, 3, 16_000, 300


def exhibit(sample: Sample, caption: str) -> Exhibit:
    caption = ", ".join(filter(None, [sample.row.get("file") or sample["label"], caption]))
    shown = Exhibit(id=sample["id"], caption=caption, text=(sample["text"] or "")[:CHARACTERS])
    if sample["media"] == "audio":
        wave = audio.decode(sample.data or b"", RATE)[: SECONDS * RATE]
        shown.media = data_address("audio/wav", audio.encode(wave, RATE).data) if len(wave) else ""
    elif sample["media"] == "image":
        from synth.data import image

        shown.media = data_address(
            "image/jpeg", image.encode(image.within(sample.decode(), SIDE), "jpg").data
        )
    return shown
