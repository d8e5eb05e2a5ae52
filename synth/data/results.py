"""A list, in the cache, of what this machine has made and from which datasets."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from synth.data.dataset import Dataset, lineage_of
from synth.data.digest import digest
from synth.data.storage import Location, cache_folder, cache_root, locate

RESULTS = "results"


class KnownResult(BaseModel):
    """A dataset, export, model or report, and the fingerprints of what it was made from."""

    path: str
    stage: str
    inputs: list[str]
    lineage: list[str]


def note_result(out: Location, stage: str, inputs: Sequence[Dataset]) -> None:
    """A cache that cannot be written does not fail the command."""
    direct, lineage = ([each.fingerprint for each in listed] for listed in (inputs, lineage_of(inputs)))
    result = KnownResult(path=str(out.resolve()), stage=stage, inputs=direct, lineage=lineage)
    with suppress(OSError):
        _file_of(out).write_text(result.model_dump_json(), "utf-8")


def move_result(old: Location, new: Location) -> None:
    with suppress(OSError, ValidationError):
        result = KnownResult.model_validate_json(_file_of(old).read_bytes())
        result.path = str(new.resolve())
        _file_of(new).write_text(result.model_dump_json(), "utf-8")


def known_results() -> list[KnownResult]:
    """Local ones that are gone are left out. They stay listed, since a disk may only be unplugged."""
    found = []
    for file in cache_root().glob(f"{RESULTS}/*.json"):
        with suppress(OSError, ValidationError):
            result = KnownResult.model_validate_json(file.read_bytes())
            if not isinstance(path := locate(result.path), Path) or path.exists():
                found.append(result)
    return sorted(found, key=lambda result: result.path)


def _file_of(out: Location) -> Path:
    return cache_folder(RESULTS) / f"{digest(str(out.resolve()))}.json"
