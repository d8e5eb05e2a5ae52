"""YOLO and Darknet: a text file of objects for each image, in `labels/` or beside the image."""

import posixpath
import re
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from synth.data.columns import Array
from synth.errors import SynthError, some
from synth.formats.annotations import SHARES, Annotations, Item, unused_note
from synth.formats.box_classes import merged
from synth.formats.image_files import ImageFiles, ending_in, file_of, folder_of, parallel_folders
from synth.formats.listing import Listing, entry_for, split_named_in
from synth.formats.split_lists import StatedSplits
from synth.formats.tables import read_lines
from synth.formats.yolo_lines import SEGMENTS
from synth.formats.yolo_settings import MAX_CLASSES, NAME_LISTS, YoloSettings, find_settings, settings_above

LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t,]+[-+\d.,eE]+){4}")
FILES_SEEN = 50
BAD_LINE = "bad YOLO labels: a line is a class number, then coordinates from 0 to 1"


def find_labels(images: ImageFiles, names: list[str]) -> dict[str, str]:
    """Each image's label file. Outside `labels/` it could be a caption, so its content decides."""
    texts = [name for name in ending_in(names, ".txt") if file_of(name).lower() not in NAME_LISTS]
    found = images.partners(texts, ("labels",))
    placed = {
        image: text
        for image, text in found.items()
        if folder_of(text).lower() in parallel_folders(folder_of(image).lower(), ("labels",))
    }
    others = (_start(images.root / found[image]) for image in found if image not in placed)
    votes = [bool(LINE.match(start)) for start in islice(filter(bytes.strip, others), FILES_SEEN)]
    return found if votes and 2 * sum(votes) >= len(votes) else placed


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(256)
    except OSError:
        return b""


def read_yolo(images: ImageFiles, labels: dict[str, str], names: list[str], masks: set[str]) -> Listing:
    """An image without a label file has no objects. `masks` are the images that are no rows."""
    root, present = images.root, {*names}
    beside = {name: re.sub(r"(^|/)labels/", rf"\1{SEGMENTS}/", text) for name, text in labels.items()}
    segments = {name: text for name, text in beside.items() if text != labels[name] and text in present}
    own = {*labels.values(), *segments.values()}
    names = [name for name in names if name not in own]
    wanted = [name for name in images.like(labels) if name not in masks]
    found = find_settings(root, names)
    if not any(settings.names for settings in found):
        found += settings_above(root)
    nearest = cache(lambda folder: _nearest(found, folder, root))
    listing = Listing([], "YOLO labels", own | {name for settings in found for name in settings.files})
    numbers: dict[int, str] = {}
    extras: set[str] = set()
    skeletons = {}
    for name in wanted:
        entry = entry_for(root, name)
        entry.annotations = Annotations([], SHARES)
        listing.entries.append(entry)
        if name not in labels:
            continue
        settings = nearest(folder_of(labels[name]))
        try:
            lines = read_lines(root / labels[name])
            entry.annotations.objects = [_object(line, settings, numbers, extras) for line in lines]
            if name in segments:
                _add_polygons(entry.annotations.objects, [*read_lines(root / segments[name])], extras)
        except SynthError as error:
            entry.problem = f"bad YOLO labels: {str(error).removeprefix(f'{root}/')}"
        except (ValueError, OSError):
            entry.problem = BAD_LINE
    for settings in found:
        for number, label in (settings.names or numbers).items():
            if skeleton := settings.skeleton(number):
                skeletons[label] = skeleton
    classes = merged(map(_by_id, [settings.names for settings in found if settings.names] or [numbers]))
    for entry in listing.entries:
        assert entry.annotations
        entry.annotations.classes, entry.annotations.skeletons = classes, skeletons
    if outside := [name for settings in found for name in settings.files if name.startswith("../")]:
        listing.notes.append(f"The names of the classes come from {some(outside)}.")
    listing.notes += unused_note("YOLO's settings", {key for settings in found for key in settings.unused})
    listing.notes += unused_note("YOLO's labels", extras)
    if bare := sum(name not in labels for name in wanted):
        listing.notes.append(f"Images that have no label file, and so no objects: {bare:,}.")
    return _splits(images, found, names, listing).apply(listing)


def _nearest(found: list[YoloSettings], folder: str, root: Path) -> YoloSettings:
    """The settings in the folder or nearest above it. Class names may lie apart from the rest."""
    above = [each for each in found if f"{folder}/".startswith(f"{each.folder}/".lstrip("/"))]
    choices = sorted(above, key=lambda each: -len(each.folder))
    named = [each for each in choices if each.names]
    named = named[:1] or [each for each in found if each.names]
    if any(each.names != named[0].names for each in named):
        files = some(name for each in named for name in each.files)
        raise SynthError(f"{root} has several lists of classes for {folder or 'its labels'}: {files}.")
    posed = next((each for each in choices or found if each.shape), YoloSettings())
    return YoloSettings(names=named[0].names if named else {}, shape=posed.shape)


def _by_id(names: dict[int, str]) -> dict[int, str]:
    last = min(max(names, default=-1), MAX_CLASSES - 1)
    return {number + 1: names.get(number, str(number)) for number in range(last + 1)}


