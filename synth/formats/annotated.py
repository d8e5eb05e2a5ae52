"""The choice of reader for images with boxes, masks or keypoints."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from synth.errors import SynthError
from synth.formats import labelling_tools as tools
from synth.formats.box_tables import BOX_TABLE_SUFFIXES, is_box_table, read_box_table
from synth.formats.class_masks import add_masks, find_masks, settle_ignore_index
from synth.formats.coco import read_coco
from synth.formats.coco_file import is_coco
from synth.formats.files import list_files
from synth.formats.image_files import ImageFiles, ending_in, file_of
from synth.formats.listing import Listing, entry_for, split_named_in
from synth.formats.split_lists import StatedSplits
from synth.formats.tables import read_json
from synth.formats.voc import read_voc, read_xml
from synth.formats.yolo import find_labels, read_yolo

ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml")
JSON_KEYS = re.compile(rb'"(images|shapes|coordinates)"')
FILES_SEEN = 20


def read_annotated(root: Path, names: list[str]) -> Listing | None:
    """None unless the folder is in an annotation format. `names` are the files below `root`."""
    images = ImageFiles(root, names)
    if not images.names:
        return None
    own = images.partners(ending_in(names, ".json"), ("annotations", "labels"))
    shared = sorted({*ending_in(names, ".json")} - {*own.values()})
    documents = _documents(root, shared)
    if _documents(root, [*own.values()][:FILES_SEEN]):
        documents |= _documents(root, [*own.values()])
    if coco := {name: document for name, document in documents.items() if is_coco(document)}:
        return read_coco(images, coco, names)
    masks = find_masks(images)
    not_images = {*masks.values(), *find_masks(images, ("segmentationobject",)).values()}
    if labels := find_labels(images, names):
        return _with_masks(read_yolo(images, labels, names, not_images), root, masks, names)
    if listing := read_voc(images, ending_in(names, ".xml"), names, masks):
        return _with_masks(listing, root, masks, names)
    if listing := _read_drawn(images, names, documents, own, names):
        return _with_masks(listing, root, masks, names)
    if masks:
        entries = [entry_for(root, name) for name in images.like(masks) if name not in not_images]
        stated = StatedSplits(images)
        stated.find_lists(names)
        return _with_masks(stated.apply(Listing(entries, "images")), root, masks, names)
    _refuse_unread(root, [*shared, *[*own.values()][:FILES_SEEN]], names)
    return None


def is_annotation_file(path: Path) -> bool:
    return path.suffix.lower() in ANNOTATION_SUFFIXES or is_box_table(path)


def read_annotation_file(path: Path) -> Listing:
    """Its images lie below its folder, or beside that if it is `annotations`. Its name gives no split."""
    root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    name, names = path.relative_to(root).as_posix(), list_files(root)
    images = ImageFiles(root, names)
    if path.suffix.lower() in (".yaml", ".yml"):
        names = [*({*names} - {*ending_in(names, ".yaml", ".yml", ".data")} | {name})]
        if not (labels := find_labels(images, names)):
            raise SynthError(
                f"There are no images with YOLO labels in {root}. Name the folder that has them."
            )
        return read_yolo(images, labels, sorted(names), set())
    documents = {name: read_json(path)} if path.suffix.lower() == ".json" else {}
    if is_coco(documents.get(name)):
        listing = read_coco(images, documents, [], splits=False)
    elif found := _read_drawn(images, [name], documents, {}, None):
        listing = found
    else:
        _refuse_unread(root, [*documents], [])
        raise SynthError(
            f"{path} is not a COCO file. Name a folder for Pascal VOC, and use JSON Lines (.jsonl) or CSV "
            "for a list of files."
        )
    held_out = split_named_in(name) not in (None, "train")
    if held_out and not any(entry.columns.get("split") for entry in listing.entries):
        listing.notes.append(
            f"A file that is named alone gives training rows. To hold {name} out, name its folder."
        )
    return listing


def _documents(root: Path, names: list[str]) -> dict[str, Any]:
    """Those of the JSON files that may hold annotations."""
    marked = (name for name in names if JSON_KEYS.search((root / name).read_bytes()))
    return {name: read_json(root / name) for name in marked}


def _with_masks(listing: Listing, root: Path, masks: dict[str, str], names: list[str]) -> Listing:
    if masks:
        add_masks(listing, root, masks, names)
        kind, comma, splits = listing.layout.partition(", with")
        listing.layout = f"{kind} and class masks{comma}{splits}"
        listing.notes += settle_ignore_index(listing.entries)
    return listing


def _read_drawn(
    images: ImageFiles,
    files: list[str],
    documents: dict[str, Any],
    own: dict[str, str],
    names: list[str] | None,
) -> Listing | None:
    """The first of the lesser formats that is among the `files`. Without `names`, no name gives a split."""
    root, image_of = images.root, {file: image for image, file in own.items()}
    found: dict[str, list[tools.Drawn]] = {"CVAT's XML": [], "LabelMe's JSON": [], "Create ML's JSON": []}
    unused: set[str] = set()
    for name in ending_in(files, ".xml"):
        if (tree := read_xml(root / name)) is not None and tools.is_cvat(tree):
            with _naming(root / name):
                found["CVAT's XML"] += tools.read_cvat(name, tree, unused)
    for name, document in documents.items():
        with _naming(root / name):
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


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except SynthError:
        raise
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        cause = f"an item lacks {error}" if isinstance(error, KeyError) else error
        raise SynthError(f"{path} holds a damaged annotation: {cause}.") from error


def _refuse_unread(root: Path, documents: list[str], names: list[str]) -> None:
    """Images must not be read as plain ones when their annotations lie beside them."""
    for name in documents:
        data = (root / name).read_bytes()
        for tool, keys in tools.UNREAD.items():
            if all(key in data for key in keys):
                raise SynthError(
                    f"{root / name} is in the own format of {tool}, which Synth does not read. "
                    "Export the project as COCO, or as CSV if it labels whole images."
                )
    for name in names:
        if file_of(name) in ("_annotations.txt", "_annotations.csv"):
            raise SynthError(
                f"{root / name} is in a format of Roboflow's that Synth does not read. Export as COCO."
            )
