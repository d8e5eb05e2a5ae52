"""`dataset.json`: what made a dataset, from what, and which parts it has."""

import json
from typing import Any, Literal

from pydantic import BaseModel

from synth.data.digest import ID_LENGTH, digest
from synth.data.storage import Location, cache_root, read_ranges, write_whole
from synth.errors import SynthError

FORMAT = 2
RECORD = "dataset.json"
PENDING = "next.json"
"""The record of a version that is being written, while `RECORD` is still that of the last one."""
GROUPED_BY = "grouped_by"
"""Where an ingest's record says what the groups came from."""
UNFINISHED = ".synth-unfinished"
"""Lies in a folder of exported files, or of a report, while they arrive."""
PLACEMENT = ("device", "batch_size", "workers")
"""The options that say how a stage runs, and change nothing of what it makes."""
IN_MEMORY = " in memory"
"""How the recorded source of an ingest ends, if it was a Python object."""
CHECKSUM = "checksum"
"""Of the other fields. The first releases wrote none."""


class Model(BaseModel):
    """A network that made rows, pinned by hub revision or by hash."""

    name: str
    revision: str
    licence: str = "unknown"


class Record(BaseModel):
    synth_format: int = FORMAT
    kind: Literal["ingest", "generator", "selector", "recipe"]
    stage: str
    job: str
    """Equal for two runs that make the same samples: they differ in how much they ask for, at most."""
    options: dict[str, Any] = {}
    seed: int = 0
    inputs: list[str] = []
    prepared: dict[str, Any] = {}
    models: list[Model] = []
    versions: dict[str, str] = {}
    drawn: list[str] = []
    """The columns that hold plan values. Children do not inherit them."""
    notes: list[str] = []
    """Remarks that hold for whatever is made from this dataset, too."""
    summary: list[str] = []
    """Remarks on this dataset alone."""
    parts: dict[str, str] = {}
    """Each part's name and the SHA-256 of its Parquet file, in row order."""
    packs: list[str] = []
    """Those that its own parts point into."""
    columns: str = ""
    """The Arrow schema, in base64, of a dataset whose parts hold only what differs from its inputs."""
    rows: int = 0
    rejected: int = 0
    fingerprint: str = ""
    """A hash of the content. It is empty until the dataset is finished."""
    recipe: dict[str, Any] | None = None
    reports: dict[str, Any] = {}
    version: int = 1
    created: str = ""
    homes: list[str] = []
    """The folders in which its versions were written, so that sources that moved with it can be found."""
    changes: str = ""
    """How it differs from the version before, in words."""
    forgotten: list[str] = []
    """Hashes by which erased rows are known, so that they are not made again."""
    former_fingerprints: list[str] = []
    """Those that it had before rows were erased from it."""

    @property
    def command(self) -> str:
        """What made it. A preset names its recipe after itself, followed by its words."""
        return str(self.recipe["name"]).partition(" ")[0] if self.recipe else self.stage

    @property
    def is_lazy(self) -> bool:
        """Whether its generator stores no media, and renders a row when that is read."""
        return self.kind == "generator" and self.options.get("lazy") is True and not self.packs

    @property
    def is_from_memory(self) -> bool:
        return self.kind == "ingest" and str(self.options.get("from")).endswith(IN_MEMORY)

    def write(self, folder: Location, name: str = RECORD) -> None:
        fields = json.loads(self.model_dump_json())
        fields[CHECKSUM] = digest(fields)
        write_whole(folder / name, json.dumps(fields, indent=1, ensure_ascii=False).encode())


def holds_record(folder: Location) -> bool:
    """Whether this is our folder: other tools name a file `dataset.json` too."""
    if not (folder / RECORD).is_file():
        return False
    return b'"synth_format"' in read_ranges(folder / RECORD, [(0, 4096)])[0] or holds_parts(folder)


def holds_parts(folder: Location) -> bool:
    name = "[0-9a-f]" * ID_LENGTH
    return any(folder.glob(f"rows/{name}.parquet")) or any(folder.glob(f"media/{name}.pack"))


def is_cached(dataset: Location) -> bool:
    return dataset.absolute().parent.parent.parent == cache_root()


def remedy(dataset: Location, usual: str) -> str:
    """What to do about a damaged dataset. Nobody has a copy of one in the cache, or a command for it."""
    if is_cached(dataset):
        return f"It is only a cache: delete {dataset.parent}, and run the same command again."
    return usual


def unfinished(path: Location) -> SynthError:
    return SynthError(f"{path} is unfinished: its command failed or was stopped. Run that again.")


def damaged_record(folder: Location, name: str = RECORD) -> SynthError:
    advice = remedy(folder, "Restore it from a copy, or delete the dataset and make it again.")
    return SynthError(f"{folder / name} is damaged, edited or missing. {advice}")


def read_record(folder: Location, name: str = RECORD) -> Record:
    try:
        fields = json.loads((folder / name).read_bytes())
        if fields["synth_format"] <= FORMAT:
            if CHECKSUM in fields and fields.pop(CHECKSUM) != digest(fields):
                raise ValueError(CHECKSUM)
            return Record.model_validate(fields)
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise damaged_record(folder, name) from error
    raise SynthError(f"{folder} is in format {fields['synth_format']}, which needs a newer Synth.")
