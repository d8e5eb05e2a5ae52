"""`synth update`: a dataset's whole lineage, done again on its sources as they are now."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from synth import progress
from synth.data.condition import WHERE, Condition
from synth.data.dataset import Dataset
from synth.data.garbage import WORK, delete, files_in
from synth.data.storage import Location, locate
from synth.engine import registry
from synth.engine.claim import locked
from synth.engine.generator import Generator
from synth.engine.held_out_inputs import NOT_HELD_OUT, without_held_out
from synth.engine.options import DatasetPath, Role, Scope, open_stored
from synth.engine.recipe import Recipe, run_recipe
from synth.engine.stage import PLACEMENT, Run, Stage, local_paths
from synth.errors import SynthError, some


class Update(Stage):
    """Read a dataset's sources again, and make its next version. Only what changed is done again."""

    name = "update"

    source: Annotated[DatasetPath, Role.POSITIONAL] = Field(alias="from")
    """The dataset."""

    def run(self, run: Run) -> Dataset:
        if run.out is not None and run.out.resolve() != self.source.resolve():
            raise SynthError(
                "`synth update` writes the next version into the dataset's own folder. Leave out --out."
            )
        latest, run = open_stored(self.source, latest_only=True), run.into(self.source)
        placement = {name: getattr(self, name) for name in PLACEMENT}
        if recipe := latest.record.recipe:
            written = Recipe.build({name: recipe[name] for name in ("name", "folder", "seed", "stages")})
            result = run_recipe(
                written, run, {k: v for k, v in placement.items() if k in self.model_fields_set}
            )
        else:
            with ExitStack() as stack:
                run.processes.on_main(lambda: stack.enter_context(locked(run.folder / WORK)))
                result = _Rebuild(latest, run, placement).result()
            run.processes.on_main(lambda: delete(files_in(latest.path / WORK), latest.path))
        if result.record.version == latest.record.version and run.processes.is_main:
            progress.say("Nothing has changed.")
        return result


class _Rebuild:
    """Each stage runs with its last result at hand. All but the last write into a working folder."""

    def __init__(self, latest: Dataset, run: Run, placement: dict[str, Any]) -> None:
        self._latest, self._run, self._placement = latest, run, placement
        self._now: dict[str, Dataset] = {}
        self._changed: set[str] = set()

    def result(self) -> Dataset:
        """Real rows come first, so that every generator knows all that is held out."""
        sources = [_source_of(member) for member in self._latest.lineage if member.record.kind == "ingest"]
        if sources and not any(source.exists() for source in sources):
            raise SynthError(f"There is nothing to update {self._latest.name} from: {some(sources)} is gone.")
        for member in sorted(self._latest.lineage, key=_has_generator):
            self._now[member.fingerprint] = now = self._redone(member)
            if now.fingerprint != member.fingerprint and (
                member.record.stage != NOT_HELD_OUT or self._is_stale(member)
            ):
                self._changed.add(member.fingerprint)
        return self._now[self._latest.fingerprint]

    def _is_stale(self, member: Dataset) -> bool:
        return bool(self._changed & {*member.record.inputs})

    def _redone(self, member: Dataset) -> Dataset:
        record = member.record
        if record.stage == NOT_HELD_OUT:
            return self._now[record.inputs[0]]
        if record.kind == "ingest" and not _source_of(member).exists():
            progress.remark(f"{_source_of(member)} is gone, so its rows stay as they were.")
            return member
        if record.kind != "ingest" and not self._is_stale(member) and not any(local_paths(record.options)):
            return member
        if record.stage == WHERE:
            condition, source = Condition(record.options["condition"]), self._now[record.inputs[0]]
            return condition.view(source, *condition.masks([source.rows]))
        stage = self._stage(member)
        if stage.is_in(record):
            return member
        out = self._run.folder if member is self._latest else self._run.folder / WORK / member.fingerprint
        result = stage.run(replace(self._run, out=out, step=record.stage, earlier=member))
        assert isinstance(result, Dataset)
        return result

    def _stage(self, member: Dataset) -> Stage:
        record = member.record
        if record.options.get("embeddings"):
            raise SynthError(
                f"'{record.stage}' was given ready embeddings, which new rows lack. Run it again yourself."
            )
        options = {name: value for name, value in record.options.items() if name != WHERE} | self._placement
        scope = Scope(lambda reference: self._now[reference["dataset"]])
        try:
            stage: Stage = registry.stage_class(record.stage).build(options, scope)
        except SynthError as error:
            raise SynthError(f"'{record.stage}' cannot run again: {error}") from None
        if isinstance(stage, Generator) and any(each.record.stage == NOT_HELD_OUT for each in member.inputs):
            return without_held_out(stage, [*stage.inputs(), *self._now.values()])
        return stage


def _source_of(ingested: Dataset) -> Location:
    return locate(ingested.record.options["from"])


def _has_generator(dataset: Dataset) -> bool:
    return any(member.record.kind == "generator" for member in dataset.lineage)
