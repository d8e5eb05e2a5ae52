"""The files that describe a YOLO set: Ultralytics' YAML, Darknet's `obj.data`, and lists of class names."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from synth.data.skeletons import Skeleton
from synth.errors import SynthError, some
from synth.formats.image_files import ending_in, file_of, folder_of, stem_of
from synth.formats.split_names import split_called
from synth.formats.tables import read_json, read_lines, read_text, tidy_cell

NAME_LISTS = ("classes.txt", "_classes.txt", "_darknet.labels", "labels.txt", "predefined_classes.txt")
USUAL_NAMES = ("data", "dataset")
KEYS = {"names", "nc", "classes", "path", "kpt_shape", "flip_idx", "kpt_names"}
MAX_CLASSES = 100_000
NULLS = ("", "~", "null", "None")


@dataclass
class YoloSettings:
    """What the files in one folder state."""

    folder: str = ""
    files: list[str] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    splits: list[tuple[str, str]] = field(default_factory=list)
    """Each is a split, and a folder or a list of images as it was written."""
    base: str = ""
    shape: tuple[int, int] | None = None
    """The number of keypoints, and of values for each."""
    flip_idx: list[str] = field(default_factory=list)
    point_names: dict[int, list[str]] = field(default_factory=dict)
    unused: set[str] = field(default_factory=set)

    def skeleton(self, number: int) -> Skeleton | None:
        names = self.point_names.get(number, ())
        if not self.shape or not (names or self.flip_idx):
            return None
        return Skeleton.of(self.shape[0], names, flip_idx=self.flip_idx)


def find_settings(root: Path, names: list[str]) -> list[YoloSettings]:
    """One for each folder that has such files. `names` leaves out the images' own labels."""
    found: dict[str, YoloSettings] = {}
    described = [_read_yaml(root, name) for name in ending_in(names, ".yaml", ".yml")]
    described += [_read_darknet(root, name) for name in ending_in(names, ".data")]
    for settings in sorted(filter(None, described), key=lambda s: stem_of(s.files[0]) not in USUAL_NAMES):
        first = found.setdefault(settings.folder, settings)
        differ = first.splits != settings.splits or (settings.names and first.names != settings.names)
        if differ and stem_of(first.files[0]) not in USUAL_NAMES:
            raise SynthError(
                f"{root} holds {some(first.files + settings.files)}, which disagree. Give just one of them."
            )
    for name in names:
        file = file_of(name).lower()
        if file in NAME_LISTS or file.endswith(".names"):
            settings = found.setdefault(folder_of(name), YoloSettings(folder_of(name)))
            lines = read_text(root / name).strip().splitlines()
            listed = {number: tidy_cell(line) or "" for number, line in enumerate(lines)}
            if settings.names in ({}, listed):
                settings.names = listed
                settings.files.append(name)
    for name in names:
        if file_of(name) == "notes.json" and (listed := _label_studio_names(read_json(root / name))):
            settings = found.setdefault(folder_of(name), YoloSettings(folder_of(name)))
            settings.names = settings.names or listed
            settings.files.append(name)
    return [*found.values()]


def settings_above(root: Path) -> list[YoloSettings]:
    """For one split's folder that is given alone: the classes and keypoints of the set that it lies in."""
    root = root.resolve()
    for steps, folder in enumerate(root.parents[:2], 1):
        with suppress(OSError):
            files = sorted(path.name for path in folder.iterdir() if path.is_file())
            for each in find_settings(folder, files):
                is_named = any(root.name in written.split("/") for _, written in each.splits)
                if each.names and (is_named or (steps == 1 and split_called(root.name))):
                    files = ["../" * steps + name for name in each.files]
                    return [replace(each, files=files, splits=[], unused=set())]
    return []


def _read_yaml(root: Path, name: str) -> YoloSettings | None:
    data = (root / name).read_bytes()
    if b"names" not in data.replace(b"\0", b"") and b"kpt_shape" not in data and b"nc:" not in data:
        return None
    try:
        given = yaml.load(read_text(root / name), yaml.BaseLoader)
        if not isinstance(given, dict) or not (
            given.get("names") or "train" in given or "kpt_shape" in given
        ):
            return None
        settings = _with_splits(name, given)
        settings.names = {number: tidy_cell(label) or "" for number, label in _numbered(given.get("names"))}
        if given.get("kpt_shape"):
            count, values = map(int, given["kpt_shape"])
            settings.shape, settings.flip_idx = (count, values), [*given.get("flip_idx", ())]
            points = given.get("kpt_names") or {}
            numbers = {label: str(number) for number, label in settings.names.items()}
            if isinstance(points, list):
                points = dict.fromkeys(numbers, points)
            settings.point_names = {int(numbers.get(key, key)): listed for key, listed in points.items()}
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, RecursionError) as error:
        line = f": see line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise SynthError(f"{root / name} is not YAML with YOLO's `names`{line}.") from error
    try:
        for number in (0, *settings.point_names):
            settings.skeleton(number)
    except (ValueError, TypeError) as error:
        raise SynthError(f"{root / name}: flip_idx and kpt_names must hold each keypoint once.") from error
    return settings


def _numbered(listed: Any) -> list[tuple[int, str]]:
    """Text in place of a list is the path of a file of names, which is found by itself."""
    pairs = (
        listed.items() if isinstance(listed, dict) else enumerate(listed if isinstance(listed, list) else ())
    )
    return [(int(number), str(label)) for number, label in pairs]


def _read_darknet(root: Path, name: str) -> YoloSettings | None:
    with (root / name).open("rb") as file:
        if b"classes" not in file.read(4096):
            return None
    pairs = (line.partition("=") for line in read_lines(root / name) if not line.startswith("#"))
    return _with_splits(
        name, {key.strip(): value.strip() for key, _, value in pairs if key.strip() != "eval"}
    )


def _with_splits(name: str, given: dict[str, Any]) -> YoloSettings:
    settings = YoloSettings(folder_of(name), [name], base=_path(given.get("path", "")))
    for key, value in given.items():
        if split := split_called(key):
            places = value if isinstance(value, list) else [value]
            settings.splits += [(split, _path(place)) for place in places if place not in NULLS]
        elif key not in KEYS:
            settings.unused.add(key)
    return settings


def _path(written: str) -> str:
    return posixpath.normpath(written.replace("\\", "/"))


def _label_studio_names(notes: Any) -> dict[int, str]:
    try:
        return {int(category["id"]): tidy_cell(category["name"]) for category in notes["categories"]}
    except (KeyError, TypeError, ValueError):
        return {}
