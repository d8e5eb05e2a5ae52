"""Each image transform as a stage. Its options are the transform's own arguments."""

from copy import copy
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, create_model

from synth.loading.named import as_written, members_of, name_and_options

from . import albumentations, colours, crops, erasing, mixing, mosaic, motion, policies
from .stored import ImageStage
from .transform import ImageTransform


class SingleTransformStage(ImageStage):
    transform_class: ClassVar[type[ImageTransform]]

    def members(self) -> list[Any]:
        fields = self.transform_class.model_fields
        return [self.transform_class(**{name: value for name, value in self if name in fields})]


def stage_for(name: str, kind: type[ImageTransform], **defaults: Any) -> type[SingleTransformStage]:
    """`defaults` replace those that would store a copy of the parent, or that torchvision lacks."""
    fields: dict[str, Any] = {}
    for option, field in kind.model_fields.items():
        if option in defaults:
            field = copy(field)
            field.default = defaults[option]
        fields[option] = field.annotation, field
    fields.pop("num_classes", None)
    stage = create_model(
        kind.__name__, __base__=SingleTransformStage, __doc__=kind.__doc__, __module__=__name__, **fields
    )
    stage.name, stage.transform_class = name, kind
    return stage


RandAugment = stage_for("randaugment", policies.RandAugment)
TrivialAugment = stage_for("trivialaugment", policies.TrivialAugmentWide)
AutoAugment = stage_for("autoaugment", policies.AutoAugment)
Crop = stage_for("crop", crops.RandomResizedCrop, size=(224, 224))
Flip = stage_for("flip", motion.RandomHorizontalFlip, p=1.0)
Affine = stage_for("affine", motion.RandomAffine, degrees=(-15.0, 15.0))
ColorJitter = stage_for(
    "colorjitter", colours.ColorJitter, brightness=(0.6, 1.4), contrast=(0.6, 1.4), saturation=(0.6, 1.4)
)
Cutout = stage_for("cutout", erasing.Cutout)
Erase = stage_for("erase", erasing.RandomErasing, p=1.0)
MixUp = stage_for("mixup", mixing.MixUp)
CutMix = stage_for("cutmix", mixing.CutMix)
Mosaic = stage_for("mosaic", mosaic.Mosaic, size=(640, 640))
Albumentations = stage_for("albumentations", albumentations.Albumentations)


def _as_dicts(given: Any) -> Any:
    members = given.split(",") if isinstance(given, str) else members_of(given)
    items = [as_written("image", member) for member in members]
    return [{"name": name.strip()} | options for name, options in map(name_and_options, items)]


class Image(ImageStage):
    """Apply a chain of image transforms from Synth or albumentations, given by name."""

    name = "image"

    transforms: Annotated[list[dict[str, Any]], BeforeValidator(_as_dicts)] = Field(min_length=1)
    """The transforms in order, with any arguments: `[{name: crop, size: 224}, flip,
    albumentations.CLAHE]`."""

    def members(self) -> list[Any]:
        return self.transforms
