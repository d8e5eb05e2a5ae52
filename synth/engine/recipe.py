"""Recipes: stages in order, each reused while its options and inputs stay the same."""

import re
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field

from synth import progress
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.record import Record
from synth.data.storage import Location, write_whole
from synth.engine import registry
from synth.engine.generator import Generator
from synth.engine.held_out_inputs import without_held_out
from synth.engine.measure import PAGE
from synth.engine.options import AnyPath, LocalPath, Options, Scope, open_dataset
from synth.engine.output import adopt, claimed, link_files, remove_unused
from synth.engine.stage import Run, Stage
from synth.errors import SynthError, unknown
from synth.report.page import page
from synth.report.schema import Report, joined

STEP_NAME = re.compile(r"\w[\w-]{0,63}")
SHARED = ("seed", "device", "batch_size", "workers")


@dataclass(frozen=True)
class Step:
    name: str
    stage: str
    options: dict[str, Any]


class Recipe(Options):
    name: str
    """Runs with one name and seed may share an output folder. A file's default is its own name."""
    out: AnyPath | None = None
    folder: LocalPath = Field(Path(), validate_default=True)
    """Where the stages' relative paths start: by default, the recipe's own folder."""
    seed: int = 0
    stages: list[dict[str, Any]] = Field(min_length=1)

    def steps(self, shared: dict[str, Any]) -> list[Step]:
        steps: list[Step] = []
        for number, written in enumerate(self.stages, 1):
            options = {key.lower(): value for key, value in written.items() if value is not None}
            if "stage" not in options:
                raise SynthError(f"Stage {number} of the recipe needs the key 'stage', such as `stage: tts`.")
            stage = str(options.pop("stage")).lower()
            name = str(options.pop("name", stage))
            if not STEP_NAME.fullmatch(name) or name in (step.name for step in steps):
                raise SynthError(f"Stage {number} needs a 'name' of its own, in letters, digits, - and _.")
            steps.append(Step(name, stage, {"seed": self.seed} | options | shared))
        return steps


def run_recipe(
    recipe: Recipe, run: Run, shared: dict[str, Any], ran: dict[str, Stage] | None = None
) -> Dataset:
    """Run the stages inside `run.out`, which then becomes the last dataset that they made.

    Each is entered in `ran` under its name.
    """
    folder = recipe.folder
    steps = _checked(recipe.steps(shared), folder)
    out, seed = run.folder, shared.get("seed", recipe.seed)
    job = digest("recipe", recipe.name, seed)
    written = {"name": recipe.name, "folder": str(folder), "seed": seed, "stages": recipe.stages}
    datasets: dict[str, Dataset] = {}
    reports: dict[str, Any] = {}

    def resolve(reference: Any) -> Dataset:
        return (
            datasets[reference]
            if reference in datasets
            else open_dataset(Scope(folder=folder).find(reference))
        )

    with claimed(run, job) as earlier:
        if not earlier:
            begun = Record(kind="recipe", stage="run", job=job, recipe={"job": job, "name": recipe.name})
            run.processes.on_main(lambda: begun.write(out))
        for step in steps:
            stage = registry.stage_class(step.stage).build(step.options, Scope(resolve, folder))
            if isinstance(stage, Generator):
                stage = without_held_out(stage, [*stage.inputs(), *datasets.values()])
            place = out / "stages" / f"{step.name}-{stage.job()[:8]}"
            result = stage.run(Run(place, run.processes, step.name))
            run.processes.on_main(partial(_point_at, place, step.name))
            if ran is not None:
                ran[step.name] = stage
            if isinstance(result, Dataset):
                datasets[step.name] = result
                if own := result.record.reports.get(step.stage):
                    reports[step.name] = own
            else:
                reports[step.name] = result.model_dump(mode="json")
        last = [*datasets.values()][-1]
        if earlier and earlier.fingerprint not in ("", last.fingerprint) and run.processes.is_main:
            progress.say(f"This replaces the earlier result in {out}. Its samples stay under stages/.")
        run.processes.on_main(lambda: _publish(last, out, written, job, reports))
    return Dataset(out)


def _point_at(place: Location, name: str) -> None:
    """`stages/NAME` leads to the stage's latest result, where the file system has links."""
    if not isinstance(place, Path):
        return
    with suppress(OSError):
        place.with_name(name).unlink(missing_ok=True)
        if place.exists():
            place.with_name(name).symlink_to(place.name, target_is_directory=True)


def _checked(steps: list[Step], folder: Path) -> list[Step]:
    """Find every mistake before anything runs. A stage with no `from` reads the latest dataset."""
    made: list[str] = []

    def exists(reference: Any) -> Any:
        if not isinstance(reference, str | Path):
            raise SynthError(f"Expected a stage's name or a path, not {reference!r}.")
        if reference not in made and not (found := Scope(folder=folder).find(reference)).exists():
            is_name = made and STEP_NAME.fullmatch(str(reference))
            hint = f" {unknown('stage name', str(reference), made)}" if is_name else ""
            raise SynthError(f"{found} does not exist.{hint}")
        return reference

    for step in steps:
        try:
            stage = registry.stage_class(step.stage)
            source = stage.model_fields.get("source")
            if made and source and source.is_required() and not {"from", "source"} & {*step.options}:
                step.options["from"] = made[-1]
            registry.stage_class(step.stage).precheck(step.options, Scope(exists, folder))
        except SynthError as error:
            raise SynthError(f"Stage '{step.name}': {error}") from None
        if stage.makes_dataset:
            made.append(step.name)
    if not made:
        raise SynthError("The recipe makes no dataset. Start it with a stage such as `ingest`.")
    return steps


def _publish(last: Dataset, out: Location, recipe: dict[str, Any], job: str, reports: dict[str, Any]) -> None:
    adopt(out, last.lineage[:-1])
    link_files(last, out, out)
    write_whole(out / "recipe.yaml", yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True).encode())
    if reports:
        parts = {name: Report.model_validate(report) for name, report in reports.items()}
        write_whole(out / PAGE, page(joined(recipe["name"], parts)).encode())
    else:
        (out / PAGE).unlink(missing_ok=True)
    last.record.model_copy(update={"recipe": recipe | {"job": job}, "reports": reports}).write(out)
    remove_unused(Dataset(out))


class Preset(Stage):
    """A stage that is a recipe of other stages, written from its options."""

    @abstractmethod
    def recipe(self) -> Recipe: ...

    def run(self, run: Run) -> Dataset:
        return run_recipe(self.recipe(), run, shared_options(self))


def shared_options(stage: Stage) -> dict[str, Any]:
    """The options that every stage has, where the user set them for the whole recipe."""
    return {name: getattr(stage, name) for name in SHARED if name in stage.model_fields_set}
