"""A stage run as a command of its own, from any face."""

from synth import progress
from synth.data.cache_entries import cache_limit, trim_cache
from synth.data.dataset import Dataset
from synth.data.leases import lease
from synth.data.results import note_result
from synth.data.storage import Location
from synth.engine.stage import Run, Stage
from synth.report.schema import Report


def execute(stage: Stage, run: Run) -> Dataset | Report:
    """Run the stage, note where its dataset lies, and bring the cache within its limit."""
    cache_limit()
    result = stage.run(run)
    if run.processes.is_main and isinstance(result, Dataset):
        note_result(result.path, result.record.command, [result])
    trim_cache()
    return result


def call(stage: Stage, out: Location | None) -> Dataset | Report:
    """`execute` for Python, where `out` is optional. A result without one is in use while it is held."""
    run = Run(stage.default_out() if out is None else out)
    result = execute(stage, run)
    if out is None and run.out is not None:
        progress.remark(f"Saved in {run.out}.")
        lease(run.out, result, result.fingerprint if isinstance(result, Dataset) else "")
    return result
