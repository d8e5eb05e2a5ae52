"""COCO annotation files: instances, keypoints and captions."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from synth.errors import SynthError
from synth.formats.annotations import Marks
from synth.formats.box_classes import Classes, merged
from synth.formats.folders import entry_for
from synth.formats.listing import Entry, media_extension, split_named_in, tidy_name
from synth.formats.tables import read_json, tidy, tidy_cell

KEPT = ("bbox", "segmentation", "keypoints", "iscrowd")


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and all(
        isinstance(document.get(key), list) for key in ("images", "annotations")
    )


def find_coco(root: Path, names: list[str]) -> dict[str, Any]:
    """The COCO files among these. A JSON file that is named after an image is that image's own."""
    stems = {name.rpartition(".")[0] for name in names if media_extension(name)}
    found = {}
    for name in names:
        if name.lower().endswith(".json") and name[:-5] not in stems:
            marked = b'"images"' in (root / name).read_bytes()
            if marked and is_coco(document := read_json(root / name)):
                found[name] = document
    return found


def read_coco(root: Path, documents: dict[str, Any], names: list[str], splits: bool = True) -> list[Entry]:
    """One entry an image, whichever of the files describe it. `names` are the files below `root`."""
    by_file_name = defaultdict(list)
    for name in names:
        by_file_name[_file_name(name)].append(name)
    entries: dict[str, Entry] = {}
    objects: dict[str, dict[Any, dict[str, Any]]] = defaultdict(dict)
    numbered: list[Classes] = []
    for source, document in documents.items():
        try:
            images = {}
            for image in document["images"]:
                written = image["file_name"].replace("\\", "/")
                name = _locate(written, source, by_file_name[_file_name(written)])
                images[_key(image["id"])] = entry = entries.setdefault(name, entry_for(root, name))
                entry.columns["split"] = split_named_in(source) if splits else None
                if document.get("categories"):
                    frame = float(image.get("width") or 0), float(image.get("height") or 0)
                    entry.marks = Marks([], frame if all(frame) else None)
            names_by_id = {_key(c["id"]): _name(c) for c in document.get("categories") or ()}
            numbered.append({int(key): name for key, name in names_by_id.items() if key.isdecimal()})
            _collect(document, images, names_by_id, objects, root / source)
        except SynthError:
            raise
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"an item lacks {error}" if isinstance(error, KeyError) else error
            raise SynthError(f"{root / source} is not valid COCO: {cause}.") from error
    for name, found in objects.items():
        marks = entries[name].marks = entries[name].marks or Marks()
        marks.objects = list(found.values())
    classes = merged(sorted(numbered, key=len, reverse=True))
    for entry in entries.values():
        if entry.marks:
            entry.marks.classes = classes
    return list(entries.values())


def _collect(
    document: Any,
    images: dict[str, Entry],
    categories: dict[str, str],
    objects: dict[str, dict[Any, Any]],
    path: Path,
) -> None:
    """An object that two files describe, as instances and keypoints do, has the same id and box in both."""
    for number, item in enumerate(document["annotations"]):
        if _key(item["image_id"]) not in images:
            raise SynthError(f"{path} annotates image {item['image_id']}, which it does not list.")
        entry = images[_key(item["image_id"])]
        if "caption" in item:
            entry.columns.setdefault("captions", []).append(tidy_cell(item["caption"]) or "")
            entry.columns["text"] = entry.columns["captions"][0]
        elif "bbox" in item or "segmentation" in item:
            label = categories.get(_key(item["category_id"]), _key(item["category_id"]))
            found = objects[entry.name].setdefault((item.get("id", number), str(item.get("bbox"))), {})
            found |= {key: item[key] for key in KEPT if key in item} | {"label": label}


def _name(category: dict[str, Any]) -> str:
    return _key(tidy(category)["name"] or category["id"])


def _file_name(name: str) -> str:
    return tidy_name(name.rpartition("/")[2])


def _key(value: Any) -> str:
    """1, 1.0 and "1" are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _locate(written: str, source: str, candidates: list[str]) -> str:
    """Of several files with the name: the one at that path from the annotations, or in their split."""
    beside = PurePosixPath(os.path.normpath(PurePosixPath(source).parent / written)).as_posix()

    def likeness(name: str) -> tuple[bool, ...]:
        same_split = split_named_in(name.rpartition("/")[0]) == split_named_in(source)
        return name == beside, f"/{name}".endswith(f"/{written}"), same_split

    return max(candidates, key=likeness, default=beside)
