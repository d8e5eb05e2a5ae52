"""The choice of reader for images with boxes, masks or keypoints."""

from pathlib import Path

from synth.errors import SynthError
from synth.formats.coco import find_coco, is_coco, read_coco
from synth.formats.folders import list_files
from synth.formats.listing import Listing, media_extension
from synth.formats.paired import read_paired
from synth.formats.tables import read_json

ANNOTATION_SUFFIXES = (".json",)


def read_annotated(root: Path, names: list[str]) -> Listing | None:
    """None unless the folder is in an annotation format. `names` are the files below `root`."""
    if any(map(media_extension, names)) and (documents := find_coco(root, names)):
        return Listing(read_coco(root, documents, names), "COCO annotations", {*documents})
    if paired := read_paired(root, names):
        return Listing(paired, "images with YOLO labels or class masks", {*names})
    return None


def read_annotation_file(path: Path) -> Listing:
    """Its images lie below its folder, or beside that if it is `annotations`."""
    if not is_coco(document := read_json(path)):
        raise SynthError(f"{path} is not a COCO file. For a list of files, use JSON Lines (.jsonl) or CSV.")
    root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    documents = {path.relative_to(root).as_posix(): document}
    return Listing(read_coco(root, documents, list_files(root), splits=False), "COCO annotations")
