"""Recipes: stages in order, each reused while its options and inputs stay the same."""

import re
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import yaml
from pydantic import Field, PrivateAttr

from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.garbage import STAGES
from synth.data.record import PLACEMENT, Record, read_record
from synth.data.storage import Location, write_whole
from synth.data.versions import latest_record, split_version
from synth.engine import registry
from synth.engine.claim import claimed
from synth.engine.generator import Generator
from synth.engine.held_out_inputs import without_held_out
from synth.engine.measure import PAGE
from synth.engine.options import AnyPath, LocalPath, Options, Scope, open_dataset
from synth.engine.output import begin, publish
from synth.engine.stage import Run, Stage
from synth.engine.unpackaged import from_file, generator_class, names_code
from synth.errors import SynthError, unknown
from synth.report.page import page
from synth.report.schema import Report, joined

STEP_NAME = re.compile(r"\w[\w-]{0,63}")
SHARED = ("seed", *PLACEMENT)


@dataclass(frozen=True)
class Step:
    name: str
    kind: type[Stage]
    options: dict[str, Any]

    @property
    def stage(self) -> str:
        return self.kind.name


def step_name(written: dict[str, Any]) -> str:
    """By default that of its stage, which for `FILE.py:NAME` is the last part."""
    return str(written.get("name") or str(written.get("stage")).rpartition(":")[2].lower())


class Recipe(Options):
    name: str
    """Runs with one name make versions of one dataset. A file's default is its own name."""
    out: AnyPath | None = None
    folder: LocalPath = Field(Path(), validate_default=True)
    """Where the stages' relative paths start: by default, the recipe's own folder."""
    seed: int = 0
    stages: list[dict[str, Any]] = Field(min_length=1)

    _code_folder: Path | None = PrivateAttr(None)
    _from_files: dict[str, type[Stage]] = PrivateAttr(default_factory=dict)

    def allow_code(self, folder: Path) -> None:
        """Let stages name Python files, from this folder. Only for a file that the user runs by its path."""
        self._code_folder = folder

    def stage_class(self, written: str) -> type[Stage]:
        if not names_code(written):
            return cast(type[Stage], registry.stage_class(written.lower()))
        if self._code_folder is None:
            raise SynthError(
                f"{written} is code, which runs only when you name the recipe's file: `synth run FILE.yaml`."
            )
        if written not in self._from_files:
            self._from_files[written] = generator_class(from_file(written, self._code_folder))
        return self._from_files[written]

    def steps(self, shared: dict[str, Any]) -> list[Step]:
        steps: list[Step] = []
        for number, written in enumerate(self.stages, 1):
            options = {key.lower(): value for key, value in written.items() if value is not None}
            if "stage" not in options:
                raise SynthError(f"Stage {number} of the recipe needs the key 'stage', such as `stage: tts`.")
            name, stage = step_name(options), str(options.pop("stage"))
            options.pop("name", None)
            if not STEP_NAME.fullmatch(name) or name in (step.name for step in steps):
                raise SynthError(f"Stage {number} needs a 'name' of its own, in letters, digits, - and _.")
            try:
                kind = self.stage_class(stage)
            except SynthError as error:
                raise SynthError(f"Stage '{name}': {error}") from None
            steps.append(Step(name, kind, {"seed": self.seed} | options | shared))
        return steps


def run_recipe(
    recipe: Recipe, run: Run, shared: dict[str, Any], ran: dict[str, Stage] | None = None
) -> Dataset:
    """Run the stages inside `run.out`, which then becomes the last dataset that they made.

    Each is entered in `ran` under its name.
    """
    folder, scope = recipe.folder, Scope(folder=recipe.folder, admit=run.admit)
    steps = _checked(recipe.steps(shared), scope)
    out, seed = run.folder, shared.get("seed", recipe.seed)
    written = {"name": recipe.name, "folder": str(folder), "seed": seed, "stages": recipe.stages}
    datasets: dict[str, Dataset] = {}
    reports: dict[str, Any] = {}

    def resolve(reference: Any) -> Dataset:
        return datasets[reference] if reference in datasets else open_dataset(scope.find(reference))

    begun = Record(kind="recipe", stage="run", job=digest("recipe", written), recipe=written)
    with claimed(run, begun.command, is_recipe=True) as latest:
        previous, forgotten = run.earlier_or(latest), frozenset(run.tombstones(latest))
        run.processes.on_main(lambda: begin(out, begun))
        places = {}
        for step in steps:
            stage = step.kind.build(step.options, replace(scope, open=resolve))
            if isinstance(stage, Generator):
                stage = without_held_out(stage, [*stage.inputs(), *datasets.values()])
            places[step.name] = place = out / STAGES / f"{step.name}-{stage.job()[:8]}"
            earlier = _earlier(out, previous, step)
            result = stage.run(
                Run(place, run.processes, step.name, earlier=earlier, forgotten=forgotten, admit=run.admit)
            )
            run.processes.on_main(partial(_point_at, place, step.name))
            if ran is not None:
                ran[step.name] = stage
            if isinstance(result, Dataset):
                datasets[step.name] = result
                if own := result.record.reports.get(step.stage):
                    reports[step.name] = own
            else:
                reports[step.name] = result.model_dump(mode="json")
        made = {
            "places": {name: place.name for name, place in places.items()},
            "datasets": {name: dataset.fingerprint for name, dataset in datasets.items()},
        }
        last = [*datasets.values()][-1]
        record = last.record.model_copy(update={"recipe": written | made, "reports": reports})
        record.forgotten = sorted({*record.forgotten, *forgotten})
        run.processes.on_main(lambda: _write_pages(out, written, reports))
        run.processes.on_main(lambda: publish(last, out, record, begun.job))
    return Dataset(out)


