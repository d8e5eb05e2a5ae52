"""The own formats of CVAT, LabelMe and Create ML, and the signs of those that Synth does not read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element

from synth.errors import SynthError
from synth.formats.annotations import (
    Annotations,
    Item,
    box_item,
    ellipse_item,
    frame_of,
    label_columns,
    unused_note,
)
from synth.formats.image_files import ImageFiles, ImageReference, stem_of
from synth.formats.listing import Listing, split_named_in
from synth.formats.namesakes import entries_for
from synth.formats.split_lists import with_splits
from synth.formats.split_names import strictest
from synth.formats.tables import tidy_cell

UNREAD = {
    "Label Studio's storage, a file for each task": (b'"from_name"', b'"to_name"'),
    "VGG Image Annotator": (b'"regions"', b'"shape_attributes"'),
    "Datumaro": (b'"items"', b'"label_id"'),
    "Supervisely": (b'"geometryType"', b'"classTitle"'),
}
"""Tools, and the keys that show a JSON file to be theirs."""


@dataclass
class AnnotatedImage:
    """One image's annotations."""

    claim: ImageReference
    annotations: Annotations
    columns: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None


def to_listing(
    images: ImageFiles, drawn: list[AnnotatedImage], tool: str, unused: set[str], names: list[str] | None
) -> Listing:
    """Without `names`, the files below the root, no name gives a split."""
    entries = entries_for(images, (each.claim for each in drawn))
    for each in drawn:
        entry = entries[each.claim]
        if entry.annotations and entry.annotations != each.annotations:
            entry.problem = "annotated in two ways"
        by_name = names is not None and stem_of(each.claim.source) != stem_of(entry.name)
        split = each.columns.get("split") or (split_named_in(each.claim.source) if by_name else None)
        entry.columns |= each.columns | {"split": strictest([split, entry.columns.get("split")])}
        entry.annotations, entry.problem = each.annotations, entry.problem or each.problem
    distinct = [*{entry.name: entry for entry in entries.values()}.values()]
    listing = Listing(distinct, tool, {each.claim.source for each in drawn}, unused_note(tool, unused))
    return listing if names is None else with_splits(listing, images, names)


def is_cvat(tree: Element | None) -> bool:
    return (
        tree is not None and tree.tag == "annotations" and bool(tree.findall("image") + tree.findall("track"))
    )


def read_cvat(source: str, tree: Element, unused: set[str]) -> Iterator[AnnotatedImage]:
    """CVAT for images 1.1, as far as it holds boxes, polygons, ellipses and tags."""
    shapes = {shape.tag for shape in tree.findall("image/*")} | {each.tag for each in tree.findall("track")}
    if unread := sorted(shapes - {"box", "polygon", "ellipse", "tag"}):
        raise SynthError(
            f"{source} is CVAT's XML with a {unread[0]}, which Synth does not read. "
            "Export the task as COCO 1.0, or as COCO Keypoints 1.0."
        )
    unused.update(each.get("name", "") for each in tree.findall("image/*/attribute"))
    unused.update("occluded" for _ in tree.findall("image/*[@occluded='1']"))
    for image in tree.findall("image"):
        objects = [_cvat_shape(shape) for shape in image if shape.tag != "tag"]
        annotations = Annotations(objects, frame_of(image.get("width"), image.get("height")))
        columns = label_columns([tag.attrib["label"] for tag in image.findall("tag")])
        subset = image.get("subset", "")
        claim = ImageReference(source, f"{subset}/{image.attrib['name']}".lstrip("/"))
        yield AnnotatedImage(claim, annotations, columns | {"split": split_named_in(subset)})


def _cvat_shape(shape: Element) -> Item:
    given, degrees = shape.attrib, float(shape.get("rotation", 0))
    if shape.tag == "box":
        left, top, right, bottom = (float(given[key]) for key in ("xtl", "ytl", "xbr", "ybr"))
        found = box_item(left, top, right - left, bottom - top, degrees)
    elif shape.tag == "ellipse":
        x, y, across, down = (float(given[key]) for key in ("cx", "cy", "rx", "ry"))
        found = ellipse_item(x, y, across, down, degrees)
    else:
        found = {"segmentation": [[*map(float, given["points"].replace(";", ",").split(","))]]}
    return found | {"label": tidy_cell(given["label"])}


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list) and "imagePath" in document


def read_labelme(source: str, document: Item, image: str | None, unused: set[str]) -> AnnotatedImage:
    """`image` is the one that the file is named after. Polygons with one label and group are one object."""
    written = "../" * source.count("/") + image if image else document["imagePath"].replace("\\", "/")
    objects: dict[Any, Item] = {}
    problem = None
    for number, shape in enumerate(document["shapes"]):
        kind, points, label = shape.get("shape_type") or "polygon", shape["points"], tidy_cell(shape["label"])
        unused.update(f"flags.{name}" for name, is_set in (shape.get("flags") or {}).items() if is_set)
        if kind == "rectangle":
            across, down = zip(*points, strict=True)
            found = box_item(min(across), min(down), max(across) - min(across), max(down) - min(down))
        elif kind == "circle":
            radius = math.dist(*points)
            found = ellipse_item(points[0][0], points[0][1], radius, radius)
        elif kind in ("polygon", "rotation", "oriented_rectangle"):
            found = {"segmentation": [[value for point in points for value in point]]}
        else:
            problem = f"a LabelMe shape that Synth does not read: {kind}"
            continue
        grouped = "segmentation" in found and shape.get("group_id") is not None
        first = objects.setdefault(
            (label, shape["group_id"]) if grouped else number, found | {"label": label}
        )
        if grouped and first["segmentation"] is not found["segmentation"]:
            first["segmentation"] += found["segmentation"]
    annotations = Annotations(
        [*objects.values()], frame_of(document.get("imageWidth"), document.get("imageHeight"))
    )
    flags = [name for name, is_set in (document.get("flags") or {}).items() if is_set]
    return AnnotatedImage(ImageReference(source, written), annotations, label_columns(flags), problem)


def is_create_ml(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    has_objects = isinstance(first, dict) and isinstance(
        first.get("annotations", first.get("annotation")), list
    )
    return isinstance(first, dict) and has_objects and not first.keys().isdisjoint(("image", "imagefilename"))


def read_create_ml(source: str, document: list[Item]) -> Iterator[AnnotatedImage]:
    """Its x and y are a box's middle."""
    for image in document:
        objects = []
        for item in image.get("annotations") or image.get("annotation") or ():
            x, y, width, height = (float(item["coordinates"][key]) for key in ("x", "y", "width", "height"))
            objects.append(
                box_item(x - width / 2, y - height / 2, width, height) | {"label": str(item["label"])}
            )
        written = image.get("image") or image["imagefilename"]
        yield AnnotatedImage(ImageReference(source, written.replace("\\", "/")), Annotations(objects))
