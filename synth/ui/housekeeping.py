"""Managing one dataset of the workspace: its versions, exports, name and disk use."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synth.commands.export import WRITERS
from synth.data.cache_entries import sizes_below
from synth.data.record import holds_record
from synth.data.results import known_results, move_result
from synth.data.storage import DRAFT
from synth.data.versions import all_versions, latest_record, split_version
from synth.engine.claim import locked_with_updates
from synth.engine.measure import Measure
from synth.errors import SynthError
from synth.formats.keyword_export import Trainer
from synth.report.schema import Report
from synth.ui.address import Address, link
from synth.ui.facets import facets_of
from synth.ui.forms import given
from synth.ui.jobs import Jobs, Task
from synth.ui.markup import failure, html
from synth.ui.transfers import upload_of
from synth.ui.workspace import EXPORTS, MODELS, Workspace


@dataclass(frozen=True)
class Housekeeping:
    workspace: Workspace
    jobs: Jobs
    address: Address

    @property
    def reference(self) -> str:
        return self.address["dataset"]

    @property
    def folder(self) -> Path:
        return Path(str(split_version(self.workspace.root / self.reference)[0]))

    @property
    def name(self) -> str:
        """Without the version."""
        return self.workspace.name_of(self.folder)

    def _own(self, name: str) -> Path:
        """A dataset that the studio may change."""
        folder = self.workspace.root / name
        if (
            not self.workspace.allowlist.check(folder).is_relative_to(self.workspace.root)
            or folder.is_symlink()
        ):
            raise SynthError(f"{name} lies outside the workspace, and nothing is written there.")
        if not holds_record(folder):
            raise SynthError(f"{name} is your own folder or file, which Synth never changes.")
        return folder

    def _report(self, stage: str, options: dict[str, Any]) -> Report:
        measure = self.workspace.stage(stage, options)
        assert isinstance(measure, Measure)
        return self.workspace.shortened(measure.measure("cpu"))

    def versions(self) -> str:
        self.workspace.open(self.reference)
        records = [each.record for each in all_versions(self.folder)] if holds_record(self.folder) else []
        names = [f"{self.name}@{record.version}" for record in records]
        old, new = self.address["old"], self.address["new"] or self.reference
        difference = self._report("diff", {"old": old, "new": new}) if old else None
        if difference:
            difference.notes = [note for note in difference.notes if "--json" not in note]
        return html(
            "versions",
            address=self.address,
            name=self.name,
            versions=[*zip(names, records, strict=True)][::-1],
            choices=[*dict.fromkeys([self.reference, *names, *self.workspace.finished()])],
            difference=difference,
        )

    def exports(self) -> str:
        dataset = self.workspace.open(self.reference)
        return html(
            "exports",
            address=self.address,
            layouts=[*WRITERS],
            needs_keyword=isinstance(WRITERS.get(self.address["format"]), Trainer),
            keywords=[label for label in facets_of(dataset).values["label"] if not label.startswith("_")],
            exports={self.workspace.name_of(path): _size(path) for path in self._exports()},
        )

    def export(self, fields: Address) -> tuple[str, Task]:
        layout = fields["format"] or "folder"
        options = given({"from": self.reference, "format": layout, "keyword": fields["keyword"]})
        suffix = "-".join(filter(None, [self.reference.removeprefix(self.name).lstrip("@"), layout]))
        out = self.workspace.own(EXPORTS, self.name, f"-{suffix}")
        return f"Export {self.reference}", Task("export", options, out)

    def _exports(self) -> list[Path]:
        """Those of any version, whatever they or the dataset are called by now."""
        versions = (
            all_versions(self.folder) if latest_record(self.folder) else [self.workspace.open(self.name)]
        )
        own = {key for each in versions for key in (each.fingerprint, *each.record.former_fingerprints)}
        known = {Path(result.path) for result in known_results() if own & {*result.inputs}}
        return [path for path in sorted((self.workspace.root / EXPORTS).glob("[!.]*")) if path in known]

    def _side_folders(self, name: str) -> dict[str, Path | None]:
        """The folders that the studio keeps for a dataset, and that only its Manage panel can delete."""
        root = self.workspace.root
        models = root / self.workspace.own(MODELS, name)
        return {"Uploaded files": upload_of(self.workspace, root / name), "Keyword models": models}

    def _deleted_with_it(self, folders: dict[str, Path]) -> list[str]:
        """The titles of its side folders, less any that another dataset uses too."""
        if not (own := [title for title in self._side_folders(self.name) if title in folders]):
            return []
        others = (self._side_folders(name) for name in self.workspace.finished() if name != self.name)
        shared = {path for other in others for path in other.values()}
        return [title for title in own if folders[title] not in shared]

    def folders(self) -> dict[str, Path]:
        """The dataset's folder, side folders and exports, by their titles in the page."""
        found = {"The dataset": self.folder, **self._side_folders(self.name)}
        if latest_record(self.folder):
            found |= {self.workspace.name_of(path): path for path in self._exports()}
        return {
            title: path for title, path in found.items() if path and path.is_dir() and not path.is_symlink()
        }

    def manage(self) -> str:
        self._own(self.name)
        erasure, problem, others, folders = None, "", list[str](), self.folders()
        if self.address["forget"]:
            try:
                erasure = self._report("forget", self._forgetting())
                paths = (self.workspace.name_of(Path(each["path"])) for each in erasure["elsewhere"])
                others = sorted({*paths} & {*self.workspace.finished()})
            except SynthError as error:
                problem = failure(error)
        return html(
            "manage",
            address=self.address,
            name=self.name,
            record=latest_record(self.folder),
            sizes={title: _size(path) for title, path in folders.items()},
            deleted_with_it=self._deleted_with_it(folders),
            free=shutil.disk_usage(self.folder).free,
            erasure=erasure,
            others=others,
            problem=problem,
        )

    def _forgetting(self) -> dict[str, Any]:
        names = [self.name, *self.address.all("also")]
        return {"datasets": [str(self._own(name)) for name in names], "where": self.address["forget"]}

    def job(self, act: str) -> tuple[str, Task]:
        """An update, or the freeing of old versions, or an erasure."""
        self._own(self.name)
        self.workspace.close_all()
        if act == "update":
            return f"Update {self.name}", Task("update", {"from": self.name}, self.name)
        if act == "gc":
            return f"Free old versions of {self.name}", Task("gc", {"datasets": [self.name]}, self.name)
        return f"Erase from {self.name}", Task("forget", self._forgetting() | {"yes": True}, self.name)

    def rename(self, typed: str) -> str:
        """Returns the address to go to."""
        folder, root = self._idle(), self.workspace.root
        target = self.workspace.place(typed)
        moves = {folder: target, root / MODELS / folder.name: root / MODELS / target.name}
        moves = {old: new for old, new in moves.items() if old.is_dir()}
        if taken := [new for new in moves.values() if new.exists()]:
            raise SynthError(f"There is already something named {self.workspace.name_of(taken[0])}.")
        for old, new in moves.items():
            for path in (Path(result.path) for result in known_results()):
                if path.is_relative_to(old):
                    move_result(path, new / path.relative_to(old))
            old.rename(new)
        return link(view="browse", dataset=target.name, panel="manage")

    def delete(self, title: str) -> str:
        """One of `folders`. The dataset takes its side folders with it. Returns the address to go to."""
        folder, folders = self._idle(), self.folders()
        if title not in folders:
            raise SynthError("That has already been deleted.")
        is_all = folders[title] == folder
        for path in (folders[each] for each in [title, *(self._deleted_with_it(folders) if is_all else [])]):
            shutil.rmtree(path.rename(path.with_name(f"{DRAFT}deleted-{path.name}")))  # a kill leaves no half
        return link(view="browse") if is_all else self.address.link()

    def _idle(self) -> Path:
        folder = self._own(self.name)
        if self.jobs.busy():
            raise SynthError("A running job may be using this dataset. Wait for it, or cancel it.")
        self.workspace.close_all()
        with locked_with_updates(folder):
            return folder


def _size(path: Path) -> int:
    return sum(sizes_below(path).values())
