"""The choice of reader for images with boxes, masks or keypoints."""

import re
from pathlib import Path
from typing import Any

from synth.errors import SynthError
from synth.formats import labelling_tools as tools
from synth.formats.annotations import naming
from synth.formats.box_tables import BOX_TABLE_SUFFIXES, is_box_table, read_box_table
from synth.formats.class_folders import label_annotated
from synth.formats.class_masks import ClassMasks
from synth.formats.coco import read_coco
from synth.formats.coco_file import is_coco
from synth.formats.files import FileIndex, list_files
from synth.formats.image_files import ImageFiles, ending_in, file_of
from synth.formats.label_studio import is_label_studio
from synth.formats.listing import ChosenColumns, Listing, entry_for, split_named_in
from synth.formats.lists import open_table, read_list
from synth.formats.reading import Reading
from synth.formats.split_lists import with_splits
from synth.formats.tables import Row, read_json
from synth.formats.voc import read_voc, read_xml
from synth.formats.yolo import find_labels, read_yolo

ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml")
JSON_KEYS = re.compile(rb'"(images|shapes|coordinates)"')
FILES_SEEN = 20


def read_annotated(names: list[str], reading: Reading) -> Listing | None:
    """None unless the folder is in an annotation format. `names` are the files below it."""
    images = ImageFiles(reading.root, names)
    masks = ClassMasks(images)
    if images.names and (listing := _read_format(images, masks, names)):
        _add_metadata(listing, names, reading)
        label_annotated(listing, masks.photos, reading.root)
        return listing
    return None


def _read_format(images: ImageFiles, masks: ClassMasks, names: list[str]) -> Listing | None:
    root = images.root
    own = images.partners(ending_in(names, ".json"), ("annotations", "labels"))
    shared = sorted({*ending_in(names, ".json")} - {*own.values()})
    documents = _documents(root, shared)
    if _documents(root, [*own.values()][:FILES_SEEN]):
        documents |= _documents(root, [*own.values()])
    if coco := {name: document for name, document in documents.items() if is_coco(document)}:
        return read_coco(images, coco, names)
    if labels := find_labels(images, names):
        return masks.add_to(read_yolo(images, labels, names, masks.files), names)
    if listing := read_voc(images, ending_in(names, ".xml"), names, masks):
        return masks.add_to(listing, names)
    if listing := _read_drawn(images, names, documents, own, names):
        return masks.add_to(listing, names)
    if masks.apart:
        entries = [entry_for(root, name) for name in images.like(masks.apart) if name not in masks.files]
        return masks.add_to(with_splits(Listing(entries, "images"), images, names), names)
    _refuse_unread(root, [*shared, *[*own.values()][:FILES_SEEN]], names)
    return None


def is_annotation_file(path: Path) -> bool:
    return path.suffix.lower() in ANNOTATION_SUFFIXES or is_box_table(path)


def read_annotation_file(path: Path, chosen: ChosenColumns) -> Listing:
    """Its images lie below its folder, or beside that if it is `annotations`. Its name gives no split."""
    path = path.parent.resolve() / path.name
    root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    name, names = path.relative_to(root).as_posix(), list_files(root)
    masks, reading = ClassMasks(ImageFiles(root, names)), Reading(root, FileIndex(root, names), chosen)
    listing = _read_named(name, masks, names)
    _add_metadata(listing, names, reading)
    label_annotated(listing, masks.photos, None)
    held_out = split_named_in(name) not in (None, "train")
    if held_out and not any(entry.columns.get("split") for entry in listing.entries):
        listing.notes.append(
            f"{name} was read on its own, so its rows are training rows. To keep them held out, give the "
            "dataset's folder instead."
        )
    return listing


