"""Views by position and by chance, making any view again, and giving a view or a dataset a folder."""

import numpy as np

from synth.data.columns import Array
from synth.data.condition import WHERE, Condition
from synth.data.dataset import Dataset
from synth.data.keys import KeySet
from synth.data.manifest import write_selection
from synth.data.record import Record
from synth.data.results import note_result
from synth.data.view import DatasetView
from synth.engine.claim import claimed
from synth.engine.draws import Draws
from synth.engine.erasure import Erasure
from synth.engine.output import begin, commit, publish
from synth.engine.stage import Run
from synth.errors import SynthError

SLICE, SAMPLE = "slice", "sample"
VIEWS = (WHERE, SLICE, SAMPLE)


def filtered(source: Dataset, condition: str) -> Dataset:
    """It may have no rows."""
    checked = Condition(condition)
    return checked.view(source, *checked.masks([source.rows]))


def sliced(source: Dataset, start: int | None, stop: int | None, step: int | None) -> Dataset:
    if step is not None and step < 1:
        raise SynthError("A view keeps the dataset's order, so a slice's step must be 1 or more.")
    written = ":".join("" if end is None else str(end) for end in (start, stop, step)).removesuffix(":")
    return _view(source, slice(start, stop, step), SLICE, f"[{written}]", start=start, stop=stop, step=step)


def sampled(source: Dataset, count: int, seed: int) -> Dataset:
    """Each row's chance follows its id, so a larger sample, or that of a grown dataset, keeps most rows."""
    if count < 0:
        raise SynthError(f"The number of rows to sample must be 0 or more, not {count}.")
    keys = source.rows.compute(lambda batch: Draws.of_ids(batch["id"]).child(f"{SAMPLE} {seed}").keys, "id")
    written = f".sample({count}{f', seed={seed}' * bool(seed)})"
    return _view(source, np.argsort(keys, kind="stable")[:count], SAMPLE, written, count=count, seed=seed)


def _view(source: Dataset, kept: slice | Array, stage: str, written: str, **options: int | None) -> Dataset:
    dropped = np.ones(len(source), bool)
    dropped[kept] = False
    view = DatasetView(source, dropped, stage, f"not in the {stage}", **options)
    view.suffix, view.record.notes = written, [f"Only the rows of the {stage} {written.lstrip('.')}."]
    return view


def viewed_again(record: Record, source: Dataset) -> Dataset:
    """The view that a record stands for, of its source as it is now."""
    options = {name: value for name, value in record.options.items() if name != "from"}
    if record.stage == WHERE:
        return filtered(source, **options)
    return sliced(source, **options) if record.stage == SLICE else sampled(source, **options)


def save(dataset: Dataset, run: Run) -> Dataset:
    """Make the dataset the next version in the run's folder. On one disk, its files are linked."""
    folder, record = run.folder, dataset.record.model_copy(deep=True)
    if folder.resolve() == dataset.path.resolve() and not isinstance(dataset, DatasetView):
        raise SynthError(f"The dataset is in {folder} already.")

    def write(tombstones: set[str]) -> None:
        erasure = Erasure.of([dataset], KeySet(), tombstones) if tombstones else None
        if erasure and erasure.touches(dataset):
            raise SynthError(
                f"{dataset.name} holds rows that were erased from {folder}. Run `synth forget` on it first."
            )
        record.forgotten = sorted({*record.forgotten, *tombstones})
        begin(folder, record.model_copy(update={"fingerprint": ""}))
        if isinstance(dataset, DatasetView):
            write_selection(record, folder, dataset.stored_rows, [dataset.source.rows], record.job)
            record.fingerprint = dataset.fingerprint
            commit(folder, record, [dataset.source])
        else:
            publish(dataset, folder, record, record.job)

    with claimed(run, record.command, is_recipe=bool(record.recipe)) as latest:
        run.processes.on_main(lambda: write(run.tombstones(latest)))
    saved = Dataset(folder)
    note_result(folder, record.command, [saved])
    return saved
