"""`synth gc`: what old versions, old stages and the cache take, and freeing it."""

import gc
import shutil
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

from rich.filesize import decimal

from synth.curate.selection.sheet import FOLDER
from synth.data.cache_entries import cache_entries, cache_limit, evict, files_below, sizes_below
from synth.data.garbage import WORK, delete, files_in, unneeded_files
from synth.data.leases import Leases, scratch_folder
from synth.data.outputs import OUTPUTS, output_folders
from synth.data.record import holds_record
from synth.data.results import known_results
from synth.data.storage import Location, cache_root, file_size, locate
from synth.data.versions import NUMBERED, all_versions, latest_record, split_version
from synth.engine.claim import LOCK, locked_with_updates
from synth.engine.files import earlier_results, is_result
from synth.engine.measure import Measure
from synth.engine.options import ONE_OR_MANY, DatasetPath, Role, open_stored
from synth.engine.recipe import current_stages, stage_folders
from synth.errors import SynthError
from synth.report.schema import Report, Table

KINDS = {"versions": "old versions", "stages": "old stages"}


class Gc(Measure):
    """Show the disk space that old versions, old recipe stages and the cache use, or free it."""

    name = "gc"
    uses_device = saves_report = False

    datasets: Annotated[list[DatasetPath], ONE_OR_MANY, Role.POSITIONAL] = []
    """The datasets, exports or reports whose old versions and recipe stages to delete. DS@2 deletes only that
    version. With no arguments, nothing is deleted."""
    cache: bool = False
    """Empty the cache, except for entries that are in use."""
    outputs: bool = False
    """Delete the results that Python calls without `out=` saved in the cache, except those in use."""
    dry_run: bool = False
    """Only show what would be freed."""

    def measure(self, device: str) -> Report:
        surveys = not (self.datasets or self.cache or self.outputs)
        frees, notes = not surveys and not self.dry_run, list[str]()
        gc.collect()  # a dataset that this process no longer uses holds its lease until then
        for path in self.datasets:
            _check(path)
        found = [_collected(path, frees, notes) for path in self.datasets]
        outputs = _outputs(frees, notes) if self.outputs or surveys else {}
        for path in (locate(result.path) for result in (known_results() if surveys else ())):
            if isinstance(path, Path) and not NUMBERED.fullmatch(path.name) and str(path) not in outputs:
                with suppress(SynthError):
                    found += [
                        each for each in [_collected(path, False, [])] if each["versions"] or each["stages"]
                    ]
        entries, leases = cache_entries(), Leases()
        chosen = [entry for entry in entries if not (self.cache and entry.is_in_use(leases))]
        chosen = evict(chosen) if self.cache and frees else chosen
        kinds: Counter[str] = Counter()
        for entry in chosen if self.cache or surveys else ():
            kinds[entry.kind] += entry.size
        if self.cache and len(chosen) < len(entries):
            notes.append(f"Cache entries kept because they are in use: {len(entries) - len(chosen):,}.")
        size = sum(entry.size for entry in entries) - kinds.total() * frees
        notes.append(
            f"The cache, {cache_root()}, holds {decimal(size)}. Its limit is {decimal(cache_limit())}."
        )
        if surveys:
            notes.append(
                "Nothing was deleted. `synth gc DS` deletes old versions, and `synth gc --cache` the cache."
                + " `synth gc --outputs` deletes Python results that had no out=." * bool(outputs)
            )
        lines = [
            [each["path"], KINDS[kind], decimal(each[kind])] for each in found for kind in KINDS if each[kind]
        ]
        lines += [[path, "a Python result with no out=", decimal(size)] for path, size in outputs.items()]
        lines += [["the cache", kind, decimal(size)] for kind, size in kinds.most_common()]
        total = kinds.total() + sum(outputs.values()) + sum(each[kind] for each in found for kind in KINDS)
        data = {"freed": total * frees, "bytes": total, "datasets": found, "cache": dict(kinds)}
        data[OUTPUTS] = outputs
        tables = [Table(headings=["where", "what", "size"], rows=lines)] * bool(lines)
        title = f"Freed {decimal(total)}" if frees else f"{decimal(total)} can be freed"
        return Report(title=title, data=data, tables=tables, notes=notes)


