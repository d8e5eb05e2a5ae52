"""A stage run as a command of its own, from any face."""

from synth.data.cache_entries import cache_limit, trim_cache
from synth.data.dataset import Dataset
from synth.data.results import note_result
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
