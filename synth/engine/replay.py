"""Making stored samples again from their plan rows."""

from dataclasses import dataclass

import pyarrow as pa

from synth.data.dataset import Dataset, Sample
from synth.engine import registry
from synth.engine.generator import Batch, Generator, Prepared, Rendered
from synth.engine.options import Scope
from synth.engine.unpackaged import maker_class


def generator_of(maker: Dataset) -> Generator:
    """The generator that made a dataset, reading only what is stored with it."""
    record = maker.record
    scope = Scope(lambda reference: maker.ancestor(reference["dataset"]))
    generator = maker_class(record, registry.GENERATORS).restored(record.options, scope)
    assert isinstance(generator, Generator)
    generator.restore(Prepared(record.prepared, record.models))
    return generator


@dataclass(frozen=True)
class Replayed:
    stored: Sample
    again: Rendered
    difference: float
    match: str
    """`identical`, `close` (as another device or kind of CPU gives) or `different`."""


def render_again(generator: Generator, maker: Dataset, rows: pa.Table, device: str) -> list[Replayed]:
    samples = maker.samples(rows)
    batch = Batch(rows, generator.parent_dataset(), device, stored=[sample.data or b"" for sample in samples])
    replayed = []
    for stored, again in zip(samples, generator.render(batch), strict=True):
        same_text = again.text is None or again.text == stored["text"]
        if same_text and (again.media.data if again.media else None) == stored.data:
            replayed.append(Replayed(stored, again, 0, "identical"))
            continue
        difference = (
            generator.difference(stored.data, again.media)
            if same_text and again.media and stored.data
            else 1.0
        )
        replayed.append(
            Replayed(stored, again, difference, "close" if difference <= generator.tolerance else "different")
        )
    return replayed
