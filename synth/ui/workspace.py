"""The folder that the studio works in: its datasets, and stages whose options are held inside it."""

import gc
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import regex

from synth.data.dataset import Dataset
from synth.data.record import RECORD, holds_record, read_record
from synth.data.storage import Location
from synth.data.versions import open_version, split_version
from synth.engine import registry
from synth.engine.claim import is_vacant
from synth.engine.measure import REPORT, saved_report
from synth.engine.options import Scope, open_dataset
from synth.engine.stage import Stage
from synth.errors import SynthError
from synth.formats.archives import ARCHIVE_SUFFIXES
from synth.formats.tables import TABLE_SUFFIXES
from synth.report.schema import Report
from synth.ui.allowlist import PathAllowlist

UNFIT = regex.compile(r'[/\\:*?"<>|@\p{Cc}]|^[-~. ]+|[. ]+$')
"""What a name cannot hold on every system, or what a command would misread."""
VERSION = regex.compile(r"@\d+$")
LONGEST_NAME = 200
"""In bytes."""
EXPORTS, MODELS, REPORTS, REVIEWS = OWN_FOLDERS = "exports", "models", "reports", "reviews"
UPLOADS = ".uploads"
KEPT_OPEN = 12


class _Place(NamedTuple):
    reference: str
    folder: Location
    version: int
    fingerprint: str


class Workspace:
    def __init__(self, root: Path, allowed: Sequence[Path] = ()) -> None:
        self.root, self.allowlist = root.resolve(), PathAllowlist([root, *allowed])
        self.scope = Scope(open=self.open, folder=self.root, admit=self.allowlist.admit)
        self._places: dict[str, _Place] = {}
        self._loaded = lru_cache(KEPT_OPEN)(_load)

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
        tops += [uploaded_source(folder) for folder in self._inside(self.root / UPLOADS)]
        kinds = (*TABLE_SUFFIXES, *ARCHIVE_SUFFIXES)
        tables = [file for top in self.allowlist.folders for kind in kinds for file in top.glob(f"*{kind}")]
        names = [self.name_of(path) for path in (*tops, *tables) if not holds_record(path)]
        return sorted({*names} - {*OWN_FOLDERS})

    def models(self) -> list[str]:
        """Keyword models, the newest first."""
        files = sorted(self.root.glob(f"{MODELS}/*/*/{REPORT}"), key=lambda file: -file.lstat().st_mtime_ns)
        files += self.root.glob(f"*/stages/spotter/{REPORT}")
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

    def has(self, reference: str | None) -> bool:
        return os.path.lexists(self.root / VERSION.sub("", reference or ""))

    def name_of(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def open(self, reference: Any, stage: str = "") -> Dataset:
        """A dataset, folder or list, or the stage behind it with this fingerprint. It stays open."""
        if not reference or not isinstance(reference, str | os.PathLike):
            raise SynthError("Choose a dataset.")
        dataset = open_dataset(self.scope.locate(reference))
        place = _Place(os.fspath(reference), dataset.path, dataset.record.version, dataset.fingerprint)
        if stage and stage not in {member.fingerprint for member in self._loaded(*place[1:]).lineage}:
            raise SynthError(f"That stage is not in the lineage of this version of {reference}.")
        self._places[stage or dataset.fingerprint] = place
        return self.opened(stage or dataset.fingerprint)

    def opened(self, fingerprint: str) -> Dataset:
        """The page names a dataset by fingerprint when it asks for media, and never by path."""
        if fingerprint not in self._places:
            raise SynthError("That dataset is no longer open. Reload the page.")
        holder = self._loaded(*self._places[fingerprint][1:])
        return holder if holder.fingerprint == fingerprint else holder.ancestor(fingerprint)

    def reference_of(self, dataset: Dataset) -> str | None:
        """What an open dataset was opened by. A stage behind another has none."""
        place = self._places[dataset.fingerprint]
        return place.reference if place.fingerprint == dataset.fingerprint else None

    def close_all(self) -> None:
        """A version that is open is not freed."""
        self._loaded.cache_clear()
        gc.collect()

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

    def out(self, typed: str | None, usual: str, command: str) -> str:
        """Where a command's dataset goes. The usual name is numbered if something else has it."""
        if typed and typed.strip():
            if not self._is_for(name := self.name_of(self.place(typed)), command):
                raise SynthError(f"Something else is named {name} already. Choose another name.")
            return name
        names = numbered(fit_name(usual))
        return next(name for name in names if name.lower() not in OWN_FOLDERS and self._is_for(name, command))

    def _is_for(self, name: str, command: str) -> bool:
        path = self.root / name
        with suppress(SynthError, OSError):
            return not path.is_symlink() and (is_vacant(path) or read_record(path).command == command)
        return False

    def own(self, within: str, name: str, suffix: str = "") -> str:
        """Where an export or a model of the dataset goes."""
        return self.name_of(self.place(fit_name(Path(name).name + suffix), within))

    def place(self, name: str | None, within: str = "") -> Path:
        """Where something that the user has named is written."""
        name = (name or "").strip()
        if name != fit_name(name) or (not within and name.lower() in OWN_FOLDERS):
            raise SynthError(
                f"'{name}' is not a valid name. Start with a letter or a digit, leave out "
                f'/ \\ : * ? " < > | and @, and use none of: {", ".join(OWN_FOLDERS)}.'
            )
        path = self.root / within / name
        if not self.allowlist.check(path).is_relative_to(self.root):
            raise SynthError(f"{path} leads outside the workspace, and nothing is written there.")
        return path

    def report_folder(self, stage: Stage) -> Path:
        """The same options and inputs always find the same report."""
        return self.place(f"{stage.name}-{stage.job()[:10]}", REPORTS)

    def saved_report(self, folder: Path) -> Report | None:
        self.allowlist.check(folder / REPORT)
        return (report := saved_report(folder)) and self.shortened(report)

    def shortened(self, report: Report) -> Report:
        """With its paths starting from the workspace."""
        prefix = json.dumps(f"{self.root}{os.sep}", ensure_ascii=False)[1:-1]
        return Report.model_validate_json(report.model_dump_json().replace(prefix, ""))


def fit_name(text: str) -> str:
    """The text, as near as a folder's name can be."""
    short = UNFIT.sub("-", text).encode(errors="replace")[:LONGEST_NAME].decode(errors="ignore")
    return short.strip("-~. ") or "data" if short != text or not text else text


def numbered(name: str) -> Iterator[str]:
    """NAME, NAME-2, NAME-3 and so on."""
    return (name + f"-{number}" * (number > 1) for number in count(1))


def stem_of(reference: str | None) -> str:
    """A source's name, without its folders, its version or a table's or an archive's ending."""
    name = VERSION.sub("", Path(reference or "").name)
    endings = (ending for ending in (*ARCHIVE_SUFFIXES, *TABLE_SUFFIXES) if name.lower().endswith(ending))
    return name[: len(name) - max(map(len, endings), default=0)]


def uploaded_source(folder: Path) -> Path:
    """The folder of an upload or, if it is one table or archive, that file."""
    first = [*islice(folder.iterdir(), 2)]
    return first[0] if len(first) == 1 and stem_of(first[0].name) != first[0].name else folder


def _load(folder: Location, number: int, fingerprint: str) -> Dataset:
    latest = Dataset(folder)
    return open_dataset(latest if latest.record.version == number else open_version(folder, number))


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