def _read_named(name: str, masks: ClassMasks, names: list[str]) -> Listing:
    images, root, path = masks.images, masks.images.root, masks.images.root / name
    if path.suffix.lower() in (".yaml", ".yml"):
        names = [*({*names} - {*ending_in(names, ".yaml", ".yml", ".data")} | {name})]
        if not (labels := find_labels(images, names)):
            raise SynthError(
                f"There are no images with YOLO labels in {root}. Give the folder that has them."
            )
        return masks.add_to(read_yolo(images, labels, sorted(names), masks.files), names)
    documents = {name: read_json(path)} if path.suffix.lower() == ".json" else {}
    if is_coco(documents.get(name)):
        return read_coco(images, documents, [], splits=False)
    if listing := _read_drawn(images, [name], documents, {}, None):
        return listing
    _refuse_unread(root, [*documents], [])
    raise SynthError(
        f"{path} is not a COCO file. For Pascal VOC, give the folder. For a list of files, use JSON Lines "
        "(.jsonl) or CSV."
    )


def _add_metadata(listing: Listing, names: list[str], reading: Reading) -> None:
    """Our COCO and YOLO exports keep each image's lineage, group and weight in metadata beside it."""
    listed: dict[str, Row] = {}
    for name in ending_in(names, "/metadata.jsonl"):
        rows = read_list(open_table(reading.root / name, reading), reading)
        listed |= {entry.name: entry.columns for entry in rows}
        listing.used.add(name)
    for entry in listing.entries:
        entry.columns |= listed.get(entry.name, {})
    described = reading.listing([], "")
    listing.grouped_by = described.grouped_by or listing.grouped_by
    listing.headings |= described.headings
    listing.refusals += described.refusals


def _documents(root: Path, names: list[str]) -> dict[str, Any]:
    """Those of the JSON files that may hold annotations."""
    marked = (name for name in names if JSON_KEYS.search((root / name).read_bytes()))
    return {name: read_json(root / name) for name in marked}


def _read_drawn(
    images: ImageFiles,
    files: list[str],
    documents: dict[str, Any],
    own: dict[str, str],
    names: list[str] | None,
) -> Listing | None:
    """The first of the lesser formats that is among the `files`. Without `names`, no name gives a split."""
    root, image_of = images.root, {file: image for image, file in own.items()}
    found: dict[str, list[tools.AnnotatedImage]] = {
        "CVAT's XML": [],
        "LabelMe's JSON": [],
        "Create ML's JSON": [],
    }
    unused: set[str] = set()
    for name in ending_in(files, ".xml"):
        if (tree := read_xml(root / name)) is not None and tools.is_cvat(tree):
            with naming(root / name):
                found["CVAT's XML"] += tools.read_cvat(name, tree, unused)
    for name, document in documents.items():
        with naming(root / name):
            if tools.is_labelme(document):
                found["LabelMe's JSON"].append(tools.read_labelme(name, document, image_of.get(name), unused))
            elif tools.is_create_ml(document):
                found["Create ML's JSON"] += tools.read_create_ml(name, document)
    tables = [name for name in ending_in(files, *BOX_TABLE_SUFFIXES) if is_box_table(root / name)]
    found["a table of boxes"] = [each for name in tables for each in read_box_table(root, name, unused)]
    for tool, drawn in found.items():
        if drawn:
            return tools.to_listing(images, drawn, tool, unused, names)
    return None


def _refuse_unread(root: Path, documents: list[str], names: list[str]) -> None:
    """Images must not be read as plain ones when their annotations lie beside them."""
    for name in documents:
        data = (root / name).read_bytes()
        for tool, keys in tools.UNREAD.items():
            if all(key in data for key in keys) and not is_label_studio(root / name):
                raise SynthError(
                    f"{root / name} is in the native format of {tool}, which Synth does not read. "
                    "Export the project as COCO, or as CSV if it labels whole images."
                )
    for name in names:
        if file_of(name) in ("_annotations.txt", "_annotations.csv"):
            raise SynthError(
                f"{root / name} is in a format of Roboflow's that Synth does not read. Export as COCO."
            )
