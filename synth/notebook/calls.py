"""What Python may pass to a stage beyond what a flag can say: data in memory and views, in any place."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from synth.commands.run import RunRecipe
from synth.data.dataset import Dataset
from synth.data.outputs import output_folder
from synth.data.record import is_cached
from synth.data.versions import latest_record
from synth.engine.options import open_dataset
from synth.engine.recipe import Preset
from synth.engine.stage import Run, Stage
from synth.engine.views import save
from synth.formats.in_memory import InMemory, is_one_dataset
from synth.notebook import dataset as notebook
from synth.report.schema import Report


def as_options(kind: type[Stage], given: Mapping[str, Any]) -> dict[str, Any]:
    """One dataset in memory is not taken for a list of datasets, and a recipe gets paths alone."""
    options = dict(given)
    for option in kind.declared_options():
        needs_path = Path in option.kinds and issubclass(kind, Preset | RunRecipe)
        for key in (
            {option.name, option.key} & options.keys() if needs_path or Dataset in option.kinds else ()
        ):
            value = options[key]
            if list in option.kinds and isinstance(value, list | tuple) and not is_one_dataset(value):
                options[key] = [*map(_as_path, value)] if needs_path else value
            elif list in option.kinds:
                value = InMemory.of(value) or value
                options[key] = [_as_path(value) if needs_path else value]
            elif needs_path:
                options[key] = _as_path(value)
    return options


def as_result(result: Dataset | Report) -> notebook.Dataset | Report:
    return notebook.Dataset.of(result) if isinstance(result, Dataset) else result


def _as_path(value: Any) -> Any:
    if not isinstance(value, Dataset) and not InMemory.of(value):
        return value
    dataset = open_dataset(value)
    is_latest = dataset.path == dataset.home and latest_record(dataset.path) == dataset.record
    if not is_latest or is_cached(dataset.path):
        dataset = save(dataset, Run(output_folder(dataset.record.command, dataset.fingerprint)))
    return dataset.name
