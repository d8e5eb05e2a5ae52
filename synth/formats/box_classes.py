"""The numbers of box classes. An export keeps its source's, to agree with the source's other files."""

from collections.abc import Iterable
from typing import Any

import pyarrow.compute as pc

from synth.data.dataset import Dataset
from synth.data.lineage import makers
from synth.data.skeletons import Skeleton, from_text, to_text
from synth.errors import SynthError
from synth.formats.listing import Entry

Classes = dict[int, str]
"""Names by COCO's category id. YOLO's number for a class is its place among the ids."""
RECORDED = "box_classes"
"""Where an ingest's record keeps them."""


def merged(lists: Iterable[Classes]) -> Classes:
    """A name keeps the first id that it is given. If another name has that id, it gets a new one."""
    known: Classes = {}
    for classes in lists:
        names = {*known.values()}
        new = {number: name for number, name in sorted(classes.items()) if name not in names}
        clashing = [new.pop(number) for number in [*new] if number in known]
        known |= new
        known |= enumerate(clashing, max(known, default=0) + 1)
    return dict(sorted(known.items()))


def recorded(entries: list[Entry]) -> dict[str, Any]:
    """What an ingest's record keeps of the annotations as a whole."""
    annotations = [entry.annotations for entry in entries if entry.annotations]
    kept: dict[str, Any] = {}
    if classes := next((each.classes for each in annotations if each.classes), None):
        kept[RECORDED] = [*classes.items()]
    if skeletons := next((each.skeletons for each in annotations if each.skeletons), None):
        kept["skeletons"] = to_text(skeletons)
    if colours := next((each.colours for each in annotations if each.colours), None):
        kept["mask_classes"] = [*colours]
    return kept


def skeletons_of(dataset: Dataset) -> dict[str, Skeleton]:
    """By class: those of the rows, and of any other class that a source lists."""
    found: dict[str, Skeleton] = {}
    rows = dataset.table
    texts = pc.unique(rows["skeletons"]).drop_null().to_pylist() if "skeletons" in rows.column_names else []
    for label, skeleton in (pair for text in texts for pair in from_text(text).items()):
        first = found.setdefault(label, skeleton)
        if (first.size, first.names or skeleton.names) != (skeleton.size, skeleton.names or first.names):
            raise SynthError(f"The sources give '{label}' different keypoints. Export them one at a time.")
    for maker in makers(dataset):
        found = from_text(maker.record.prepared.get("skeletons", "{}")) | found
    return found


def box_classes(dataset: Dataset) -> Classes:
    """Those that the sources list, then any other that was ever marked, whether or not a row still has it."""
    made = makers(dataset)
    listed = merged(dict(maker.record.prepared.get(RECORDED, [])) for maker in made)
    columns = (maker.table["box_labels"] for maker in made if "box_labels" in maker.table.column_names)
    marked = {name for column in columns for name in pc.unique(pc.list_flatten(column)).to_pylist()}
    return listed | dict(enumerate(sorted(marked - {*listed.values()}), max(listed, default=0) + 1))
