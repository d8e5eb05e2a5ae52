"""Which folders are splits, which are classes, and which only wrap others."""

from collections import Counter
from collections.abc import Container, Iterable
from pathlib import PurePosixPath

from synth.formats.folder_tree import (
    ABOUT_THE_DATA,
    MORE_TRAINING,
    STRAY_FILES,
    Folder,
    Place,
    are_parts,
    could_be_training,
    find_wrapper,
    labels_in_names,
    named_splits,
    share_classes,
    wraps_classes,
)
from synth.formats.reading import joined
from synth.formats.split_names import is_generic, strictest, words_in

MANY_CLASSES = 8
OUTSIDE = "outside the folders that hold the data"


class FolderLayout:
    def __init__(self, names: Iterable[str]) -> None:
        """`names` are those of the media files."""
        self.root = Folder("")
        self.split_folders: dict[str, str] = {}
        self.wrapper: str | None = None
        """The name of a lone folder around the classes, which could be a class itself."""
        self.ambiguity: str | None = None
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

    def files_in(self, classes: Container[str | None]) -> int:
        return sum(folder.own_files for folder in self.root.walk() if folder.place.label in classes)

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
        elif wrapper := find_wrapper(folder):
            for inner in folder.folders:
                inner.settle(Place() if inner is wrapper else Place(problem=OUTSIDE))
            self._read(wrapper)
            if not is_generic(wrapper.name) and all(f.place == Place(f.name) for f in wrapper.folders):
                self.wrapper = wrapper.name
        elif are_parts(folder.folders):
            for inner in folder.folders:
                self._read(inner)
        else:
            for inner in folder.folders:
                self._read_class(inner, folder)

    def _read_class(self, folder: Folder, parent: Folder) -> None:
        folder.settle(Place(folder.name))
        splits = folder.splits
        if share_classes(splits):
            folder.settle(Place())
            self._read_splits(splits)
        elif splits:
            self._read_splits(splits, dict.fromkeys(splits, folder.name))
        elif len(folder.inner) > 1 and folder.inner.keys() == parent.inner.keys() - {folder.name}:
            for inner in folder.folders:  # an archive that holds a second copy of itself
                inner.settle(Place(inner.name))

    def _find_splits(self, parent: Folder) -> dict[Folder, str]:
        """`train` beside `bus` and `car` is a class, and so is `test_tube`."""
        splits = named_splits(parent.folders)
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
        elif classes or (len(others) == 1 and could_be_training(others[0])):
            return splits
        self.ambiguity = (
            f"{joined([folder.name for folder in splits])} could be held-out data, or a class like "
            f"{others[0].name}. For classes, move all these folders into one named train; for splits, move "
            "only the training folders into it."
        )
        return {}

    def _read_beside_splits(self, parent: Folder, splits: dict[Folder, str]) -> None:
        """Another folder is training data if there is no folder named for that, or if its name says so."""
        classes = {name for folder in splits for name in folder.classes}
        others = [folder for folder in parent.folders if folder not in splits]
        has_training, labels = "train" in splits.values(), labels_in_names(splits)
        for folder in others:
            folder.settle(Place(problem=OUTSIDE))
            if folder.classes & classes:
                if has_training and MORE_TRAINING.isdisjoint(words_in(folder.name)):
                    self.ambiguity = (
                        f"{folder.name} holds the same classes as {next(iter(splits)).name}, but its name "
                        f"gives no split. Rename it to train_{folder.name} or test_{folder.name}."
                    )
                splits[folder] = "train"
            elif not has_training and folder.name.casefold() in classes:
                folder.settle(Place(folder.name))
            elif not has_training and could_be_training(folder):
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
            if are_parts(folder.folders) or (
                len(folder.inner) == 1 and wraps_classes(inner, folder, elsewhere)
            ):
                self._read_split(inner, split, elsewhere)
            else:
                inner.settle(Place(inner.name, split))
