"""Class masks: finding each image's own, and what the set says of their values."""

import re
from pathlib import Path

import numpy as np

from synth.data.objects import IGNORE_INDEX, WIDE_IGNORE_INDEX
from synth.errors import SynthError
from synth.formats.annotations import Annotations
from synth.formats.image_files import ImageFiles, file_of, folder_of, parallel_folders, stem_of
from synth.formats.listing import Entry, Listing, entry_for, tidy_name
from synth.formats.tables import read_lines

FOLDERS = ("segmentationclass", "labels", "annotations", "masks", "mask")
LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif")
LABEL_MAPS = ("labelmap.txt", "label_map.txt")
COLOURED = re.compile(r"(.+?):\s*(\d+),\s*(\d+),\s*(\d+)\s*(:.*)?")
BINARY_IGNORE_INDEX = 128
"""For masks whose foreground is 255. It is what trimaps use."""
MASKS_SEEN = 32


def find_masks(images: ImageFiles, folders: tuple[str, ...] = FOLDERS) -> dict[str, str]:
    """Each image's mask: its like in a folder beside `images`, perhaps with `_mask` after its name."""
    in_place = {f: parallel_folders(f.lower(), folders) for f in images.folders}
    wanted = {place for places in in_place.values() for place in places}
    present = {
        (folder, stem_of(name)): name
        for name in images.names
        if (folder := folder_of(name).lower()) in wanted
        and ("mask" in folder or name.lower().endswith(LOSSLESS))
    }
    found = {}
    for name in images.names if present else ():
        places = in_place[folder_of(name)]
        masks = (present.get((place, stem_of(name) + end)) for place in places for end in ("", "_mask"))
        if mask := next(filter(None, masks), None):
            found[name] = mask
    return found


def add_masks(listing: Listing, root: Path, masks: dict[str, str], names: list[str]) -> None:
    colours = None
    for name in (name for name in names if file_of(name).lower() in LABEL_MAPS):
        lines = (COLOURED.fullmatch(line) for line in read_lines(root / name) if not line.startswith("#"))
        listed = {line[1].strip(): tuple(map(int, line.group(2, 3, 4))) for line in lines if line}
        if masks and colours and listed and [*listed.items()] != [*colours.items()]:
            raise SynthError(f"{root} holds label maps that disagree, such as {name}. Read each set alone.")
        if masks and listed:
            colours = listed
            listing.used.add(name)
    own = {tidy_name(name): mask for name, mask in masks.items()}
    for entry in listing.entries:
        if entry.name in own:
            entry.annotations = entry.annotations or Annotations()
            entry.annotations.mask, entry.annotations.colours = entry_for(root, own[entry.name]), colours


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
    return [f"255 is a class in these masks, so pixels that a transform uncovers will be {ignored}."]
