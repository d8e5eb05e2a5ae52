"""An image's annotations as a source gives them, before the image is read."""

import cmath
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synth.data.skeletons import Skeleton
from synth.errors import SynthError, some
from synth.formats.source_file import SourceFile

SHARES = (1, 1)
"""The frame of coordinates that run from 0 to 1."""
CIRCLE_POINTS = 64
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
    corners = (complex(x * width / 2, y * height / 2) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
    return _turned(corners, complex(left + width / 2, top + height / 2), degrees)


def ellipse_item(x: float, y: float, across: float, down: float, degrees: float = 0) -> Item:
    """From its middle and its two radii."""
    angles = (math.tau * i / CIRCLE_POINTS for i in range(CIRCLE_POINTS))
    return _turned(
        (complex(across * math.cos(a), down * math.sin(a)) for a in angles), complex(x, y), degrees
    )


def _turned(offsets: Iterable[complex], middle: complex, degrees: float) -> Item:
    points = (middle + cmath.rect(1, math.radians(degrees)) * offset for offset in offsets)
    return {"segmentation": [[value for point in points for value in (point.real, point.imag)]]}


def label_columns(names: list[str]) -> dict[str, Any]:
    return {"label": names[0]} if len(names) == 1 else {"labels": names} if names else {}


@contextmanager
def naming(path: Path, fault: str = "holds a damaged annotation") -> Iterator[None]:
    """Turn a fault in reading the file's annotations into an error that names it."""
    try:
        yield
    except SynthError:
        raise
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        cause = f"an item lacks {error}" if isinstance(error, KeyError) else error
        raise SynthError(f"{path} {fault}: {cause}.") from error


def frame_of(width: Any, height: Any) -> tuple[float, float] | None:
    """A stated size. Some writers give zeros for one that they do not know."""
    frame = float(width or 0), float(height or 0)
    return frame if min(frame) > 0 else None


def unused_note(what: str, fields: Collection[str]) -> list[str]:
    return [f"These fields of {what} are not used: {some(sorted(fields), 12)}."] if fields else []