def _earlier(out: Location, previous: Dataset | None, step: Step) -> Dataset | None:
    """What this step made last time. If its folder is gone, the last version's lineage has it."""
    recipe, home = (previous.record.recipe or {}, previous.path) if previous is not None else ({}, out)
    for name in (recipe.get("places", {}).get(step.name), step.name):
        record = latest_record(place := home / STAGES / name) if name else None
        if record and step.stage in (record.stage, record.command):
            return Dataset(place.resolve())
    members = [] if previous is None else previous.lineage
    named = [member for member in members if member.fingerprint == recipe.get("datasets", {}).get(step.name)]
    alike = [member for member in members if member.record.stage == step.stage]
    return next(iter(named or alike * (len(alike) == 1)), None)


def stage_folders(out: Location, nested: bool = False) -> list[Location]:
    """Those of every run of the recipe, without the links to them. A stage may be a recipe itself."""
    found = [place for place in out.glob(f"{STAGES}/[!.]*") if place.is_dir() and not _is_link(place)]
    return [*found, *(inner for place in found if nested for inner in stage_folders(place, nested))]


def current_stages(out: Location) -> set[str]:
    """The names of the folders that the last run used. A record of format 1 leaves that to the links."""
    recipe = read_record(out).recipe or {}
    linked = {place.resolve().name for place in out.glob(f"{STAGES}/*") if _is_link(place)}
    return linked | {*recipe.get("places", {}).values(), *recipe.get("places", {})}


def _is_link(place: Location) -> bool:
    return isinstance(place, Path) and place.is_symlink()


def _point_at(place: Location, name: str) -> None:
    """`stages/NAME` leads to the stage's latest result, where the file system has links."""
    if not isinstance(place, Path):
        return
    with suppress(OSError):
        place.with_name(name).unlink(missing_ok=True)
        if place.exists():
            place.with_name(name).symlink_to(place.name, target_is_directory=True)


def _checked(steps: list[Step], scope: Scope) -> list[Step]:
    """Find every mistake before anything runs. A stage with no `from` reads the latest dataset."""
    made: list[str] = []

    def exists(reference: Any) -> Any:
        if not isinstance(reference, str | Path):
            raise SynthError(f"Expected a stage's name or a path, not {reference!r}.")
        if reference not in made and not (found := split_version(scope.find(reference))[0]).exists():
            is_name = made and STEP_NAME.fullmatch(str(reference))
            hint = f" {unknown('stage name', str(reference), made)}" if is_name else ""
            raise SynthError(f"{found} does not exist.{hint}")
        return reference

    for step in steps:
        try:
            source = step.kind.model_fields.get("source")
            if made and source and source.is_required() and not {"from", "source"} & {*step.options}:
                step.options["from"] = made[-1]
            step.kind.precheck(step.options, replace(scope, open=exists))
        except SynthError as error:
            raise SynthError(f"Stage '{step.name}': {error}") from None
        if step.kind.makes_dataset:
            made.append(step.name)
    if not made:
        raise SynthError("The recipe makes no dataset. Start it with a stage such as `ingest`.")
    return steps


def _write_pages(out: Location, recipe: dict[str, Any], reports: dict[str, Any]) -> None:
    write_whole(out / "recipe.yaml", yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True).encode())
    if reports:
        parts = {name: Report.model_validate(report) for name, report in reports.items()}
        write_whole(out / PAGE, page(joined(recipe["name"], parts)).encode())
    else:
        (out / PAGE).unlink(missing_ok=True)


class Preset(Stage):
    """A stage that is a recipe of other stages, written from its options."""

    @abstractmethod
    def recipe(self) -> Recipe: ...

    def run(self, run: Run) -> Dataset:
        return run_recipe(self.recipe(), run, shared_options(self))


def shared_options(stage: Stage) -> dict[str, Any]:
    """The options that every stage has, where the user set them for the whole recipe."""
    return {name: getattr(stage, name) for name in SHARED if name in stage.model_fields_set}
