"""The splits of annotated images: from lists such as `val.txt`, from a settings file, or from folders."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from synth.data.columns import SPLITS
from synth.errors import some
from synth.formats.image_files import Claim, ImageFiles, ending_in, folder_of, stem_of
from synth.formats.listing import Entry, Listing, split_named_in, tidy_name
from synth.formats.split_names import split_mentioned, strictest
from synth.formats.tables import read_lines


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
        """A line is an image's path or its name without the ending. VOC may add 1, 0 or -1."""
        self.add(split, self._listed(name), name)

    def _listed(self, name: str) -> set[str]:
        listed = set()
        for line in read_lines(self.images.root / name):
            written = line.replace("\\", "/").strip('"')
            found = self.images.candidates(Claim(name, written))
            found = found or self.images.candidates(Claim(name, written.split()[0] if written else ""))
            listed.update(found)
            if not found:
                self.absent.add(written)
        return listed

    def find_lists(self, names: Iterable[str]) -> None:
        """Among files that are no image's own. VOC's lists for one class or one action are passed over."""
        lists = ending_in(names, ".txt")
        plain = {(folder_of(name), stem_of(name).lower()) for name in lists}
        for name in lists:
            stem = stem_of(name).lower()
            is_for_class = "_" in stem and (folder_of(name), stem.rpartition("_")[2]) in plain
            split = split_mentioned(stem_of(name))
            if split and not is_for_class and not folder_of(name).endswith(("/Action", "/Layout")):
                absent = {*self.absent}
                if listed := self._listed(name):
                    self.add(split, listed, name)
                else:
                    self.absent = absent

    def apply(self, listing: Listing) -> Listing:
        """Give each entry its split, and say where the splits came from."""
        members: dict[str, set[str]] = {}
        for split in filter(self.members.get, SPLITS):
            if same := next((other for other in members if members[other] == self.members[split]), None):
                listing.notes.append(
                    f"The {split} images are the {same} images, so there is no {split} split."
                )
            else:
                members[split] = self.members[split]
        for entry in listing.entries:
            self._settle(entry, members)
        if members:
            listing.layout += f", with the splits of {some(sorted(self.sources))}"
        elif any(entry.columns["split"] for entry in listing.entries):
            listing.layout += ", with splits by the names of folders and files"
        if self.absent:
            listing.notes.append(
                f"The lists of splits name images that are absent: {some(sorted(self.absent))}."
            )
        listing.used |= self.sources
        return listing

    def _settle(self, entry: Entry, members: dict[str, set[str]]) -> None:
        listed = strictest(split for split, names in members.items() if entry.name in names)
        split = strictest([listed, entry.columns.get("split")]) or split_named_in(folder_of(entry.name))
        if not split and "train" in members and entry.path.exists():
            entry.problem = entry.problem or "in none of the splits that the source lists"
        entry.columns["split"] = split
