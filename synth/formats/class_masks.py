"""Class masks: finding each image's own, and what the set says of their values."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from synth.data.objects import IGNORE_INDEX, WIDE_IGNORE_INDEX
from synth.errors import SynthError
from synth.formats.annotations import Annotations
from synth.formats.image_files import ImageFiles, file_of, folder_of, parallel_folders, stem_of
from synth.formats.listing import Entry, Listing, entry_for, tidy_name
from synth.formats.source_file import SourceFile
from synth.formats.tables import read_lines

FOLDERS = ("segmentationclass", "labels", "annotations", "masks", "mask", "msk", "ground_truth", "gt")
MASK_WORDS = "mask|masks|seg|segmentation|gt|label|labels|anno|annotation"
MASK_NAME = re.compile(
    rf"(?P<before>.+?)[ _.-](?P<ending>{MASK_WORDS})([ _-]?\d+)?|(?P<start>{MASK_WORDS})[_-](?P<after>.+)",
    re.I,
)
IMAGE_WORD = re.compile(r"^(image|img)[_-]|[_-](image|img|sat|rgb)$", re.IGNORECASE)
TEST_FOLDER = re.compile(r"(?<![^/])test(?=/[^/]+$)")
"""MVTec AD keeps the masks of `test/crack` in `ground_truth/crack`."""
LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif")
LABEL_MAPS = ("labelmap.txt", "label_map.txt")
COLOURED = re.compile(r"(.+?):\s*(\d+),\s*(\d+),\s*(\d+)\s*(:.*)?")
BINARY_IGNORE_INDEX = 128
"""For masks whose foreground is 255. It is what trimaps use."""
MASKS_SEEN = 32


Masks = dict[str, list[str]]
"""By image."""


class ClassMasks:
    def __init__(self, images: ImageFiles) -> None:
        self.images = images
        self.apart = _masks_in(images, lambda folder: parallel_folders(folder, FOLDERS))
        """Those in a folder such as `masks` beside `images`."""
        self.of_objects = _masks_in(images, lambda folder: parallel_folders(folder, ("segmentationobject",)))

    @cached_property
    def of_image(self) -> Masks:
        defects = _masks_in(self.images, lambda folder: (TEST_FOLDER.sub("ground_truth", folder),))
        return self._beside | defects | self.apart

    @cached_property
    def _beside(self) -> Masks:
        """`a_mask.png` beside `a.png`, unless it is a photo, as of a face with a mask on."""
        names = " ".join(self.images.names).lower()
        if not any(word in names for word in MASK_WORDS.split("|")) or not any(
            map(_kind_of, self.images.names)
        ):
            return {}
        from synth.formats.mask_pictures import are_photos

        found = _masks_in(self.images, lambda folder: (folder,), is_beside=True)
        doubtful = [masks[0] for masks in found.values() if not masks[0].endswith(".mask.png")]
        seen = doubtful[:: len(doubtful) // MASKS_SEEN + 1]
        return {} if are_photos([entry_for(self.images.root, name) for name in seen]) else found

    @cached_property
    def files(self) -> set[str]:
        """The images that are no rows, with the masks whose own image is absent."""
        paired = {
            name for masks in (self.of_image, self.of_objects) for own in masks.values() for name in own
        }
        folders = {*map(folder_of, paired)} - {*map(folder_of, self.of_image)}
        return paired | {
            name
            for name in (self.images.names if paired else ())
            if folder_of(name) in folders or (self._beside and _kind_of(name) and name not in self.of_image)
        }

    @property
    def photos(self) -> list[str]:
        return [name for name in self.images.names if name not in self.files]

    def add_to(self, listing: Listing, names: list[str]) -> Listing:
        """A mask that a table names goes first. `names` are the source's files."""
        if not self.of_image:
            return listing
        colours, own = self._colours(listing, names), {tidy_name(n): m for n, m in self.of_image.items()}
        for entry in listing.entries:
            if entry.name in own and not (entry.annotations and entry.annotations.mask):
                first, *further = (self._file(name, entry) for name in own[entry.name])
                entry.annotations = found = entry.annotations or Annotations()
                found.mask, found.further_masks, found.colours = first, tuple(further), colours
        kind, comma, rest = listing.layout.partition(", with")
        listing.layout = f"{kind} and class masks{comma}{rest}"
        return listing

    def _file(self, name: str, image: Entry) -> SourceFile:
        from synth.formats.mask_pictures import read_as_grey

        file = entry_for(self.images.root, name)
        is_beside = file.path.parent == image.path.parent
        return SourceFile(file.name, file.path, extract=partial(read_as_grey, file)) if is_beside else file

    def _colours(self, listing: Listing, names: list[str]) -> dict[str, tuple[int, ...]] | None:
        root, colours = self.images.root, None
        for name in (name for name in names if file_of(name).lower() in LABEL_MAPS):
            lines = (COLOURED.fullmatch(line) for line in read_lines(root / name) if not line.startswith("#"))
            listed = {line[1].strip(): tuple(map(int, line.group(2, 3, 4))) for line in lines if line}
            if colours and listed and [*listed.items()] != [*colours.items()]:
                raise SynthError(
                    f"{root} holds label maps that disagree, such as {name}. Read each set alone."
                )
            if listed:
                colours = listed
                listing.used.add(name)
        return colours