def _object(line: str, settings: YoloSettings, numbers: dict[int, str], extras: set[str]) -> Item:
    """A box, perhaps with keypoints or a confidence, or else a polygon, as oriented boxes are too."""
    number, *values = map(float, line.split())
    found: Item = {}
    points = settings.shape or _pose_shape(values)
    if points and len(values) > 4:
        placed = np.reshape(values[4:], points)
        seen = placed[:, 2] if points[1] == 3 else 2.0 * (placed.any(1) & (placed >= 0).all(1))
        found["keypoints"] = np.column_stack([placed[:, :2], seen]).ravel().tolist()
        if abs(placed[seen > 0, :2]).max(initial=0) > 2:
            raise ValueError(line)
    elif len(values) == 5:
        if not (0 <= values[4] <= 1 or values[4].is_integer()):
            raise ValueError(line)
        extras.add("a sixth value, such as a confidence")
    if len(values) > 5 and not points:
        found["segmentation"] = [np.reshape(values, (-1, 2)).ravel().tolist()]
    else:
        x, y, width, height = values = values[:4]
        found["bbox"] = [x - width / 2, y - height / 2, width, height]
    if not (number.is_integer() and 0 <= number < MAX_CLASSES and all(-0.5 <= v <= 1.5 for v in values)):
        raise ValueError(line)
    if settings.names and number > max(settings.names):
        raise SynthError(f"class {number:.0f} is not among the {len(settings.names):,} that have names")
    return found | {
        "label": settings.names.get(int(number)) or numbers.setdefault(int(number), f"{number:.0f}")
    }


def _add_polygons(objects: list[Item], lines: list[str], extras: set[str]) -> None:
    """Those that Synth's export writes beside the boxes. The boxes may have been edited since."""
    polygons = [np.array(line.split()[1:], float).reshape(-1, 2) for line in lines]
    if len(polygons) != len(objects) or not all(map(_fits_box, polygons, objects)):
        extras.add(f"polygons in {SEGMENTS}/ that do not fit the boxes")
        return
    for found, polygon in zip(objects, polygons, strict=True):
        if len(polygon):
            found["segmentation"] = [polygon.ravel().tolist()]


def _fits_box(polygon: Array, found: Item) -> bool:
    """Whether its middle lies in the object's box. A source's box need not be tight around its mask."""
    if not len(polygon) or "bbox" not in found:
        return not len(polygon)
    corner, sides = np.reshape(found["bbox"], (2, 2))
    return bool((abs((polygon.min(0) + polygon.max(0)) / 2 - corner - sides / 2) <= sides / 2).all())


def _pose_shape(values: list[float]) -> tuple[int, int] | None:
    """Without `kpt_shape`, keypoints show by their visibilities."""
    flags = values[6::3]
    is_pose = len(values) % 3 == 1 and 2 in flags and {*flags} <= {0, 1, 2}
    return (len(flags), 3) if is_pose else None


def _splits(
    images: ImageFiles, found: list[YoloSettings], names: list[str], listing: Listing
) -> StatedSplits:
    stated, texts = StatedSplits(images), {*ending_in(names, ".txt")}
    folders = {
        "/".join(parts[:end]) for parts in map(_parts, images.folders) for end in range(len(parts) + 1)
    }
    missing = []
    for settings in found:
        for split, written in settings.splits:
            place = _resolve(settings, written, texts if written.lower().endswith(".txt") else folders)
            if place is None:
                missing.append((split, written, settings.files[0]))
            elif place in texts:
                stated.add_list(split, place)
            else:
                inside = (name for name in images.names if name.startswith(f"{place}/".lstrip("/")))
                stated.add(split, inside, settings.files[0])
    if missing or not stated.members.keys() - {"train"}:
        stated.find_lists(texts - stated.sources)
    by_folder = {*map(split_named_in, images.folders)}
    for split, written, source in missing:
        is_lost = split != "train" and split not in stated.members and split not in by_folder
        if is_lost and written.lower().endswith(".txt"):
            unlisted = {*images.names} - stated.members.get("train", {*images.names})
            if "train" not in stated.members or (not unlisted and stated.sources == {source}):
                raise SynthError(
                    f"{images.root / source} lists the {split} images in {written}, which is missing. "
                    "Add that file, or remove the line."
                )
        listing.notes.append(f"{source} puts the {split} images at {written}, where there are none.")
    return stated


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _resolve(settings: YoloSettings, written: str, present: set[str]) -> str | None:
    """The path as it is written, or else its end: settings often keep the paths of another machine."""
    whole = posixpath.normpath(posixpath.join(settings.base, written))
    parts = _parts(whole)
    named = [start for start, part in enumerate(parts) if split_named_in(part)]
    last = named[-1] if named and named[-1] >= len(parts) - 2 else len(parts) - 1
    ends = [whole, *("/".join(parts[start:]) for start in range(last + 1)), written]
    for folder in (settings.folder, folder_of(settings.folder), ""):
        for end in ends:
            if (place := "/".join(_parts(posixpath.normpath(posixpath.join(folder, end))))) in present:
                return place
    deeper = [place for place in present if place.endswith("/" + "/".join(parts[last:]))]
    return deeper[0] if len(deeper) == 1 else None
