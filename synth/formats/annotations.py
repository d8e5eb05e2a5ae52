"""An image's annotations as a source gives them, before the image is read."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from synth.data.skeletons import Skeleton
from synth.errors import some
from synth.formats.source_file import SourceFile

SHARES = (1, 1)
"""The frame of coordinates that run from 0 to 1."""
Item = dict[str, Any]


@dataclass(slots=True)
class Annotations:
    """They are fitted to the image once it is read."""

    objects: list[Item] | None = None
    """Each has a `label`, and some of COCO's `bbox`, `segmentation`, `keypoints` and `iscrowd`."""
    frame: tuple[float, float] | None = None
    """The width and height that their coordinates refer to."""
    mask: SourceFile | None = None
    classes: dict[int, str] | None = None
    """Every class that the source lists, by COCO's id. All its images share them."""
    skeletons: dict[str, Skeleton] | None = None
    """By class, and shared likewise."""
    segments: SourceFile | None = None
    """An image that numbers the pixels of each object. An object gives its number as `segment`."""
    colours: dict[str, tuple[int, ...]] | None = None
    """The classes of `mask` in order, each with its colour."""
    further_masks: tuple[SourceFile, ...] = ()
    """They are laid over `mask`, as that of a second lesion is."""

    def stated(self) -> Any:
        """All that bears on the row, as JSON values, but for the bytes of `files`."""
        skeletons = {label: vars(skeleton) for label, skeleton in self.own_skeletons().items()}
        return self.objects, self.frame, *filter(None, [skeletons, [*(self.colours or {}).values()]])

    def own_skeletons(self) -> dict[str, Skeleton]:
        if not self.skeletons:
            return {}
        labels = (item["label"] for item in self.objects or ())
        return {label: self.skeletons[label] for label in labels if label in self.skeletons}

    def files(self) -> list[SourceFile]:
        """The files that are read along with the image."""
        return [file for file in (self.mask, self.segments, *self.further_masks) if file]


def box_item(left: float, top: float, width: float, height: float, degrees: float = 0) -> Item:
    """A box that is turned clockwise about its middle becomes a polygon."""
    if not degrees % 360:
        return {"bbox": [left, top, width, height]}
    middle = complex(left + width / 2, top + height / 2)
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    signs = ((-1, -1), (1, -1), (1, 1), (-1, 1))
    corners = [middle + turn * complex(x * width / 2, y * height / 2) for x, y in signs]
    return {"segmentation": [[value for corner in corners for value in (corner.real, corner.imag)]]}


def frame_of(width: Any, height: Any) -> tuple[float, float] | None:
    """A stated size. Some writers give zeros for one that they do not know."""
    frame = float(width or 0), float(height or 0)
    return frame if min(frame) > 0 else None


def unused_note(what: str, fields: Collection[str]) -> list[str]:
    return [f"These fields of {what} are not used: {some(sorted(fields), 12)}."] if fields else []
