"""COCO annotation files: instances, keypoints, panoptic segments, captions and labels."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from synth.data.skeletons import Skeleton
from synth.errors import SynthError, some
from synth.formats.annotations import Annotations, Item, label_columns, naming, unused_note
from synth.formats.box_classes import merged
from synth.formats.coco_file import CocoFile, CocoImage
from synth.formats.image_files import ImageFiles, ImageReference
from synth.formats.implied_columns import implied_groups
from synth.formats.listing import Entry, Listing, split_named_in
from synth.formats.namesakes import entries_for
from synth.formats.source_file import SourceFile
from synth.formats.split_lists import with_splits
from synth.formats.split_names import strictest

SAME_BOX = 0.51
"""Pixels by which two files may round one box apart."""
Described = list[tuple[CocoFile, CocoImage]]


def read_coco(
    images: ImageFiles, documents: dict[str, Any], names: list[str], splits: bool = True
) -> Listing:
    """One entry an image, whichever of the files describe it. Without `splits`, no name gives a split."""
    files = [_parsed(images.root, source, document) for source, document in documents.items()]
    entries = entries_for(images, (image.claim for file in files for image in file.images))
    described: dict[str, Described] = defaultdict(list)
    for file in files:
        for image in file.images:
            described[entries[image.claim].name].append((file, image))
    listing = Listing([*{entry.name: entry for entry in entries.values()}.values()], "", {*documents})
    classes = merged(sorted((file.classes for file in files), key=len, reverse=True))
    skeletons = _skeletons(files, images.root)
    for entry in listing.entries:
        _describe(entry, described[entry.name], images, splits)
        if entry.annotations:
            entry.annotations.classes, entry.annotations.skeletons = classes, skeletons
    listing.layout = f"COCO annotations ({some(documents)})"
    listing.notes = _notes(files, described)
    _group(listing)
    has_splits = any(entry.columns["split"] for entry in listing.entries)
    return with_splits(listing, images, () if has_splits else names) if splits else listing


def _group(listing: Listing) -> None:
    """By a field of the images, such as `patient_id` or `video_id`."""
    table = listing.table
    if groups := implied_groups(table, "group" if "group" in table.headings else None, None, table.headings):
        table.put("group", groups.values)
        listing.grouped_by = groups.origin


def _parsed(root: Path, source: str, document: Any) -> CocoFile:
    with naming(root / source, "is not valid COCO"):
        return CocoFile(root, source, document)


def _skeletons(files: list[CocoFile], root: Path) -> dict[str, Skeleton]:
    """A bare number of points is kept only where the classes differ, and so are padded."""
    found: dict[str, Skeleton] = {}
    for file in files:
        for label, skeleton in file.skeletons.items():
            if found.setdefault(label, skeleton).names != skeleton.names:
                raise SynthError(
                    f"{root / file.source} and another file name the keypoints of '{label}' differently. "
                    "Give just one of the files."
                )
    sizes = {label: size for file in files for label, size in file.point_counts.items()}
    if found or len({*sizes.values()}) > 1:
        return {label: Skeleton(size) for label, size in sizes.items()} | found
    return {}


def _describe(entry: Entry, described: Described, images: ImageFiles, splits: bool) -> None:
    for _, image in described:
        entry.columns |= image.columns
        entry.problem = entry.problem or image.problem
    named = (
        image.columns.get("split") or (splits and split_named_in(file.source)) for file, image in described
    )
    entry.columns["split"] = strictest(split or None for split in named)
    captions: list[str] = []
    for _, image in described:
        captions += [text for text in image.captions if text not in captions]
    if captions:
        entry.columns |= {"captions": captions, "text": captions[0]}
    if len({frozenset(image.labels) for _, image in described if image.labels}) > 1:
        entry.problem = entry.problem or _conflict(described)
    entry.columns |= label_columns(
        [*dict.fromkeys(label for _, image in described for label in image.labels)]
    )
    marked = [(file, image) for file, image in described if file.marks_objects]
    marked = [(file, image) for file, image in marked if not image.segments] or marked
    if not marked:
        return
    frames = {image.frame for _, image in marked if image.frame}
    objects = _merged(marked)
    if objects is None or len(frames) > 1:
        entry.problem = entry.problem or _conflict(marked)
    entry.annotations = Annotations(objects or [], min(frames, default=None))
    if segments := marked[0][1].segments:
        source = marked[0][0].source
        claim = ImageReference(source, f"{Path(source).stem}/{segments}")
        found = [name for name in images.candidates(claim) if images.root / name != entry.path]
        entry.annotations.segments = SourceFile(segments, images.root / next(iter(found), claim.beside))


def _conflict(described: Described) -> str:
    return f"annotated in two ways, by {' and '.join(dict.fromkeys(file.source for file, _ in described))}"


def _merged(marked: Described) -> list[Item] | None:
    """The objects of all the files, or None if two of them disagree.

    They may describe different classes, or one may add keypoints to some of the other's objects.
    """
    (first, image), *others = [pair for pair in marked if pair[0].has_annotations] or marked
    objects, earlier = [*image.objects], [first]
    for file, image in others:
        spare, added = [*range(len(objects))], []
        for item in image.objects:
            twins = [i for i in spare if _same_place(objects[i], item)]
            twin = next((i for i in twins if objects[i]["label"] == item["label"]), None)
            if twin is None and not twins:
                added.append(item)
            elif twin is None or _contradict(objects[twin], item):
                return None
            else:
                spare.remove(twin)
                objects[twin] = objects[twin] | {key: value for key, value in item.items() if value}
        lacking, new = {objects[i]["label"] for i in spare}, {item["label"] for item in added}
        if any(other.has_keypoints == file.has_keypoints for other in earlier):
            known = {label for other in earlier for label in other.labels}
            if lacking & file.labels or new & known:
                return None
        elif lacking & new:
            return None
        objects, earlier = objects + added, [*earlier, file]
    return [{key: value for key, value in item.items() if key != "id"} for item in objects]


def _same_place(first: Item, second: Item) -> bool:
    if "bbox" in first and "bbox" in second:
        return all(abs(a - b) <= SAME_BOX for a, b in zip(first["bbox"], second["bbox"], strict=True))
    same_id = first["id"] is not None and first["id"] == second["id"]
    return same_id or first | {"id": None} == second | {"id": None}


def _contradict(first: Item, second: Item) -> bool:
    keys = ("segmentation", "keypoints")
    return any(first.get(key) and second.get(key) and first[key] != second[key] for key in keys)


def _notes(files: list[CocoFile], described: dict[str, Described]) -> list[str]:
    notes = []
    shared = [each for each in described.values() if len({file.source for file, _ in each}) > 1]
    if shared:
        sources = sorted({file.source for each in shared for file, _ in each})
        notes.append(f"Images that several files describe are merged: {len(shared):,}, from {some(sources)}.")
    for each in shared:
        if len({bool(image.segments) for file, image in each if file.marks_objects}) > 1:
            notes.append("Panoptic segments are not used for images that have instances too.")
            break
    for kind in ("images", "annotations", "categories"):
        notes += unused_note(f"COCO's {kind}", {key for file in files for key in file.unused[kind]})
    return notes
