"""An image's annotations as a source gives them, before the image is read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from synth.formats.listing import Entry


@dataclass(slots=True)
class Marks:
    """They are fitted to the image once it is read."""

    objects: list[dict[str, Any]] | None = None
    """Each has COCO's `bbox`, and perhaps `segmentation`, `keypoints` and `iscrowd`, and a `label`."""
    frame: tuple[float, float] | None = None
    """The width and height that their coordinates refer to."""
    mask: Entry | None = None
    classes: dict[int, str] | None = None
    """Every class that the source lists, by COCO's id. All its images share them."""

    def stated(self) -> Any:
        """All that bears on the row, as JSON values, but for the bytes of `files`."""
        return self.objects, self.frame

    def files(self) -> list[Entry]:
        """The files that are read along with the image."""
        return [self.mask] if self.mask else []
