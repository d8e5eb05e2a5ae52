"""The stages for recipe files: one runs them, and one hands out the ready ones."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from synth.data.dataset import Dataset
from synth.data.garbage import STAGES
from synth.data.outputs import output_folder
from synth.data.record import holds_record
from synth.data.storage import Location, write_new
from synth.data.versions import split_version
from synth.engine.measure import PAGE
from synth.engine.options import ONE_OR_MANY, AnyPath, Role, Scope, option_key, scope_of
from synth.engine.recipe import Recipe, run_recipe, shared_options, step_name
from synth.engine.recipe_file import locate, parse_inline, read_yaml
from synth.engine.stage import Run, Stage
from synth.errors import SynthError, unknown
from synth.option_names import as_recipe_key, errors_spelt
from synth.report.schema import Report

Written = dict[str, Any]


class RunRecipe(Stage):
    """Run a YAML recipe. Finished stages whose options and inputs are unchanged are reused."""

    name = "run"
    applies_where = True

    recipe: Annotated[Path, Role.POSITIONAL]
    """A YAML file, or the name of a built-in recipe. Paths in a file are relative to its folder."""
    source: AnyPath | None = Field(None, alias="from")
    """The input of the first stage, replacing the one that the recipe gives."""
    changes: Annotated[list[str], ONE_OR_MANY] = Field([], alias="set")
    """Override options of the recipe, each as STAGE.OPTION=VALUE with a YAML value: `kws.words=alexa`."""

    _ran: dict[str, Stage] = PrivateAttr(default_factory=dict)
    _in_studio: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _note_who_asks(self, info: ValidationInfo) -> Self:
        self._in_studio = scope_of(info).admit is not None
        return self

    def default_out(self) -> Location | None:
        return self._read().out or output_folder(
            self.name, locate(self.recipe).resolve(), super().default_out()
        )

    def run(self, run: Run) -> Dataset:
        """A recipe may name code only if the user gave its path, and not another recipe or a page."""
        recipe = self._read()
        if self.recipe.is_file() and run.step is None and not self._in_studio:
            recipe.allow_code(self.recipe.parent)
        if self.source:
            recipe.stages[0] = _reading(recipe.stages[0], self.source)
        if self.where:
            _first_reader(recipe)["where"] = self.where
        for change in self.changes:
            _apply(change, recipe.stages)
        typed = (option.key for option in self.declared_options() if option.name in self.model_fields_set)
        flags, run = {"out", *typed}, replace(run, out=run.out or recipe.out)
        with errors_spelt(lambda key, value: None if key in flags else as_recipe_key(key, value)):
            return run_recipe(recipe, run, shared_options(self), self._ran)

    def _read(self) -> Recipe:
        path = locate(self.recipe)
        given = {key.lower(): value for key, value in read_yaml(path).items() if value is not None}
        folder = path.parent if path == self.recipe else Path()
        try:
            recipe = Recipe.build({"name": path.stem} | given, Scope(folder=folder))
        except SynthError as error:
            raise SynthError(f"{path}: {error}") from None
        recipe.stages = [{option_key(key): value for key, value in stage.items()} for stage in recipe.stages]
        return recipe

    def advice(self, out: Location) -> list[str]:
        """That of the last dataset's stage, and of each stage that made something else."""
        last = [name for name, stage in self._ran.items() if stage.makes_dataset][-1:]
        done = tuple(f"synth {stage.name} " for stage in self._ran.values() if not stage.makes_dataset)
        lines = [line for name in last for line in self._ran[name].advice(out) if not line.startswith(done)]
        for name, stage in self._ran.items():
            place = out / STAGES / name
            if not stage.makes_dataset and place.exists():
                lines += stage.advice(place) or [f"The result of {name} is in {place}."]
        lines += [f"Open {out / PAGE} for every stage's report."] * (out / PAGE).exists()
        return [*lines, f"Each stage's own result is in {out / STAGES}."]


def _reading(first: Written, source: Location) -> Written:
    first = {key: value for key, value in first.items() if key not in ("from", "source")}
    if holds_record(split_version(source)[0]) and first.get("stage") == "ingest":
        return {"name": first.get("name", "ingest"), "stage": "mix", "real": str(source)}
    return first | {"from": str(source)}


def _first_reader(recipe: Recipe) -> Written:
    for stage in recipe.stages:
        if recipe.stage_class(str(stage.get("stage"))).reads_datasets():
            return stage
    raise SynthError("No stage of the recipe reads a dataset, so --where has nothing to filter.")


def _apply(change: str, stages: list[Written]) -> None:
    target, equals, value = change.partition("=")
    name, _, option = target.strip().partition(".")
    if not (equals and option):
        raise SynthError(f"Write --set STAGE.OPTION=VALUE, as in kws.words=alexa, not '{change}'.")
    named = {step_name(stage): stage for stage in stages}
    if name not in named:
        raise unknown("stage name", name, named)
    named[name][option_key(option)] = parse_inline(value, target)


class CopyRecipe(Stage):
    """Print a built-in recipe, or copy it to the file given by --out so that you can edit it."""

    name = "recipe"
    makes_dataset = False

    recipe: Annotated[Path, Role.POSITIONAL]
    """The name of the recipe, such as wake-word."""

    def run(self, run: Run) -> Report:
        text = locate(self.recipe).read_text("utf-8")
        if run.out is None:
            return Report(title=f"# {self.recipe}", data={"recipe": text}, notes=text.splitlines())
        write_new(run.out, text.encode())
        return Report(title=f"Wrote {run.out}", data={"recipe": text, "path": str(run.out)})

    def advice(self, out: Location) -> list[str]:
        return [f"Edit it, then: synth run {shlex.quote(str(out))} --out DS"]