def _masks_in(
    images: ImageFiles, places_of: Callable[[str], tuple[str, ...]], is_beside: bool = False
) -> Masks:
    """Each image's like in one of the places for its folder. Numbered masks of one kind go together."""
    places = {
        folder: [place for place in places_of(folder.lower()) if is_beside or place != folder.lower()]
        for folder in images.folders
    }
    wanted = {place for own in places.values() for place in own} & {*map(str.lower, images.folders)}
    present = defaultdict(list)
    for name in images.names if wanted else ():
        folder = folder_of(name).lower()
        if folder in wanted and (is_beside or "mask" in folder or name.lower().endswith(LOSSLESS)):
            if not is_beside:
                present[folder, stem_of(name), True].append(name)
            if named := MASK_NAME.fullmatch(stem_of(name)):
                present[folder, named["before"] or named["after"], False].append(name)
    found = {}
    for name in images.names if present else ():
        stems = (stem_of(name), tidy_name(file_of(name)), IMAGE_WORD.sub("", stem_of(name)))
        keys = (
            (place, stem, same)
            for place in places[folder_of(name)]
            for stem in stems
            for same in (True, False)
        )
        if key := next((key for key in keys if key in present), None):
            kind = _kind_of(present[key][0])
            found[name] = present[key][-1:] if key[2] else [n for n in present[key] if _kind_of(n) == kind]
    return found


def _kind_of(name: str) -> str | None:
    """The word that shows a file to be a mask."""
    named = MASK_NAME.fullmatch(stem_of(name))
    return (named["ending"] or named["start"]).lower() if named else None


def settle_ignore_index(entries: list[Entry]) -> list[str]:
    """Where 255 is a class, give the rows another value for unknown pixels, and a note that says so."""
    masked = [
        (e, e.annotations.mask)
        for e in entries
        if e.annotations and e.annotations.mask and not e.annotations.colours
    ]
    masked = [(entry, mask) for entry, mask in masked if "ignore_index" not in entry.columns]
    values: set[int] = set()
    for _, mask in masked[:: len(masked) // MASKS_SEEN + 1]:
        from synth.formats.mask_pictures import class_numbers

        try:
            values.update(np.flatnonzero(np.bincount(class_numbers(mask.read(), None).ravel())).tolist())
        except SynthError:
            continue
    if values - {0} == {IGNORE_INDEX}:
        ignored = BINARY_IGNORE_INDEX
    elif max(values, default=0) > IGNORE_INDEX:
        ignored = WIDE_IGNORE_INDEX
    else:
        return []
    for entry, _ in masked:
        entry.columns["ignore_index"] = ignored
    return [f"255 is a class in these masks, so the ignore index for padded pixels is {ignored}."]
