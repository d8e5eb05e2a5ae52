"""`synth forget`: erasing rows, and all that was made from them, for good."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from synth.commands.forget_leftovers import erase_from_cache, erase_from_sheets, is_only_a_report, made_from
from synth.commands.forget_matches import named_samples
from synth.data.condition import Condition
from synth.data.dataset import Dataset, lineage_of
from synth.data.garbage import WORK, delete, files_in
from synth.data.keys import KeySet
from synth.data.lineage import id_keys
from synth.data.record import holds_record
from synth.data.results import note_result
from synth.data.storage import Location
from synth.data.tombstones import tombstones_in
from synth.data.versions import all_versions, latest_record
from synth.engine.claim import LOCK, locked_with_updates
from synth.engine.erasure import Erasure, erase
from synth.engine.measure import Measure
from synth.engine.options import ONE_OR_MANY, DatasetPath, Role, open_stored
from synth.engine.recipe import stage_folders
from synth.engine.replay import generator_of
from synth.errors import SynthError, some
from synth.report.schema import Report, Table

MOST_LISTED = 100_000


class Forget(Measure):
    """Permanently erase rows, and everything generated from them, from all versions and from the cache."""

    name = "forget"
    uses_device = saves_report = False
    applies_where = True

    datasets: Annotated[list[DatasetPath], ONE_OR_MANY, Role.POSITIONAL] = Field(min_length=1)
    """The datasets to erase the rows from."""
    where: str
    """A SQL condition that selects the rows to erase, such as "group = 'ann'"."""
    yes: bool = False
    """Really erase the rows. Without this, the command only shows what would be erased."""

    def measure(self, device: str) -> Report:
        named = [*dict.fromkeys(open_stored(path, latest_only=True).path.resolve() for path in self.datasets)]
        with ExitStack() as stack:
            for folder in named if self.yes else ():
                stack.enter_context(locked_with_updates(folder))
            stages = [stage for folder in named for stage in stage_folders(folder, nested=True)]
            versions = {folder: all_versions(folder) for folder in (*named, *filter(latest_record, stages))}
            erasure = self._erasure([versions[folder][-1] for folder in named], versions)
            others = [stage for stage in stages if stage not in versions]
            discarded = [stage for stage in others if holds_record(stage) or is_only_a_report(stage)]
            elsewhere = made_from(erasure, [*versions, *discarded], [s for s in others if s not in discarded])
            report = self._report(erasure, {folder: versions[folder] for folder in named}, elsewhere)
            if self.yes and len(erasure.keys):
                report.notes += erase_from_cache(erasure)
                for folder in versions:
                    erase_from_sheets(folder, erasure)
                    delete((file for file in files_in(folder / WORK) if file != folder / WORK / LOCK), folder)
                    erase(folder, erasure)
                for stage in discarded:
                    delete(files_in(stage), stage.parent)
                for folder in named:
                    note_result(folder, Dataset(folder).record.command, [Dataset(folder)])
        return report

    def _erasure(self, latest: list[Dataset], versions: dict[Location, list[Dataset]]) -> Erasure:
        """Rows that were erased from one of the datasets before go from the others too."""
        datasets = [version for own in versions.values() for version in own]
        named = named_samples(
            Condition(self.where), latest, [each for each in datasets if each not in latest]
        )
        erasure = Erasure.of(datasets, named, tombstones_in(datasets))
        pooled = [id_keys(maker.stored_rows) for maker in lineage_of(datasets) if _pools_any(maker, erasure)]
        return replace(erasure, keys=KeySet([erasure.keys.keys, *pooled])) if pooled else erasure

    def _report(
        self, erasure: Erasure, named: dict[Location, list[Dataset]], elsewhere: dict[str, str]
    ) -> Report:
        real, generated, files = _counted(erasure)
        datasets: list[dict[str, Any]] = [
            {"path": str(folder), "version": each.record.version, "rows": len(each)}
            | {"erased": int(erasure.mask(each.rows).sum())}
            for folder, versions in named.items()
            for each in versions
        ]
        data: dict[str, Any] = {
            "erased": self.yes and bool(real + generated),
            "rows": real + generated,
            "real": real,
        }
        data |= {"descendants": generated, "files": files, "datasets": datasets}
        report = Report(title=f'No row matches "{self.where}". Nothing was erased.', data=data)
        report.data["elsewhere"] = [{"path": path, "stage": stage} for path, stage in elsewhere.items()]
        if real + generated:
            verb = "Erased" if self.yes else "This would erase"
            report.title = f"{verb} {real:,} real and {generated:,} generated rows"
            lines = [
                [f"{d['path']}@{d['version']}", f"{d['erased']:,}", f"{d['rows'] - d['erased']:,}"]
                for d in datasets
            ]
            report.tables.append(Table(headings=["version", "rows erased", "rows kept"], rows=lines))
        if elsewhere:
            lines = [[*pair] for pair in elsewhere.items()]
            report.tables.append(
                Table(title="Other results that used these rows", headings=["path", "made by"], rows=lines)
            )
            report.notes.append(
                "The other results are not changed. Run `synth forget` on the datasets among them too. "
                "Delete the exports, models and reports, and make them again."
            )
        if unchecked := _unchecked(erasure):
            report.notes.append(
                f"Synth cannot load the generator {some(unchecked)}, so it goes by the parents that its rows "
                "name. If every sample draws on the whole input, erase the generator's other rows too."
            )
        if files:
            report.notes.append(f"The rows came from: {some(files, 10)}. Your own files are never changed.")
        if real + generated and not self.yes:
            report.notes.append("Nothing has been erased yet. Add --yes to erase them. It cannot be undone.")
        return report


def _counted(erasure: Erasure) -> tuple[int, int, list[str]]:
    """The numbers of real and of generated samples, and the names of the real ones' files."""
    origins, files, seen = Counter[str](), dict[str, None](), KeySet()
    for rows in map(erasure.rows_in, lineage_of(erasure.datasets)):
        rows, seen = rows.subset(~seen.contains(id_keys(rows))), KeySet([seen.keys, id_keys(rows)])
        origins.update({cell["origin"]: cell["count"] for cell in rows.count_by("origin")})
        files |= dict.fromkeys(row.get("file") for row in rows.slice(0, MOST_LISTED, ["file"]).to_pylist())
    return origins["real"], origins.total() - origins["real"], [*filter(None, files)]


def _pools_any(maker: Dataset, erasure: Erasure) -> bool:
    """Whether every row of a generator may hold something of an erased one."""
    if maker.record.kind != "generator":
        return False
    return any(erasure.mask(pool.training_rows).any() for pool in _pools_of(maker) or ())


def _pools_of(maker: Dataset) -> list[Dataset] | None:
    """None if its generator cannot be loaded, as when a plug-in is not installed."""
    try:
        return generator_of(maker).pools()
    except SynthError:
        return None


def _unchecked(erasure: Erasure) -> list[str]:
    """The generators that were given an erased row, and cannot be asked what they did with it."""
    makers = (member for member in lineage_of(erasure.datasets) if member.record.kind == "generator")
    given = (maker for maker in makers if any(erasure.mask(each.rows).any() for each in maker.inputs))
    return sorted({maker.record.stage for maker in given if _pools_of(maker) is None})
