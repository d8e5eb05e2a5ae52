"""The objects that can be pasted, by class, and random choices among them."""

from array import array
from functools import cached_property

import numpy as np

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.lineage import id_keys
from synth.data.parts import PLACE
from synth.data.rows import Rows
from synth.engine.draws import Draws, StableChoice
from synth.errors import SynthError, some, unknown

UNUSABLE = "no mask or box that can be cut out (see --min-side)"
NEEDED = ["extension", "file", "label", "boxes", "box_labels", "masks", "crowd", *PLACE]


class Inventory:
    """Each object has a place in `images` (its image's among the rows), `numbers`, `classes` and `keys`.

    Args:
        source: The dataset.
        rows: Its training rows.
        wanted: The classes to take, or none for all.
        min_side: That of the smallest marked object to take.
    """

    def __init__(self, source: Dataset, rows: Rows, wanted: list[str], min_side: int) -> None:
        from . import cutouts

        found, codes, marked = array("i"), dict[str, int](), set[str]()
        for position in range(len(rows)):
            own = rows.slice(position, 1, NEEDED)
            [row] = own.to_pylist()
            numbers = cutouts.usable_objects(row, min_side)
            is_masked = any(cutouts.is_outlined(row, number) for number in numbers)
            may_be_whole = not is_masked and row["extension"] in cutouts.MAY_BE_TRANSPARENT
            if may_be_whole and cutouts.is_cutout(source.read(own)[0]):
                numbers = [cutouts.WHOLE]
            else:
                marked.update(row.get("box_labels") or ())
            for number in numbers:
                found.extend([position, number, codes.setdefault(cutouts.label_of(row, number), len(codes))])
        if missing := [name for name in wanted if name not in marked and name not in codes]:
            raise unknown("class", missing[0], sorted({*marked, *codes}))
        self.lacking = sorted({*(wanted or marked)} - {*codes})
        """The classes that are marked, but of which no object can be cut out."""
        if self.lacking and (wanted or not found):
            raise SynthError(f"These classes have {UNUSABLE}: {some(self.lacking)}.")
        if not found:
            raise SynthError("No training image is a cut-out. Give PNGs with transparency, masks or boxes.")
        self.names = sorted({*wanted} or codes)
        places = {name: place for place, name in enumerate(self.names)}
        table = np.reshape(found, (-1, 3)).T
        table[2] = np.array([places.get(name, -1) for name in codes])[table[2]]
        self.images, self.numbers, self.classes = table[:, table[2] >= 0].copy()
        self.keys = Draws(id_keys(rows)[self.images]).at(self.numbers + 1).keys

    def pick(self, draws: Draws) -> Array:
        """For each draw, an object's place."""
        return self._any.pick(draws)

    def pick_evenly(self, draws: Draws) -> Array:
        """Likewise, with each class as likely as another."""
        classes, picks = self._class.pick(draws.child("class")), np.zeros(len(draws), np.int64)
        for number in np.unique(classes).tolist():
            members, choice = self._within[number]
            picks[classes == number] = members[choice.pick(draws[classes == number])]
        return picks

    @cached_property
    def _any(self) -> StableChoice:
        return StableChoice(self.keys)

    @cached_property
    def _class(self) -> StableChoice:
        return StableChoice(Draws.of_names(self.names).keys)

    @cached_property
    def _within(self) -> list[tuple[Array, StableChoice]]:
        each = np.split(np.argsort(self.classes, kind="stable"), np.cumsum(np.bincount(self.classes))[:-1])
        return [(members, StableChoice(self.keys[members])) for members in each]
