"""`synth forget`: erasing rows, and all that was made from them, for good."""

from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field

from synth.commands.traces import erase_from_cache, erase_from_sheets
from synth.data.condition import Condition
from synth.data.dataset import Dataset, lineage_of
from synth.data.garbage import WORK, delete, files_in
from synth.data.keys import KeySet
from synth.data.lineage import id_keys, makers
from synth.data.record import holds_record
from synth.data.results import KnownResult, known_results, note_result
from synth.data.storage import Location, locate
from synth.data.tombstones import tombstones_in
from synth.data.versions import all_versions, latest_record
from synth.engine.claim import LOCK, locked_with_updates
from synth.engine.erasure import Erasure, erase
from synth.engine.measure import PAGE, REPORT, Measure
from synth.engine.options import ONE_OR_MANY, DatasetPath, Role, open_stored
from synth.engine.recipe import stage_folders
from synth.engine.replay import generator_of
from synth.engine.stage import Run
from synth.errors import SynthError, some
from synth.report.schema import Report, Table

CORRECTED = {"label", "split", "weight", "rejected"}
"""Columns that later stages set right. A condition on one is asked of a row's last state alone."""
MOST_LISTED = 100_000


class Forget(Measure):
    """Erase rows and all their descendants from every version of some datasets, and from the cache."""

    name = "forget"
    uses_device = False

    datasets: Annotated[list[DatasetPath], ONE_OR_MANY, Role.POSITIONAL] = Field(min_length=1)
    """The datasets to erase from."""
    where: str
    """A SQL condition that is true of the rows to erase, such as "group = 'ann'"."""
    yes: bool = False
    """Erase them. Without it, they are only shown."""

    def _narrowed(self, condition: Condition) -> Self:
        return self

    def run(self, run: Run) -> Report:
        if run.out is not None:
            raise SynthError("`synth forget` saves no report. Leave out --out.")
        return super().run(run)

    def measure(self, device: str) -> Report:
        named = [*{open_stored(path, latest_only=True).path.resolve(): 0 for path in self.datasets}]
        with ExitStack() as stack:
            for folder in named if self.yes else ():
                stack.enter_context(locked_with_updates(folder))
            stages = [stage for folder in named for stage in stage_folders(folder)]
            folders = [*named, *filter(latest_record, stages)]
            versions = {folder: all_versions(folder) for folder in folders}
            erasure = self._erasure([version for folder in folders for version in reversed(versions[folder])])
            others = [stage for stage in stages if stage not in folders]
            reports = [stage for stage in others if holds_record(stage) or _is_only_a_report(stage)]
            outside = _made_from(erasure, {*map(str, (*folders, *reports))})
            report = self._report(erasure, {folder: versions[folder] for folder in named}, outside)
            if self.yes and erasure.tombstones:
                erase_from_cache(erasure)
                for folder in folders:
                    erase_from_sheets(folder, erasure)
                for folder in named:
                    unwanted = (folder / WORK, *(stage for stage in reports if stage.parent.parent == folder))
                    delete(
                        (
                            file
                            for each in unwanted
                            for file in files_in(each)
                            if file != folder / WORK / LOCK
                        ),
                        folder,
                    )
                for folder in folders:
                    erase(folder, erasure)
                for folder in named:
                    note_result(folder, Dataset(folder).record.command, [Dataset(folder)])
        return report

    def _erasure(self, datasets: list[Dataset]) -> Erasure:
        """The datasets come newest first. Rows that were erased from one of them go from the others too."""
        condition = Condition(self.where)
        members = [*{m.fingerprint: m for dataset in datasets for m in reversed(dataset.lineage)}.values()]
        tables = [member.stored_rows for member in members]
        last_only = any(CORRECTED & {*condition.columns_in(rows)} for rows in tables)
        seen, matches = KeySet(), []
        for rows, mask in zip(tables, condition.masks(tables), strict=True):
            keys = id_keys(rows)
            matches.append(keys[mask & ~seen.contains(keys)])
            seen = KeySet([seen.keys, keys]) if last_only else seen
        erasure = Erasure.of(datasets, KeySet(matches), tombstones_in(datasets))
        pooled = [id_keys(maker.stored_rows) for maker in members if _pools_any(maker, erasure)]
        return replace(erasure, keys=KeySet([erasure.keys.keys, *pooled])) if pooled else erasure

    def _report(
        self, erasure: Erasure, named: dict[Location, list[Dataset]], outside: list[KnownResult]
    ) -> Report:
        origins, files, seen = Counter[str](), dict[str, None](), KeySet()
        for maker in {m.fingerprint: m for dataset in erasure.datasets for m in makers(dataset)}.values():
            rows = erasure.rows_in(maker)
            rows, seen = rows.subset(~seen.contains(id_keys(rows))), KeySet([seen.keys, id_keys(rows)])
            origins.update({cell["origin"]: cell["count"] for cell in rows.count_by("origin")})
            if maker.record.kind == "ingest":
                files |= dict.fromkeys(rows.slice(0, MOST_LISTED, ["file"])["file"].to_pylist())
        datasets: list[dict[str, Any]] = [
            {
                "path": str(folder),
                "version": v.record.version,
                "rows": len(v),
                "erased": int(erasure.mask(v.rows).sum()),
            }
            for folder, versions in named.items()
            for v in versions
        ]
        counts = {"real": origins["real"], "descendants": origins.total() - origins["real"]}
        data = {"erased": self.yes and bool(origins), "rows": origins.total(), **counts, "files": [*files]}
        data |= {
            "datasets": datasets,
            "elsewhere": [r.model_dump(include={"path", "stage"}) for r in outside],
        }
        if not origins:
            return Report(title=f'No row has "{self.where}". Nothing was erased.', data=data)
        lines = [
            [f"{d['path']}@{d['version']}", f"{d['erased']:,}", f"{d['rows'] - d['erased']:,}"]
            for d in datasets
        ]
        tables = [Table(headings=["version", "rows that go", "rows that stay"], rows=lines)]
        if outside:
            title = "Made from these rows, and not changed. Name the datasets too, and make the others again"
            tables.append(
                Table(title=title, headings=["path", "made by"], rows=[[r.path, r.stage] for r in outside])
            )
        notes = [f"They came from: {some(files, 10)}. Your own files are never changed."] * bool(files)
        notes += ["Nothing has been erased yet. Add --yes to erase them. It cannot be undone."] * (
            not self.yes
        )
        what = f"{counts['real']:,} real and {counts['descendants']:,} generated rows"
        return Report(
            title=f"{'Erased' if self.yes else 'This would erase'} {what}",
            data=data,
            tables=tables,
            notes=notes,
        )


def _pools_any(maker: Dataset, erasure: Erasure) -> bool:
    """Whether every row of a generator may hold something of an erased one."""
    if maker.record.kind != "generator":
        return False
    with suppress(SynthError):  # a plug-in that is not installed
        return any(erasure.mask(pool.training_rows).any() for pool in generator_of(maker).pools())
    return False


def _is_only_a_report(folder: Location) -> bool:
    """Its galleries show samples. A model or an export is the user's to replace."""
    return {item.name for item in folder.iterdir() if not item.name.startswith(".")} <= {REPORT, PAGE}


def _made_from(erasure: Erasure, handled: set[str]) -> list[KnownResult]:
    """Where a result's input is not at hand, it is enough that an ancestor of it held one of the rows."""
    members = lineage_of(erasure.datasets)
    holds = {member.fingerprint: bool(erasure.mask(member.rows).any()) for member in members}

    def is_made_from(result: KnownResult) -> bool:
        behind = any(holds.get(fingerprint, False) for fingerprint in result.lineage)
        with suppress(SynthError, OSError):
            if behind and holds_record(locate(result.path)):
                return True
        return any(holds.get(fingerprint, behind) for fingerprint in result.inputs)

    return [result for result in known_results() if result.path not in handled and is_made_from(result)]
