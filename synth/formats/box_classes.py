"""The numbers of box classes. An export keeps its source's, to agree with the source's other files."""

from collections.abc import Iterable
from typing import Any

import pyarrow.compute as pc

from synth.data.dataset import Dataset
from synth.data.lineage import makers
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
    classes = next(filter(None, (entry.marks and entry.marks.classes for entry in entries)), None)
    return {RECORDED: [*classes.items()]} if classes else {}


def box_classes(dataset: Dataset) -> Classes:
    """Those that the sources list, then any other that was ever marked, whether or not a row still has it."""
    made = makers(dataset)
    listed = merged(dict(maker.record.prepared.get(RECORDED, [])) for maker in made)
    columns = (maker.table["box_labels"] for maker in made if "box_labels" in maker.table.column_names)
    marked = {name for column in columns for name in pc.unique(pc.list_flatten(column)).to_pylist()}
    return listed | dict(enumerate(sorted(marked - {*listed.values()}), max(listed, default=0) + 1))
