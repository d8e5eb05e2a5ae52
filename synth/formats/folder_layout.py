"""Which folders are splits, which are classes, and which only wrap others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from synth.formats.reading import joined
from synth.formats.split_names import (
    is_generic,
    other_words,
    split_called,
    split_mentioned,
    strictest,
    words_in,
)

STRAY_FILES = 5
"""So many media files may lie beside the data, such as the pictures of a README."""
ABOUT_THE_DATA = {"docs", "doc", "assets", "figures", "plots", "preview", "examples", "samples", "misc"}
MORE_TRAINING = {"extra", "additional", "more", "aug", "augmented", "synthetic", "seed"}
UNLABELLED = {"unknown", "unlabeled", "unlabelled"}
MANY_CLASSES = 8
OUTSIDE = "outside the folders that hold the data"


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


class FolderLayout:
    def __init__(self, names: Iterable[str]) -> None:
        """`names` are those of the media files."""
        self.root = Folder("")
        self.split_folders: dict[str, str] = {}
        self.doubt: str | None = None
        """Why the folders might also be read in another way. They are then taken for classes."""
        for path, count in Counter(name.rpartition("/")[0] for name in names).items():
            folder = self.root
            folder.files += count
            for part in PurePosixPath(path).parts:
                folder = folder.inner.setdefault(part, Folder(part))
                folder.files += count
            folder.own_files += count
        self._read(self.root)

    @property
    def classes(self) -> set[str]:
        return {folder.place.label for folder in self.root.walk() if folder.own_files and folder.place.label}

    def place_of(self, name: str) -> Place:
        folder = self.root
        for part in name.split("/")[:-1]:
            folder = folder.inner.get(part, folder)
        place = folder.place
        if place == Place() and "train" in self.split_folders.values():
            return Place(problem=OUTSIDE)
        return place

    def describe_splits(self) -> str:
        names = [n if n.lower() == split else f"{n} ({split})" for n, split in self.split_folders.items()]
        return f"the folder{'s' * (len(names) > 1)} {joined(names)}"

    def _read(self, folder: Folder) -> None:
        if splits := self._find_splits(folder):
            self._read_beside_splits(folder, splits)
        elif wrapper := _wrapper(folder):
            for inner in folder.folders:
                inner.settle(Place() if inner is wrapper else Place(problem=OUTSIDE))
            self._read(wrapper)
        elif _are_parts(folder.folders):
            for inner in folder.folders:
                self._read(inner)
        else:
            for inner in folder.folders:
                self._read_class(inner, folder)

    def _read_class(self, folder: Folder, parent: Folder) -> None:
        folder.settle(Place(folder.name))
        splits = folder.splits
        if _shared_classes(splits):
            folder.settle(Place())
            self._read_splits(splits)
        elif splits:
            self._read_splits(splits, dict.fromkeys(splits, folder.name))
        elif len(folder.inner) > 1 and folder.inner.keys() == parent.inner.keys() - {folder.name}:
            for inner in folder.folders:  # an archive that holds a second copy of itself
                inner.settle(Place(inner.name))

    def _find_splits(self, parent: Folder) -> dict[Folder, str]:
        """`train` beside `bus` and `car` is a class, and so is `test_tube`."""
        splits = _named_splits(parent.folders)
        others = [folder for folder in parent.folders if folder not in splits]
        if len(splits) == 1 and not others and len({*parent.folders[0].splits.values()}) > 1:
            return {}  # `test_data` around `train` and `test`
        if not splits or not others:
            return splits
        if any(folder.splits for folder in others) and all(folder.splits for folder in splits):
            return {}
        classes = {name for folder in splits for name in folder.classes}
        alike = [folder for folder in others if folder.classes & classes]
        stray_files = sum(folder.files for folder in others)
        if len({*splits.values()}) > 1:
            if classes or len(others) == 1 or stray_files < max(folder.files for folder in splits):
                return splits
            if len(others) >= MANY_CLASSES:
                return {}
        elif "train" in splits.values():
            are_few = (
                stray_files <= STRAY_FILES and not alike and 2 * stray_files < sum(f.files for f in splits)
            )
            is_about = all(folder.name.lower() in ABOUT_THE_DATA for folder in others)
            return splits if is_about or (len(classes) > 1 and (len(others) == 1 or are_few)) else {}
        elif classes or (len(others) == 1 and _could_be_training(others[0])):
            return splits
        self.doubt = (
            f"{joined([folder.name for folder in splits])} could be held-out data, or a class like "
            f"{others[0].name}. For classes, move all these folders into one named train; for splits, move "
            "only the training folders into it."
        )
        return {}

    def _read_beside_splits(self, parent: Folder, splits: dict[Folder, str]) -> None:
        """Another folder is training data if there is no folder named for that, or if its name says so."""
        classes = {name for folder in splits for name in folder.classes}
        others = [folder for folder in parent.folders if folder not in splits]
        has_training, labels = "train" in splits.values(), _labels_in_names(splits)
        for folder in others:
            folder.settle(Place(problem=OUTSIDE))
            if folder.classes & classes:
                if has_training and MORE_TRAINING.isdisjoint(words_in(folder.name)):
                    self.doubt = (
                        f"{folder.name} holds the same classes as {next(iter(splits)).name}, but its name "
                        f"tells no split. Rename it to train_{folder.name} or test_{folder.name}."
                    )
                splits[folder] = "train"
            elif not has_training and folder.name.casefold() in classes:
                folder.settle(Place(folder.name))
            elif not has_training and _could_be_training(folder):
                splits[folder] = "train"
            elif not has_training and folder.files > STRAY_FILES:
                folder.settle(Place(folder.name))
        self._read_splits(splits, labels)

    def _read_splits(self, splits: dict[Folder, str], labels: dict[Folder, str] | None = None) -> None:
        for folder, split in splits.items():
            self.split_folders[folder.name] = split
            if labels and folder in labels:
                folder.settle(Place(labels[folder], split))
                continue
            elsewhere = [inner for other in splits if other is not folder for inner in other.walk()]
            self._read_split(folder, split, elsewhere)

    def _read_split(self, folder: Folder, split: str, elsewhere: list[Folder]) -> None:
        """`elsewhere` are the folders of the other splits."""
        folder.settle(Place(None, split))
        within = folder.splits
        if len({*within.values()}) > 1:
            self._read_splits({inner: strictest([split, own]) or own for inner, own in within.items()})
            return
        for inner in folder.folders:
            if _are_parts(folder.folders) or (len(folder.inner) == 1 and _wraps(inner, folder, elsewhere)):
                self._read_split(inner, split, elsewhere)
            else:
                inner.settle(Place(inner.name, split))


def _named_splits(folders: list[Folder]) -> dict[Folder, str]:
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


def _could_be_training(folder: Folder) -> bool:
    return bool(
        folder.classes or is_generic(folder.name) or MORE_TRAINING.intersection(words_in(folder.name))
    )


def _labels_in_names(splits: dict[Folder, str]) -> dict[Folder, str]:
    """The classes of `train_cats`, `train_dogs`, `test_cats` and `test_dogs`."""
    labels = {folder: "_".join(other_words(folder.name)) for folder in splits if not folder.classes}
    found = defaultdict(set)
    for folder, label in labels.items():
        found[label].add(splits[folder])
    is_grid = len(found) > 1 and "" not in found and all(len(named) > 1 for named in found.values())
    return labels if is_grid else {}


def _shared_classes(splits: dict[Folder, str]) -> bool:
    counts = Counter(name for folder in splits for name in folder.classes)
    return any(count > 1 for count in counts.values())


def _wrapper(parent: Folder) -> Folder | None:
    """The one folder that holds all the data, but for stray files."""
    if not parent.inner:
        return None
    *others, largest = sorted(
        parent.folders, key=lambda folder: (folder.name.lower() not in ABOUT_THE_DATA, folder.files)
    )
    is_plain = is_generic(largest.name)
    holds_folders = not largest.own_files or (len(largest.inner) > 1 and largest.own_files <= STRAY_FILES)
    if not others:
        return largest if is_plain or holds_folders else None
    are_about = all(folder.name.lower() in ABOUT_THE_DATA for folder in others)
    if are_about and is_plain:
        return largest
    if sum(folder.files for folder in others) > STRAY_FILES or any(folder.inner for folder in others):
        return None
    holds_classes = len(largest.classes) > 1 and (is_plain or (are_about and holds_folders))
    return largest if holds_classes or _shared_classes(largest.splits) else None


def _wraps(folder: Folder, parent: Folder, elsewhere: list[Folder]) -> bool:
    """Whether the only folder in a split is no class: `seg_train/seg_train`, `test/unknown`."""
    name = folder.name.casefold()
    if any(name in map(str.casefold, other.inner) for other in elsewhere if len(other.inner) > 1):
        return False
    holds_classes = not folder.own_files and any(other.name in folder.inner for other in elsewhere)
    is_plain = name == parent.name.casefold() or is_generic(name) or split_called(folder.name)
    return bool(is_plain or name in UNLABELLED or (holds_classes))


def _are_parts(folders: list[Folder]) -> bool:
    """`images_001` and `images_002`, or `fold1` and `fold2`."""
    names = {tuple(words_in(folder.name)) for folder in folders}
    return len(folders) > 1 and len(names) == 1 and is_generic(folders[0].name)
