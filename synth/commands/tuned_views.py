"""A tuned dataset's transforms as stored views, for an export."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from synth.data.dataset import Dataset
from synth.data.leases import scratch_folder
from synth.engine import registry
from synth.engine.processes import Processes
from synth.engine.stage import Run, Stage
from synth.errors import SynthError
from synth.loading.tuned import Tuned
from synth.models.embedding import kind_of

USUAL_ROWS, MOST_USUAL_VIEWS = 10_000, 200


@contextmanager
def with_tuned_views(
    source: Dataset, views: int | None, export: Stage
) -> Iterator[tuple[Dataset, list[str]]]:
    """The dataset with so many views of each training row, if it has tuned transforms, and any remarks."""
    tuned, rows = Tuned.of(source), source.training_rows
    if tuned is None and views is not None:
        raise SynthError(f"--views is for a dataset that `synth tune` made, and {source.name} is not one.")
    notes = []
    if tuned and tuned.sampler:
        schedule = ", ".join(f"{name} {value}" for name, value in tuned.sampler.items())
        notes.append(
            f"An export cannot apply the tuned schedule for generated rows ({schedule}). `synth.loader` does."
        )
    if not (tuned and tuned.transforms and len(rows)) or views == 0:
        yield source, notes
        return
    views = views or min(-(-USUAL_ROWS // len(rows)), MOST_USUAL_VIEWS)
    name, options = _generator(kind_of([rows]), tuned)
    shared = {key: getattr(export, key) for key in ("seed", "device", "batch_size", "workers")}
    with tempfile.TemporaryDirectory(dir=scratch_folder(), ignore_cleanup_errors=True) as folder:
        generator = registry.build(name, {"from": source, "views": views} | options | shared)
        made = generator.run(Run(Path(folder, "views"), Processes()))
        mix = registry.build(
            "mix", {"real": source, "synthetic": made, "max_depth": max(rows.unique("depth"))}
        )
        note = f"{len(made):,} rows are augmented copies made by the tuned transforms. --views sets how many."
        yield mix.run(Run(Path(folder, "mix"), Processes())), [note, *notes]


def _generator(kind: str, tuned: Tuned) -> tuple[str, dict[str, Any]]:
    if kind == "image":
        return "image", {"transforms": tuned.chain(tuned.size)}
    if kind == "audio":
        return "audio", {"effects": tuned.transforms}
    return "edits", {name: tuned.transforms[0][name] for name in ("share", "operations")}