def _check(path: Location) -> None:
    if is_result(path):
        numbered = NUMBERED.fullmatch(path.name)
        if numbered and not is_result(path.parent / numbered["name"]):
            raise SynthError(f"{path} is not an earlier version of anything, so `synth gc` leaves it.")
        return
    dataset = open_stored(path)
    if dataset.suffix and dataset.record.version == all_versions(dataset.path)[-1].record.version:
        raise SynthError(f"{path} is the latest version, which `synth gc` never frees.")


def _outputs(frees: bool, notes: list[str]) -> dict[str, int]:
    """The bytes of each result that was made without `out`, and that nothing needs."""
    sizes, counted, leases = {}, set[tuple[int, int]](), Leases()
    for folder in output_folders():
        if any(any(place.glob(f"{FOLDER}*")) for place in (folder, *stage_folders(folder, nested=True))):
            notes.append(f"{folder} is kept, since its labelling sheet may hold your labels.")
            continue
        try:
            with locked_with_updates(folder) if frees else nullcontext():
                is_in_use = any(map(leases.on, (folder, *stage_folders(folder, nested=True))))
        except SynthError:
            is_in_use = True
        if is_in_use:
            notes.append(f"{folder} is kept, since it is in use.")
            continue
        sizes[str(folder.resolve())] = _size([folder], counted)
        if frees:  # moved first, so that a kill leaves no half of it
            shutil.rmtree(shutil.move(folder, scratch_folder() / uuid.uuid4().hex))
    return sizes


def _collected(path: Location, frees: bool, notes: list[str]) -> dict[str, Any]:
    """The bytes that only old versions and old stages hold."""
    folder, number = split_version(path)
    if not holds_record(folder):
        old = (
            [folder]
            if NUMBERED.fullmatch(folder.name)
            else [*filter(is_result, earlier_results(folder).values())]
        )
        files = [file for each in old for file in files_in(each)]
        size = _size(files, set())
        delete(files if frees else (), folder.absolute().parent)
        return {"path": str(path), "versions": size, "stages": 0}
    with locked_with_updates(folder) if frees else nullcontext():
        versions = _old_versions(folder, number, notes)
        stages = _old_stages(folder, notes) if number is None else []
        going = {*versions, *stages}
        staying = (
            (file for file in files_below(folder) if file not in going) if isinstance(folder, Path) else ()
        )
        counted = {inode for file in staying for inode in sizes_below(file)}
        sizes = {"versions": _size(versions, counted), "stages": _size(stages, counted)}
        delete([*versions, *stages] if frees else (), folder)
    return {"path": str(path)} | sizes


def _old_versions(folder: Location, number: int | None, notes: list[str]) -> list[Location]:
    """Their own files, and those that unfinished runs left."""
    (*old, latest), in_use = all_versions(folder), Leases().on(folder)
    named = [version for version in old if number in (None, version.record.version)]
    busy = [version for version in named if version.fingerprint in in_use]
    notes += [f"{folder}@{version.record.version} is kept, since it is in use." for version in busy]
    return unneeded_files([*(version for version in old if version in busy or version not in named), latest])


def _old_stages(folder: Location, notes: list[str]) -> list[Location]:
    current, leases = current_stages(folder), Leases()
    files = [file for file in files_in(folder / WORK) if file.name != LOCK]
    for stage in stage_folders(folder):
        if stage.name in current:
            files += (
                [*_old_versions(stage, None, notes), *_old_stages(stage, notes)]
                if latest_record(stage)
                else []
            )
        elif any(stage.glob(f"{FOLDER}*")):
            notes.append(f"{stage} is kept, since its labelling sheet may hold your labels.")
        elif leases.on(stage):
            notes.append(f"{stage} is kept, since it is in use.")
        else:
            files += files_in(stage)
    return files


def _size(files: Iterable[Location], counted: set[tuple[int, int]]) -> int:
    """Hard links are counted once, by adding them to `counted`."""
    total = 0
    for file in files:
        sizes = sizes_below(file) if isinstance(file, Path) else {}
        total += sum(sizes[inode] for inode in sizes.keys() - counted) if sizes else file_size(file) or 0
        counted.update(sizes)
    return total
