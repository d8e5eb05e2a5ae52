"""`synth update`: a dataset's whole lineage, done again on its sources as they are now."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from synth import progress
from synth.data.changes import own_options
from synth.data.dataset import Dataset
from synth.data.garbage import WORK, delete, files_in
from synth.data.record import IN_MEMORY, PLACEMENT
from synth.data.storage import locate
from synth.data.tombstones import tombstones_in
from synth.engine import registry
from synth.engine.claim import locked
from synth.engine.generator import Generator
from synth.engine.held_out_inputs import NOT_HELD_OUT, without_held_out
from synth.engine.options import DatasetPath, Role, Scope, open_stored
from synth.engine.recipe import Recipe, run_recipe
from synth.engine.stage import Run, Stage, local_paths
from synth.engine.unpackaged import maker_class
from synth.engine.views import VIEWS, save, viewed_again
from synth.errors import SynthError, some


class Update(Stage):
    """Read a dataset's sources again, and make its next version. Only what changed is done again."""

    name = "update"

    source: Annotated[DatasetPath, Role.POSITIONAL] = Field(alias="from")
    """The dataset to update. The new version is written into its folder."""

    def default_out(self) -> None:
        return None

    def run(self, run: Run) -> Dataset:
        if run.out is not None and run.out.resolve() != self.source.resolve():
            raise SynthError("`synth update` writes into the dataset's own folder. Leave out --out.")
        if "seed" in self.model_fields_set:
            raise SynthError("`synth update` keeps each stage's seed. To change one, run its command again.")
        latest = open_stored(self.source, latest_only=True)
        run = replace(run, out=self.source, forgotten=frozenset(tombstones_in([latest])))
        placement = {name: getattr(self, name) for name in PLACEMENT}
        if recipe := _relocated(latest.record.recipe, latest):
            written = Recipe.build({name: recipe[name] for name in ("name", "folder", "seed", "stages")})
            given = {name: value for name, value in placement.items() if name in self.model_fields_set}
            result = run_recipe(written, run, given)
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
        self._options = {each.fingerprint: _relocated(each.record.options, latest) for each in latest.lineage}

    def result(self) -> Dataset:
        """Real rows come first, so that every generator knows all that is held out."""
        members = self._latest.lineage
        sources = [
            locate(self._options[each.fingerprint]["from"])
            for each in members
            if each.record.kind == "ingest"
        ]
        if sources and not any(source.exists() for source in sources):
            why = f"{some(sources)} is gone. Put it back, or run the commands again with its new path."
            if all(source.name.endswith(IN_MEMORY) for source in sources):
                why = "it was made from data in memory. Make the same calls again on the new data."
            raise SynthError(f"There is nothing to update {self._latest.name} from: {why}")
        for member in sorted(members, key=lambda each: (_has_generator(each), len(each.lineage))):
            self._settle(member)
        return self._now[self._latest.fingerprint]

    def _settle(self, member: Dataset) -> Dataset:
        """Two versions of one dataset in the lineage become one, so that they hold out the same rows."""
        if member.fingerprint not in self._now:
            newest = max(self._twins(member), key=lambda twin: twin.record.created)
            self._now[member.fingerprint] = now = (
                self._redone(member) if newest is member else self._settle(newest)
            )
            if (
                self._is_stale(member)
                if member.record.stage == NOT_HELD_OUT
                else now.fingerprint != member.fingerprint
            ):
                self._changed.add(member.fingerprint)
        return self._now[member.fingerprint]

    def _twins(self, member: Dataset) -> list[Dataset]:
        def as_now(each: Dataset) -> object:
            inputs = [name in self._now and self._now[name].fingerprint for name in each.record.inputs]
            return each.record.stage, inputs, own_options(each.record)

        return [each for each in self._latest.lineage if as_now(each) == as_now(member)]

    def _is_stale(self, member: Dataset) -> bool:
        return bool(self._changed & {*member.record.inputs})

    def _redone(self, member: Dataset) -> Dataset:
        record, options = member.record, self._options[member.fingerprint]
        if record.stage == NOT_HELD_OUT:
            return self._now[record.inputs[0]]
        if record.kind == "ingest" and not locate(options["from"]).exists():
            progress.remark(f"{options['from']} is gone, so its rows stay as they were.")
            return member
        if record.kind != "ingest" and not self._is_stale(member) and not any(local_paths(options)):
            return member
        if record.stage in VIEWS:
            view = viewed_again(record, self._now[record.inputs[0]])
            return save(view, self._run) if member is self._latest else view
        stage = self._stage(member, options)
        if stage.is_in(record):
            return member
        out = self._run.folder if member is self._latest else self._run.folder / WORK / member.fingerprint
        result = stage.run(replace(self._run, out=out, step=record.stage, earlier=member))
        assert isinstance(result, Dataset)
        return result

    def _stage(self, member: Dataset, options: dict[str, Any]) -> Stage:
        name = member.record.stage
        if options.get("embeddings"):
            raise SynthError(
                f"'{name}' was given precomputed embeddings, which new rows lack. Run it again yourself."
            )
        scope = Scope(lambda reference: self._now[reference["dataset"]], admit=self._run.admit)
        try:
            kind = maker_class(member.record, registry.COMMANDS, registry.GENERATORS)
            stage = kind.restored(options | self._placement, scope)
        except SynthError as error:
            raise SynthError(f"'{name}' cannot run again: {error}") from None
        if isinstance(stage, Generator) and any(each.record.stage == NOT_HELD_OUT for each in member.inputs):
            return without_held_out(stage, [*stage.inputs(), *self._now.values()])
        return stage


def _has_generator(dataset: Dataset) -> bool:
    return any(member.record.kind == "generator" for member in dataset.lineage)


def _relocated(stored: Any, dataset: Dataset) -> Any:
    """Options with each path where it lies now, if it was moved or copied together with the dataset."""
    if isinstance(stored, dict):
        return {name: _relocated(value, dataset) for name, value in stored.items()}
    if isinstance(stored, list):
        return [_relocated(value, dataset) for value in stored]
    if isinstance(stored, str) and Path(stored).is_absolute() and isinstance(dataset.path, Path):
        for home in dataset.record.homes:
            with suppress(ValueError, OSError):  # on another drive, or not a path at all
                moved = os.path.normpath(dataset.path / os.path.relpath(stored, home))
                if Path(home) != dataset.path and Path(moved).exists():
                    return moved
    return stored
