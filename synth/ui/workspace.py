"""The folder that the studio works in: its datasets, and stages whose options are held inside it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import regex

from synth.data.dataset import Dataset
from synth.data.record import RECORD, holds_record, read_record
from synth.data.storage import Location
from synth.data.versions import open_version, split_version
from synth.engine import registry
from synth.engine.measure import REPORT, saved_report
from synth.engine.options import Scope, open_dataset
from synth.engine.stage import Stage
from synth.errors import SynthError
from synth.formats.archives import ARCHIVE_SUFFIXES
from synth.formats.tables import TABLE_SUFFIXES
from synth.report.schema import Report
from synth.ui.allowlist import PathAllowlist

NAME = regex.compile(r"\w[\w .'-]{0,79}")
OWN_FOLDERS = ("exports", "models", "reports", "reviews")
KEPT_OPEN = 12


class Workspace:
    def __init__(self, root: Path, allowed: Sequence[Path] = ()) -> None:
        self.root, self.allowlist = root.resolve(), PathAllowlist([root, *allowed])
        self.scope = Scope(open=self.open, folder=self.root, admit=self.allowlist.admit)
        self._paths: dict[str, tuple[Location, int]] = {}
        self._loaded = lru_cache(KEPT_OPEN)(lambda place, fingerprint: open_dataset(_version(*place)))

    def datasets(self) -> list[str]:
        """Those in the workspace and the allowed folders, or a level below: the newest first."""
        found = {path for path in self._nearby() if holds_record(path)}
        return [self.name_of(p) for p in sorted(found, key=lambda p: -(p / RECORD).stat().st_mtime_ns)]

    def finished(self) -> list[str]:
        names = []
        for name in self.datasets():
            with suppress(SynthError):
                if read_record(self.root / name).fingerprint:
                    names.append(name)
        return names

    def plain_sources(self) -> list[str]:
        """The user's own folders and tables, which can be read wherever a dataset can."""
        tops = [*self._inside(self.root), *self.allowlist.folders[1:]]
        tops += [folder for allowed in self.allowlist.folders[1:] for folder in self._inside(allowed)]
        kinds = (*TABLE_SUFFIXES, *ARCHIVE_SUFFIXES)
        tables = [file for top in self.allowlist.folders for kind in kinds for file in top.glob(f"*{kind}")]
        names = [self.name_of(path) for path in (*tops, *tables) if not holds_record(path)]
        return sorted({*names} - {*OWN_FOLDERS})

    def models(self) -> list[str]:
        """Keyword models, the newest first."""
        files = sorted(self.root.glob(f"models/*/*/{REPORT}"), key=lambda file: -file.lstat().st_mtime_ns)
        return [self.name_of(file.parent) for file in files]

    def readable(self) -> list[str]:
        return [*self.finished(), *self.plain_sources()]

    def _nearby(self) -> Iterator[Path]:
        for top in self.allowlist.folders:
            yield top
            for folder in self._inside(top):
                yield from (folder, *self._inside(folder))

    def _inside(self, folder: Path) -> list[Path]:
        found = []
        with suppress(OSError), os.scandir(folder) as items:
            for item in () if holds_record(folder) else items:
                if item.is_dir() and not item.name.startswith("."):
                    with suppress(SynthError):
                        self.allowlist.check(Path(item.path))
                        found.append(Path(item.path))
        return found

    def name_of(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def open(self, reference: Any) -> Dataset:
        """A dataset, folder or list. It stays open for the next request."""
        if not reference or not isinstance(reference, str | os.PathLike):
            raise SynthError("Choose a dataset.")
        dataset = open_dataset(self.scope.locate(reference))
        self._paths[dataset.fingerprint] = dataset.path, dataset.record.version
        return self.opened(dataset.fingerprint)

    def opened(self, fingerprint: str) -> Dataset:
        """The page names a dataset by fingerprint when it asks for media, and never by path."""
        if fingerprint not in self._paths:
            raise SynthError("That dataset is no longer open. Reload the page.")
        dataset: Dataset = self._loaded(self._paths[fingerprint], fingerprint)
        return dataset

    def build(self, kind: type[Stage], options: Mapping[str, Any]) -> Stage:
        self.check(kind, options)
        return kind.build(options, self.scope)

    def check(self, kind: type[Stage], options: Mapping[str, Any]) -> None:
        """Find mistakes and paths that lead outside, without reading any input."""
        kind.build(options, Scope(open=self._unopened, folder=self.root, admit=self.allowlist.admit))
        for path in _foreign_paths(options):
            self.scope.locate(path)

    def _unopened(self, reference: Any) -> Any:
        if not isinstance(reference, str):
            return reference
        path = Scope(folder=self.root, admit=self.allowlist.check).locate(reference)
        if not split_version(path)[0].exists():
            raise SynthError(f"{path} does not exist.")
        return reference

    def stage(self, name: str, options: Mapping[str, Any]) -> Stage:
        return self.build(registry.stage_class(name), options)

    def place(self, name: str | None, within: str = "") -> Path:
        """Where something that the user has named is written."""
        name = (name or "").strip()
        if not NAME.fullmatch(name) or (not within and name.lower() in OWN_FOLDERS):
            raise SynthError(
                f"'{name}' will not do as a name. Use letters, digits, spaces, '-', '_' and '.', "
                f"and none of: {', '.join(OWN_FOLDERS)}."
            )
        path = self.root / within / name
        if not self.allowlist.check(path).is_relative_to(self.root):
            raise SynthError(f"{path} leads outside the workspace, and nothing is written there.")
        return path

    def report_folder(self, stage: Stage) -> Path:
        """The same options and inputs always find the same report."""
        return self.place(f"{stage.name}-{stage.job()[:10]}", "reports")

    def saved_report(self, folder: Path) -> Report | None:
        self.allowlist.check(folder / REPORT)
        return saved_report(folder)


def _version(folder: Location, number: int) -> Dataset:
    latest = Dataset(folder)
    return latest if latest.record.version == number else open_version(folder, number)


def _foreign_paths(value: Any) -> Iterator[str]:
    """Another library's arguments declare no types, so those that are files are known by name."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if isinstance(item, str) and str(key).endswith(("_path", "_file", "_dir")):
                yield item
            yield from _foreign_paths(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _foreign_paths(item)
