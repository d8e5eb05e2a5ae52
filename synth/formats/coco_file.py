"""What one COCO file states."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from synth.data.objects import SOFT_COLUMNS
from synth.data.skeletons import Skeleton
from synth.errors import SynthError
from synth.formats.annotations import Item, box_item, frame_of
from synth.formats.headings import RESERVED, as_text
from synth.formats.image_files import ImageReference
from synth.formats.listing import split_named_in
from synth.formats.tables import tidy_cell

PATHS = ("file_name", "coco_url", "path", "filename")
SPLIT_KEYS = ("split", "subset")
KNOWN = {
    "images": {"id", "width", "height", "label", *PATHS, *SPLIT_KEYS},
    "annotations": {"id", "image_id", "category_id", "bbox", "segmentation", "keypoints", "iscrowd", "ignore"}
    | {"caption", "area", "num_keypoints", "rotation", "attributes", "segments_info", "file_name"},
    "categories": {"id", "name", "keypoints", "skeleton"},
}
"""The fields that are used, or that follow from those."""
CREDITS = {"license", "date_captured", "flickr_url"}
NOT_COLUMNS = {*KNOWN["images"], *CREDITS, *RESERVED, *SOFT_COLUMNS, "captions", "labels"}


def is_coco(document: Any) -> bool:
    """A file of test images has no `annotations`."""
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        return False
    return isinstance(document.get("annotations", document.get("categories")), list)


@dataclass(slots=True)
class CocoImage:
    claim: ImageReference
    frame: tuple[float, float] | None
    columns: dict[str, Any] = field(default_factory=dict)
    objects: list[Item] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    segments: str | None = None
    """The name of its panoptic PNG."""
    problem: str | None = None


class CocoFile:
    def __init__(self, root: Path, source: str, document: Any) -> None:
        self.source = source
        self.unused: dict[str, set[str]] = defaultdict(set)
        self._videos = {
            _key(video["id"]): _video_name(video, source) for video in document.get("videos") or ()
        }
        self.skeletons: dict[str, Skeleton] = {}
        self.point_counts: dict[str, int] = {}
        annotations = document.get("annotations", [])
        self._names = self._categories(document.get("categories") or (), annotations)
        self.labels = {*self._names.values()}
        self.classes = {int(key): name for key, name in self._names.items() if key.isdecimal()}
        self.images = [self._image(image) for image in document["images"]]
        by_id: dict[str, CocoImage] = {}
        for image, given in zip(self.images, document["images"], strict=True):
            first = by_id.setdefault(_key(given["id"]), image)
            if first.claim != image.claim:
                first.problem = image.problem = f"another image in {source} has the same id"
        for item in annotations:
            if (image_id := _key(item["image_id"])) not in by_id:
                raise SynthError(f"{root / source} annotates image {image_id}, which it does not list.")
            self._annotate(by_id[image_id], item)
        pairs = zip(self.images, document["images"], strict=True)
        self.images = [own for own, given in pairs if own.problem or by_id[_key(given["id"])] is own]
        self.has_annotations, self.has_keypoints = bool(annotations), bool(self.point_counts)
        lists_classes = bool(self._names) and "annotations" in document and not annotations
        self.marks_objects = lists_classes or any(image.objects for image in self.images)

    def _note_unused(self, kind: str, item: Item) -> None:
        if not KNOWN[kind].issuperset(item):
            self.unused[kind].update(key for key in item.keys() - KNOWN[kind] if item[key])

    def _categories(self, categories: Any, annotations: Any) -> dict[str, str]:
        """Roboflow lists the project itself as a first category, above the real ones."""
        names: dict[str, str] = {}
        for category in categories:
            key, name = _key(category["id"]), _key(tidy_cell(category["name"]) or category["id"])
            is_root = key == "0" and category.get("supercategory") == "none"
            is_parent = is_root and any(other.get("supercategory") == name for other in categories)
            if is_parent and all(_key(item.get("category_id")) != key for item in annotations):
                continue
            if names.setdefault(key, name) != name:
                raise ValueError(f"the categories '{names[key]}' and '{name}' have the same id")
            if points := category.get("keypoints"):
                self.skeletons[name] = Skeleton.of(len(points), points, category.get("skeleton") or ())
            self._note_unused("categories", category)
        return names

    def _image(self, given: Item) -> CocoImage:
        written = next(filter(None, map(given.get, PATHS)), None) or given["file_name"]
        claim = ImageReference(self.source, written.replace("\\", "/"))
        image = CocoImage(claim, frame_of(given.get("width"), given.get("height")))
        if stated := next(filter(None, map(given.get, SPLIT_KEYS)), None):
            image.columns["split"] = split_named_in(str(stated))
            if not image.columns["split"] and stated != "default":
                image.problem = f"the split '{stated}' is not train, validation or test"
        if given.get("label") is not None:
            image.labels.append(as_text(tidy_cell(given["label"])))
        own = {
            key: tidy_cell(value)
            for key, value in given.items()
            if key not in NOT_COLUMNS and isinstance(value, str | int | float)
        }
        if "video_id" in own:
            own["video_id"] = self._videos.get(_key(own["video_id"]), own["video_id"])
        image.columns |= own | ({"group": as_text(given["group"])} if given.get("group") else {})
        self._note_unused("images", given | dict.fromkeys([*own, "group"]))
        return image

    def _annotate(self, image: CocoImage, item: Item) -> None:
        self._note_unused("annotations", item)
        if "caption" in item:
            image.captions.append(tidy_cell(item["caption"]) or "")
        if "segments_info" in item:
            image.segments = item["file_name"]
            for segment in item["segments_info"]:
                image.objects.append(self._object(image, segment) | {"segment": segment["id"]})
        elif "category_id" in item or "caption" not in item:
            try:
                found = self._object(image, item)
            except (ValueError, TypeError):
                image.problem = "damaged annotation: a box, mask or keypoint is malformed"
                return
            if found.keys().isdisjoint(("bbox", "segmentation")) and not any(found.get("keypoints", ())):
                image.labels += [found["label"]] * ("keypoints" not in found)
            elif found["id"] is None or found not in image.objects:
                image.objects.append(found)

    def _object(self, image: CocoImage, item: Item) -> Item:
        key = _key(item["category_id"])
        if self._names and key not in self._names:
            image.problem = f"category {key} is not among those that {self.source} lists"
        label = self._names.get(key, key)
        self.labels.add(label)
        found: Item = {"id": item.get("id"), "label": label}
        found |= {name: item[name] for name in ("segmentation", "keypoints") if item.get(name)}
        attributes = item["attributes"] if isinstance(item.get("attributes"), dict) else {}
        for name in attributes.keys() - {"rotation"}:
            self.unused["annotations"].add(f"attributes.{name}")
        box = [*map(float, item.get("bbox") or ())]
        if box and (any(box) or len(found) == 2):
            left, top, width, height = box
            degrees = float(attributes.get("rotation") or item.get("rotation") or 0)
            found = box_item(left, top, width, height, degrees) | found
        found["iscrowd"] = bool(float(item.get("iscrowd") or 0) or float(item.get("ignore") or 0))
        if count := len(found.get("keypoints", ())) // 3:
            self.point_counts[label] = max(count, self.point_counts.get(label, 0))
            if label in self.skeletons and count != self.skeletons[label].size:
                image.problem = f"an object has {count} keypoints, and its category names another number"
        return found


def _video_name(video: Item, source: str) -> str:
    """Each file numbers its videos from 1."""
    return str(video.get("name") or video.get("file_name") or f"{source}/{video['id']}")


def _key(value: Any) -> str:
    """1, 1.0 and "1" are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
