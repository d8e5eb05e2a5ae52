"""A tree of folders, and the signs in it of splits and of folders that only wrap others."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from synth.formats.split_names import (
    is_generic,
    other_words,
    split_called,
    split_mentioned,
    words_in,
)

STRAY_FILES = 5
"""So many media files may lie beside the data, such as the pictures of a README."""
ABOUT_THE_DATA = {"docs", "doc", "assets", "figures", "plots", "preview", "examples", "samples", "misc"}
MORE_TRAINING = {"extra", "additional", "more", "aug", "augmented", "synthetic", "seed"}
UNLABELLED = {"unknown", "unlabeled", "unlabelled"}
KEYWORD = re.compile(
    r"yes|no|on|off|go|stop|up|down|left|right|alexa|positives?|(hey|hi|hello|ok|okay)([ _-].+)?",
    re.IGNORECASE,
)
"""Alone, such a folder is a class with a folder for each speaker, and no wrapper of classes."""


@dataclass(frozen=True)
class Place:
    """What the folders above a file say about it."""

    label: str | None = None
    split: str | None = None
    problem: str | None = None


@dataclass(eq=False)
class Folder:
    name: str
    inner: dict[str, "Folder"] = field(default_factory=dict)
    own_files: int = 0
    files: int = 0
    """Those in its inner folders too."""
    place: Place = Place()

    @property
    def folders(self) -> list["Folder"]:
        return [*self.inner.values()]

    def walk(self) -> Iterator["Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def settle(self, place: Place) -> None:
        for folder in self.walk():
            folder.place = place

    @property
    def core(self) -> "Folder":
        """The folder below any that only repeat its name or say `images`."""
        only = self.folders[0] if len(self.inner) == 1 else None
        return only.core if only and (only.name == self.name or is_generic(only.name)) else self

    @property
    def classes(self) -> set[str]:
        return {name.casefold() for name in self.core.inner}

    @property
    def splits(self) -> dict["Folder", str]:
        """Its inner folders, if they are plainly splits."""
        folders = self.core.folders
        called = {folder: split for folder in folders if (split := split_called(folder.name))}
        return called if len(called) == len(folders) or len({*called.values()}) > 1 else {}


def named_splits(folders: list[Folder]) -> dict[Folder, str]:
    """A name with further words, such as `cars_test`, needs a counterpart, or classes in common with one."""
    mentioned = {folder: split for folder in folders if (split := split_mentioned(folder.name))}
    if any(folder.name.lower() == "invalid" for folder in folders):
        mentioned = {folder: split for folder, split in mentioned.items() if folder.name.lower() != "valid"}
    splits = {}
    for folder, split in mentioned.items():
        counterparts = [other for other in mentioned if mentioned[other] != split]
        if split_called(folder.name) or any(
            other_words(folder.name) == other_words(other.name)
            or folder.classes & other.classes
            or (split_called(other.name) and len(other.classes) > 1 and len(mentioned) == len(folders))
            for other in counterparts
        ):
            splits[folder] = split
    classes = {name for folder in splits for name in folder.classes}
    return {f: split for f, split in mentioned.items() if f in splits or f.classes & classes}


def could_be_training(folder: Folder) -> bool:
    return bool(
        folder.classes or is_generic(folder.name) or MORE_TRAINING.intersection(words_in(folder.name))
    )


def labels_in_names(splits: dict[Folder, str]) -> dict[Folder, str]:
    """The classes of `train_cats`, `train_dogs`, `test_cats` and `test_dogs`."""
    labels = {folder: "_".join(other_words(folder.name)) for folder in splits if not folder.classes}
    found = defaultdict(set)
    for folder, label in labels.items():
        found[label].add(splits[folder])
    is_grid = len(found) > 1 and "" not in found and all(len(named) > 1 for named in found.values())
    return labels if is_grid else {}


def share_classes(splits: dict[Folder, str]) -> bool:
    counts = Counter(name for folder in splits for name in folder.classes)
    return any(count > 1 for count in counts.values())


def find_wrapper(parent: Folder) -> Folder | None:
    """The one folder that holds all the data, but for stray files."""
    if not parent.inner:
        return None
    *others, largest = sorted(
        parent.folders, key=lambda folder: (folder.name.lower() not in ABOUT_THE_DATA, folder.files)
    )
    is_plain = is_generic(largest.name)
    holds_folders = not largest.own_files or (len(largest.inner) > 1 and largest.own_files <= STRAY_FILES)
    if not others:
        return largest if is_plain or (holds_folders and not KEYWORD.fullmatch(largest.name)) else None
    are_about = all(folder.name.lower() in ABOUT_THE_DATA for folder in others)
    if are_about and is_plain:
        return largest
    if sum(folder.files for folder in others) > STRAY_FILES or any(folder.inner for folder in others):
        return None
    holds_classes = len(largest.classes) > 1 and (is_plain or (are_about and holds_folders))
    return largest if holds_classes or share_classes(largest.splits) else None


def wraps_classes(folder: Folder, parent: Folder, elsewhere: list[Folder]) -> bool:
    """Whether the only folder in a split is no class: `seg_train/seg_train`, `test/unknown`."""
    name = folder.name.casefold()
    if any(name in map(str.casefold, other.inner) for other in elsewhere if len(other.inner) > 1):
        return False
    holds_classes = not folder.own_files and any(other.name in folder.inner for other in elsewhere)
    is_plain = name == parent.name.casefold() or is_generic(name) or split_called(folder.name)
    return bool(is_plain or name in UNLABELLED or (holds_classes))


def are_parts(folders: list[Folder]) -> bool:
    """`images_001` and `images_002`, or `fold1` and `fold2`."""
    names = {tuple(words_in(folder.name)) for folder in folders}
    return len(folders) > 1 and len(names) == 1 and is_generic(folders[0].name)
