"""A dataset's versions. They share its folder: each is a record, and no file that one lists ever changes."""

import re

from synth.data.dataset import Dataset
from synth.data.record import Record, holds_record, read_record
from synth.data.storage import Location
from synth.errors import SynthError, some

VERSIONS = "versions"
NUMBERED = re.compile(r"(?P<name>.+)@(?P<number>[0-9]{1,9})")


def version_file(number: int) -> str:
    """Where the record of an earlier version lies, within the dataset's folder."""
    return f"{VERSIONS}/{number}.json"


def split_version(path: Location) -> tuple[Location, int | None]:
    """The dataset and the number in `DS@2`. A file or folder that really has such a name is left whole."""
    found = NUMBERED.fullmatch(path.name)
    if found and not path.exists() and holds_record(folder := path.parent / found["name"]):
        return folder, int(found["number"])
    return path, None


def latest_record(folder: Location) -> Record | None:
    """None unless the folder holds a finished dataset."""
    record = read_record(folder) if holds_record(folder) else None
    return record if record and record.fingerprint else None


def version_numbers(latest: Dataset) -> list[int]:
    """Those that can be read, in order."""
    names = (file.name.partition(".")[0] for file in latest.path.glob(f"{VERSIONS}/*.json"))
    numbers = {int(name) for name in names if name.isdecimal()}
    return [*sorted(number for number in numbers if number < latest.record.version), latest.record.version]


def open_version(folder: Location, number: int | None) -> Dataset:
    """A version, or without a number the latest."""
    dataset = Dataset(folder)
    if number is None:
        return dataset
    if number not in (numbers := version_numbers(dataset)):
        why = "It was freed by `synth gc`. " * (0 < number < dataset.record.version)
        raise SynthError(f"{folder} has no version {number}. {why}It has: {some(numbers, 20)}.")
    if number != dataset.record.version:
        dataset = Dataset(folder, record=read_record(folder, version_file(number)))
    dataset.suffix = f"@{number}"
    return dataset


def all_versions(folder: Location) -> list[Dataset]:
    """The oldest first. They share their ancestors, so that each of those is opened once."""
    latest = Dataset(folder)
    records = (read_record(folder, version_file(number)) for number in version_numbers(latest)[:-1])
    return [*(Dataset(folder, latest, record) for record in records), latest]
