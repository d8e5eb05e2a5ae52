"""Pascal VOC: an XML file for each image, in `Annotations/` or beside the image."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, parse

from synth.formats.annotations import Annotations, Item, box_item, frame_of, unused_note
from synth.formats.class_masks import ClassMasks
from synth.formats.image_files import ImageFiles, ImageReference, folder_of, stem_of
from synth.formats.listing import Entry, Listing, entry_for
from synth.formats.split_lists import with_splits
from synth.formats.tables import tidy_cell

CORNERS = ("xmin", "ymin", "xmax", "ymax")
USED = {"name", "bndbox", "robndbox", "polygon", "difficult", "attributes", "type"}
UNSTATED = ("", "0", "Unspecified")


def read_xml(path: Path) -> Element | None:
    try:
        return parse(path).getroot()
    except (ParseError, OSError, ValueError, LookupError):
        return None


def read_voc(images: ImageFiles, files: list[str], names: list[str], masks: ClassMasks) -> Listing | None:
    """None unless one of the XML `files` is VOC's."""
    root, segments = images.root, masks.of_objects
    partners = images.partners(files, ("annotations", "labels", "xmls"))
    image_of = {file: image for image, file in partners.items() if image not in masks.files}
    listing = Listing([], "Pascal VOC annotations")
    entries: dict[str, Entry] = {}
    unused: set[str] = set()
    for file in files:
        tree = read_xml(root / file)
        if (tree is None and file not in image_of) or (tree is not None and tree.tag != "annotation"):
            continue
        name = image_of.get(file) or _named_image(images, file, tree, partners)
        entry = entries.setdefault(name, entry_for(root, name))
        listing.used.add(file)
        if tree is None:
            entry.problem = "damaged annotation: its file is not XML"
            continue
        try:
            objects = [_object(element, unused) for element in tree.findall("object")]
            annotations = Annotations(
                objects, frame_of(_text(tree, "size/width"), _text(tree, "size/height"))
            )
        except (ValueError, TypeError):
            annotations, entry.problem = (
                Annotations([]),
                "damaged annotation: an object lacks its name or its box",
            )
        if entry.annotations and entry.annotations.objects != annotations.objects:
            entry.problem = "annotated in two ways, by two XML files"
        annotations.segments = entry_for(root, segments[name][0]) if name in segments else None
        entry.annotations = annotations
    if not any(entry.annotations for entry in entries.values()):
        return None
    listing.layout += _to_edges(
        [item for e in entries.values() if e.annotations for item in e.annotations.objects or ()]
    )
    listing.entries = [
        *entries.values(),
        *(entry_for(root, name) for name in masks.of_image if name not in entries),
    ]
    listing.notes += unused_note("VOC's objects", unused)
    return with_splits(listing, images, names)


def _named_image(images: ImageFiles, file: str, tree: Element | None, partners: dict[str, str]) -> str:
    """For a file that is not named after an image: the one that it names, unless that has its own."""
    written = "" if tree is None else _text(tree, "filename").replace("\\", "/")
    found = images.candidates(ImageReference(file, written)) if written else []
    if len(found) == 1 and found[0] not in partners:
        return found[0]
    return f"{folder_of(file)}/{stem_of(file)}.jpg".lstrip("/")


def _text(element: Element, path: str) -> str:
    return tidy_cell(element.findtext(path)) or ""


def _object(element: Element, unused: set[str]) -> Item:
    """A difficult object is left out of VOC's scores, as a crowd is of COCO's."""
    attributes = {
        _text(each, "name"): _text(each, "value") for each in element.findall("attributes/attribute")
    }
    stated = {each.tag for each in element if len(each) or (each.text or "").strip() not in UNSTATED}
    unused.update(stated - USED, attributes.keys() - {"rotation"})
    if not (label := _text(element, "name")):
        raise ValueError
    found: Item = {"label": label, "iscrowd": _text(element, "difficult").lower() in ("1", "true")}
    if (polygon := element.find("polygon")) is not None:
        found["segmentation"] = [[float(each.text or "") for each in polygon.iter() if each.tag[0] in "xy"]]
    if element.find("robndbox") is not None:
        x, y, width, height, angle = (
            float(_text(element, f"robndbox/{key}")) for key in ("cx", "cy", *"wh", "angle")
        )
        return found | box_item(x - width / 2, y - height / 2, width, height, math.degrees(angle))
    if polygon is not None and element.find("bndbox") is None:
        return found
    corners = [float(_text(element, f"bndbox/{key}")) for key in CORNERS]
    return found | {"corners": corners, "degrees": float(attributes.get("rotation") or 0)}


def _to_edges(objects: list[Item]) -> str:
    """VOC counts pixels from 1, and a box includes its last. A 0 or a fraction shows another way."""
    boxed = [item for item in objects if "corners" in item]
    from_one = all(value >= 1 and value.is_integer() for item in boxed for value in item["corners"])
    for item in boxed:
        x1, y1, x2, y2 = item.pop("corners")
        left, top = min(x1, x2) - from_one, min(y1, y2) - from_one
        item.update(box_item(left, top, max(x1, x2) - left, max(y1, y2) - top, item.pop("degrees")) | item)
    return f" that count pixels from {from_one:d}"
