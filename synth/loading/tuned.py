"""What `synth tune` chose beside a dataset's rows: the transforms and the sampler to train with."""

from typing import Any

from pydantic import BaseModel

from synth import progress
from synth.data.dataset import Dataset
from synth.loading.named import Transforms, as_list, build_transform
from synth.loading.settings import LoaderOptions

TUNED = "tuned"
"""Where a record keeps it."""


class Tuned(BaseModel):
    transforms: Transforms
    sampler: dict[str, Any] | None
    size: int | None
    """The side of images, unless another is asked for."""

    @classmethod
    def of(cls, dataset: Dataset) -> "Tuned | None":
        """It holds for the tuned dataset, and for any selection from that dataset alone."""
        record = dataset.record
        if record.kind != "selector":
            return None
        if TUNED in record.prepared:
            return cls.model_validate(record.prepared[TUNED])
        return cls.of(dataset.inputs[0]) if len(record.inputs) == 1 else None

    def chain(self, size: Any) -> Transforms:
        """The transforms. Those of images begin by bringing any image to this size."""
        if not self.size:
            return self.transforms
        fit = {"name": "Fit", "size": size}
        transforms = resized(self.transforms, build_transform("image", fit).size)
        return (
            transforms if transforms and transforms[0]["name"] == "RandomResizedCrop" else [fit, *transforms]
        )


def resized(transforms: Transforms, size: tuple[int, int]) -> Transforms:
    """With crops of another height and width, whose padding is in proportion."""

    def changes(crop: dict[str, Any]) -> dict[str, Any]:
        old = crop["size"] if isinstance(crop["size"], int) else min(crop["size"])
        padding = {"padding": round(crop["padding"] * min(size) / old)} if "padding" in crop else {}
        return {"size": [*size]} | padding

    return [each | changes(each) if "size" in each else each for each in transforms]


def with_tuned(settings: LoaderOptions, dataset: Dataset) -> LoaderOptions:
    """The caller's transforms come after the tuned ones, and the caller's size and sampler replace them."""
    if not (tuned := settings.tuned and Tuned.of(dataset)):
        return settings
    size = settings.size or tuned.size
    if settings.split != "train":
        return settings.model_copy(update={"size": size})
    real = dataset.training_rows.equals("origin", "real")
    sampler = tuned.sampler if real.any() and not real.all() else None
    if tuned.transforms:
        names = ", ".join(each["name"] for each in tuned.transforms)
        progress.remark(
            f"Using the transforms that `synth tune` chose: {names}. tuned=False leaves them out."
        )
    changes = {
        "transform": [*tuned.chain(size), *as_list(settings.transform)],
        "size": None if tuned.size else size,
    }
    return settings.model_copy(update=changes | {"sampler": settings.sampler or sampler})
