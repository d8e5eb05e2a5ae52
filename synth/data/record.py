"""`dataset.json`: what made a dataset, from what, and which parts it has."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from synth.data.digest import ID_LENGTH, digest
from synth.data.files import remedy, write_whole
from synth.errors import SynthError

FORMAT = 1
RECORD = "dataset.json"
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
    """Equal for two runs that may share this folder: they differ in how much they ask for, at most."""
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
    rows: int = 0
    rejected: int = 0
    fingerprint: str = ""
    """A hash of the content. It is empty until the dataset is finished."""
    recipe: dict[str, Any] | None = None
    reports: dict[str, Any] = {}

    def write(self, folder: Path) -> None:
        fields = json.loads(self.model_dump_json())
        fields[CHECKSUM] = digest(fields)
        write_whole(folder / RECORD, json.dumps(fields, indent=1, ensure_ascii=False).encode())


def holds_record(folder: Path) -> bool:
    """Whether this is our folder: other tools name a file `dataset.json` too."""
    if not (folder / RECORD).is_file():
        return False
    with (folder / RECORD).open("rb") as file:
        return b'"synth_format"' in file.read(4096) or holds_parts(folder)


def holds_parts(folder: Path) -> bool:
    name = "[0-9a-f]" * ID_LENGTH
    return any(folder.glob(f"rows/{name}.parquet")) or any(folder.glob(f"media/{name}.pack"))


def damaged_record(folder: Path) -> SynthError:
    advice = remedy(folder, "Restore it from a copy, or delete the dataset and make it again.")
    return SynthError(f"{folder / RECORD} is damaged, edited or missing. {advice}")


def read_record(folder: Path) -> Record:
    try:
        fields = json.loads((folder / RECORD).read_bytes())
        if fields["synth_format"] <= FORMAT:
            if CHECKSUM in fields and fields.pop(CHECKSUM) != digest(fields):
                raise ValueError(CHECKSUM)
            return Record.model_validate(fields)
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise damaged_record(folder) from error
    raise SynthError(f"{folder} is in format {fields['synth_format']}, which needs a newer Synth.")
