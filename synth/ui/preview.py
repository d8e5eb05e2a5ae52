"""A few rows planned and rendered, with nothing stored."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from synth.data.dataset import Dataset, Sample
from synth.data.media import OPAQUE
from synth.data.objects import label_shares
from synth.engine import registry
from synth.engine.generator import Augmenter, Batch, Generator, Rendered
from synth.engine.held_out_inputs import without_held_out
from synth.engine.planning import Planner
from synth.engine.processes import current
from synth.report.cards import Card
from synth.ui.cards import card_of
from synth.ui.workspace import Workspace

MOST_VIEWS = 3
rendering = threading.Lock()
"""Not every generator can render on two threads at once."""


@dataclass(frozen=True)
class Change:
    parents: list[Card]
    child: Card
    drawn: dict[str, Any]
    targets: list[dict[str, float]]


def warm_up() -> None:
    with rendering:
        for module in ("torch", "numba", "cv2"):
            import_module(module)


def preview(workspace: Workspace, name: str, options: Mapping[str, Any], count: int) -> list[Change]:
    """A few of the samples that the full run makes. If that has no amount yet, its first few."""
    kind = registry.load(name, registry.GENERATORS)
    is_sized = any(key in options for key in ("count", "per_class")) or (
        issubclass(kind, Augmenter) and "from" in options
    )
    generator = workspace.build(kind, {**options} | ({} if is_sized else {"count": count}))
    assert isinstance(generator, Generator)
    generator = without_held_out(generator, generator.inputs())
    with rendering:
        generator.slots()
        generator.restore(generator.prepare())
        planner = Planner(generator)
        keys = planner.slots.draws.keys
        count = min(count, len(keys))
        chosen = np.argpartition(keys, count - 1)[:count] if planner.source else np.arange(count)
        rows = planner.rows(np.sort(chosen))
        results = generator.render_checked(Batch(rows, planner.source, current().device(generator.device)))
    drawn, changes = planner.drawn_columns(), []
    for row, result in zip(rows.to_pylist(), results, strict=True):
        child, parents = as_sample(row, result), [_parent(generator.inputs(), p) for p in row["parents"]]
        values = {name: row[name] for name in drawn if row[name] is not None}
        changes.append(Change(parents, Card.fresh(child), values, soft_targets(child, lambda: generator)))
    return changes


def soft_targets(sample: Sample, maker: Callable[[], Any]) -> list[dict[str, float]]:
    """A mixed sample has one. Opaque media, which only its generator can read, has one a view."""
    if sample["media"] == OPAQUE:
        return [dict(view) for view in maker().top_classes(sample.data)[:MOST_VIEWS]]
    return [label_shares(sample.row)] if sample.row.get("soft_labels") else []


def _parent(inputs: list[Dataset], sample_id: str) -> Card:
    return card_of(next(d for d in inputs if d.rows.find([sample_id])[0] >= 0), sample_id)


def as_sample(row: dict[str, Any], result: Rendered) -> Sample:
    row = row | result.columns | {"rejected": result.rejected, "text": result.text or row["text"]}
    if result.media is None:
        return Sample(row | {"media": "text"}, None)
    return Sample(row | result.media.measured | {"media": result.media.kind}, result.media.data)
