"""The splits of annotated images: from lists such as `val.txt`, from a settings file, or from folders."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from synth.data.columns import SPLITS
from synth.errors import SynthError, some
from synth.formats.image_files import ImageFiles, ImageReference, ending_in, folder_of, stem_of
from synth.formats.listing import Entry, Listing, split_named_in, tidy_name
from synth.formats.split_names import other_words, split_called, split_mentioned, strictest
from synth.formats.tables import read_lines

FOLLOWED = re.compile(r"(\S+)(\s+(-?\d+|\S+\.[A-Za-z]+))+")


def with_splits(listing: Listing, images: ImageFiles, names: Iterable[str]) -> Listing:
    """From the lists among the files with these `names`, or else from the folders."""
    stated = StatedSplits(images)
    stated.find_lists(names)
    return stated.apply(listing)


@dataclass
class StatedSplits:
    images: ImageFiles
    members: dict[str, set[str]] = field(default_factory=dict)
    sources: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)

    def add(self, split: str, names: Iterable[str], source: str) -> None:
        if found := {*map(tidy_name, names)}:
            self.members.setdefault(split, set()).update(found)
        self.sources.add(source)

    def add_list(self, split: str, name: str) -> None:
        self.add(split, self._listed(name, self.absent), name)

    def _listed(self, name: str, absent: set[str]) -> set[str]:
        """A line is an image's path, or its name without the ending. Numbers or a mask's path may follow."""
        listed = set()
        for line in read_lines(self.images.root / name):
            written = line.replace("\\", "/").strip('"')
            found = self.images.candidates(ImageReference(name, written))
            if not found and (followed := FOLLOWED.fullmatch(written)):
                found = self.images.candidates(ImageReference(name, followed[1]))
            listed.update(found)
            if not found:
                absent.add(written)
        return listed

    def find_lists(self, names: Iterable[str]) -> None:
        """By their names. VOC's lists for one class, for actions and for body parts are passed over."""
        lists = [name for name in ending_in(names, ".txt") if split_mentioned(stem_of(name))]
        plain = {(folder_of(name), stem_of(name)) for name in lists}
        for name in lists:
            folder, stem, absent = folder_of(name), stem_of(name), set[str]()
            is_for_class = "_" in stem and (folder, stem.rpartition("_")[2]) in plain
            is_for_task = "ImageSets" in folder and (is_for_class or folder.endswith(("Action", "Layout")))
            if is_for_task or self.images.has_stem(stem):
                continue
            with suppress(*() if split_called(stem) else (SynthError,)):
                if listed := self._listed(name, absent):
                    self.add(split_mentioned(stem) or "train", listed, name)
                    self.absent |= absent

    def apply(self, listing: Listing) -> Listing:
        """Give each entry its split, and say where the splits came from."""
        members: dict[str, set[str]] = {}
        for split in filter(self.members.get, SPLITS):
            if same := next((other for other in members if members[other] == self.members[split]), None):
                listing.notes.append(
                    f"The {split} and {same} images are the same, so there is no {split} split."
                )
            else:
                members[split] = self.members[split]
        by_folder = _splits_of_folders({folder_of(entry.name) for entry in listing.entries})
        for entry in listing.entries:
            self._settle(entry, members, by_folder[folder_of(entry.name)])
        if members:
            listing.layout += f", with the splits of {some(sorted(self.sources))}"
        elif any(entry.columns["split"] for entry in listing.entries):
            listing.layout += ", with splits by the names of folders and files"
        if self.absent:
            listing.notes.append(
                f"The split lists name images that are missing: {some(sorted(self.absent))}."
            )
        listing.used |= self.sources
        return listing

    def _settle(self, entry: Entry, members: dict[str, set[str]], by_folder: str | None) -> None:
        listed = strictest(split for split, names in members.items() if entry.name in names)
        split = strictest([listed, entry.columns.get("split")]) or by_folder
        if not split and "train" in members and entry.path.exists():
            entry.problem = entry.problem or "in none of the splits that the source lists"
        entry.columns["split"] = split


def _splits_of_folders(folders: set[str]) -> dict[str, str | None]:
    """`test_tube` beside `beaker` is a class. `cars_test` beside `cars` or `images` is a split."""
    splits = {folder: split_named_in(folder) for folder in folders}
    told = {folder for folder, split in splits.items() if split}
    if len({*splits.values()} - {None}) != 1 or any(
        split_called(part) for f in told for part in f.split("/")
    ):
        return splits
    words = [
        {word for folder in some_folders for word in other_words(folder)}
        for some_folders in (told, folders - told)
    ]
    are_classes = len(told) == 1 and words[0] - words[1] and words[1] - words[0]
    return dict.fromkeys(folders) if are_classes else splits
