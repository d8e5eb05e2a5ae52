"""Running a generator into a dataset: prepare once, then plan, render and write each missing part."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from synth import progress
from synth.data.columns import concatenate, to_numpy
from synth.data.dataset import Dataset
from synth.data.digest import digest, sha256
from synth.data.parts import read_rows
from synth.data.record import Record, holds_record, read_record
from synth.engine.generator import Generator, Prepared
from synth.engine.held_out_inputs import without_held_out
from synth.engine.output import claimed, finish, remove_unused
from synth.engine.planning import Planner
from synth.engine.rendering import ATTEMPTS, PartRenderer
from synth.engine.runner import WritePart, cut, write_parts
from synth.engine.stage import Run
from synth.errors import SynthError, some

SHORTFALL = f"of the samples asked for are missing: each was rejected {ATTEMPTS} times."


def prepared_in(record: Record) -> Prepared:
    return Prepared(record.prepared, record.models)


def generate(generator: Generator, run: Run) -> Dataset:
    processes, folder = run.processes, run.folder
    generator = without_held_out(generator, generator.inputs())
    generator.slots()  # a request that cannot be met fails before the folder is touched
    with claimed(run, _job_in(folder, generator)) as earlier:
        record = processes.on_main(lambda: _begin(generator, folder, earlier))
        generator.restore(prepared_in(record))
        planner = Planner(generator)
        keys = planner.slots.draws.keys
        parts = cut(
            len(keys), generator.rows_in_part(), lambda s: digest(planner.salt, sha256(keys[s].tobytes()))
        )
        resized = bool(earlier and earlier.fingerprint and list(earlier.parts) != list(parts))
        loses_rows = resized and not _keeps_every_row(planner, Dataset(folder))
        if loses_rows and not run.step:
            raise SynthError(f"{folder} holds more samples than this asks for. Choose another --out.")

        def start() -> WritePart:
            device = processes.device(generator.device)
            size = generator.batch_size or generator.rows_in_batch(device)
            return PartRenderer(planner, folder, device, size, len(keys) // processes.count).write

        def end() -> None:
            _describe(record, planner, folder, list(parts))
            finish(folder, record, list(parts), generator.inputs(), record.job)
            if not loses_rows:
                remove_unused(Dataset(folder))

        threads = (generator.workers or processes.cores()) if generator.threaded else 1
        write_parts(run, generator.name, parts, start, threads)
        processes.on_main(end)
    return Dataset(folder)


def _job_in(folder: Path, generator: Generator) -> str:
    """A record of Synth 0.2 names a local model by its path alone. Loading the model checks its hash."""
    by_path = generator.options_digest()
    return by_path if holds_record(folder) and read_record(folder).job == by_path else generator.job()


def _begin(generator: Generator, folder: Path, earlier: Record | None) -> Record:
    if earlier:
        return earlier.model_copy(update={"options": generator.stored()}, deep=True)
    prepared = generator.prepare()
    for note in prepared.notes:
        progress.say(note)
    fields = {"prepared": prepared.values, "models": prepared.models, "notes": prepared.notes}
    record = generator.new_record("generator", **fields)
    record.write(folder)
    return record


def _keeps_every_row(planner: Planner, earlier: Dataset) -> bool:
    wanted = np.concatenate([planner.slots.draws.at(attempt).seeds for attempt in range(ATTEMPTS)])
    return bool(np.isin(to_numpy(earlier.table["seed"]), wanted).all())


def _describe(record: Record, planner: Planner, folder: Path, parts: list[str]) -> None:
    """Note the drawn columns and any shortfall. Having no sample at all is an error."""
    rows = concatenate(read_rows(folder, part).select(["label", "rejected"]) for part in parts)
    record.drawn = planner.drawn_columns()
    counts = rows.group_by("label", use_threads=False).aggregate(
        [("rejected", "count", pc.CountOptions("only_null")), ("rejected", "last")]
    )
    lost = [row for row in counts.to_pylist() if not row["rejected_count"]]
    if lost and (planner.generator.needs_every_label or len(lost) == len(counts)):
        of = f" of '{lost[0]['label']}'" if lost[0]["label"] else ""
        raise SynthError(f"Every sample{of} was rejected, the last as {lost[0]['rejected_last']}.")
    short = len(planner.slots.base) - rows["rejected"].null_count
    record.notes = [note for note in record.notes if SHORTFALL not in note]
    if short:
        labels = [row["label"] for row in lost if row["label"]]
        record.notes.append(
            f"{short:,} {SHORTFALL}" + (f" None is left of {some(labels)}." if labels else "")
        )
